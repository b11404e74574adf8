// The function's finalizer on its primaries, and those that it has adopted from an earlier operator.
import { hasCode } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type KubeObject, objectId } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { finalizerOf } from "../protocol/marks.js";
import type { Session } from "./session.js";

const MAX_CONFLICTS = 5;

export function holdsFinalizer({ metadata }: KubeObject, fn: string): boolean {
  return metadata.finalizers?.includes(finalizerOf(fn)) ?? false;
}

/**
 * The finalizers of `primary` that are the function's to remove. An adopted one stays until the deletion, so that the
 * earlier operator can come back. A primary that the function has never selected may still be that operator's.
 */
export function releasable(fn: SluiceFunction, primary: KubeObject): string[] {
  const { finalizers = [], deletionTimestamp, labels } = primary.metadata;
  const adopts =
    deletionTimestamp && (holdsFinalizer(primary, fn.name) || compileSelector(fn.selector)(labels));
  return finalizers.filter(
    (name) => name === finalizerOf(fn.name) || (adopts && fn.adopt?.finalizers.includes(name)),
  );
}

function isAsWanted(fn: SluiceFunction, primary: KubeObject, wanted: boolean): boolean {
  return wanted ? holdsFinalizer(primary, fn.name) : releasable(fn, primary).length === 0;
}

/**
 * Adds or removes the function's finalizer on the primary with this uid. The list is replaced whole, under a
 * resourceVersion, so no other controller's finalizer is lost or brought back.
 */
export async function setFinalizer(session: Session, uid: string, wanted: boolean): Promise<void> {
  const { fn, view, ref } = session;
  const current = view.latest(ref);
  if (!current || isAsWanted(fn, current, wanted)) return;
  const target = `${wanted ? "on" : "off"} ${objectId(ref)}`;
  await session.noted({ verb: "finalizer", target }, () => write(session, uid, wanted));
}

async function write(session: Session, uid: string, wanted: boolean): Promise<void> {
  const { fn, env, view, ref } = session;
  for (let attempt = 1; ; attempt++) {
    const current = view.latest(ref);
    if (current?.metadata.uid !== uid || isAsWanted(fn, current, wanted)) return;
    const { resourceVersion, deletionTimestamp } = current.metadata;
    if (wanted && deletionTimestamp) return;

    const own = releasable(fn, current);
    const others = current.metadata.finalizers?.filter((name) => !own.includes(name)) ?? [];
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
