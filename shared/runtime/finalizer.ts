// The function's finalizer on its primaries.
import { hasCode } from "../api/errors.js";
import { type KubeObject, objectId } from "../api/objects.js";
import { finalizerOf } from "../protocol/marks.js";
import type { Session } from "./session.js";

const MAX_CONFLICTS = 5;

export function holdsFinalizer({ metadata }: KubeObject, fn: string): boolean {
  return metadata.finalizers?.includes(finalizerOf(fn)) ?? false;
}

/**
 * Adds or removes the function's finalizer on the primary with this uid. The list is replaced whole, under a
 * resourceVersion, so no other controller's finalizer is lost or brought back.
 */
export async function setFinalizer(session: Session, uid: string, wanted: boolean): Promise<void> {
  const { fn, view, ref } = session;
  const current = view.latest(ref);
  if (!current || holdsFinalizer(current, fn.name) === wanted) return;
  const target = `${wanted ? "on" : "off"} ${objectId(ref)}`;
  await session.noted({ verb: "finalizer", target }, () => write(session, uid, wanted));
}

async function write(session: Session, uid: string, wanted: boolean): Promise<void> {
  const { fn, env, view, ref } = session;
  for (let attempt = 1; ; attempt++) {
    const current = view.latest(ref);
    if (current?.metadata.uid !== uid || holdsFinalizer(current, fn.name) === wanted) return;
    const { resourceVersion, deletionTimestamp } = current.metadata;
    if (wanted && deletionTimestamp) return;

    const others = current.metadata.finalizers?.filter((name) => name !== finalizerOf(fn.name)) ?? [];
    const sent = {
      metadata: { resourceVersion, finalizers: wanted ? [...others, finalizerOf(fn.name)] : others },
    };
    try {
      const stored = await session.write(env.signal, () =>
        env.api.patch(ref, sent, { manager: fn.name, signal: env.signal }),
      );
      // Removing the last finalizer of a dying object deletes it, though the answer still shows it.
      view.noteWrite(ref, deletionTimestamp && others.length === 0 ? undefined : stored, true);
      return;
    } catch (error) {
      if (!hasCode(error, 404, 409) || attempt > MAX_CONFLICTS) throw error;
      await session.reread();
    }
  }
}
