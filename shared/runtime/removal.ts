// `ctx.delete` and `ctx.evict`. As with a patch, the key runs again unless the call alone explains what is left.
import { isDeepStrictEqual } from "node:util";
import type { DeleteOptions } from "../api/context.js";
import { hasCode } from "../api/errors.js";
import { type KubeObject, objectId, type ObjectRef } from "../api/objects.js";
import { digestJson } from "../util/hash.js";
import { isRecord } from "../util/json.js";
import { conditionsIn } from "./conditions.js";
import type { Session } from "./session.js";
import { readBack } from "./writes.js";

/** The pauses between looks at an object whose dependents are being orphaned. They add up to 5 s. */
const ORPHANING_PAUSES_MS = [20, 40, 80, 160, 300, 600, 800, 1000, 1000, 1000];
const COLLECTOR_FINALIZERS = ["orphan", "foregroundDeletion"];

/** Throws an ApiError of code 409 if a precondition fails. */
export async function remove(
  session: Session,
  ref: ObjectRef,
  options: DeleteOptions & { uid?: string; resourceVersion?: string },
  signal: AbortSignal,
): Promise<void> {
  const { env, view } = session;
  const seen = view.latest(ref);
  const { propagationPolicy, gracePeriodSeconds } = options;
  const isPlain = propagationPolicy === undefined && gracePeriodSeconds === undefined;
  const hash = isPlain ? undefined : digestJson([propagationPolicy, gracePeriodSeconds]);
  const left = await session.noted({ verb: "delete", target: objectId(ref), hash }, () =>
    session.write(signal, async () => {
      const answer = await env.api.delete(ref, { ...options, signal });
      return propagationPolicy === "Orphan" && answer ? afterOrphaning(session, ref, answer, signal) : answer;
    }),
  );
  noteRemoval(session, ref, seen, left);
}

/** The name is free only when the garbage collector has let the dependents go, and the run may want to use it again. */
async function afterOrphaning(
  { env }: Session,
  ref: ObjectRef,
  dying: KubeObject,
  signal: AbortSignal,
): Promise<KubeObject | undefined> {
  let left: KubeObject | undefined = dying;
  for (const pause of ORPHANING_PAUSES_MS) {
    if (left?.metadata.uid !== dying.metadata.uid || left.metadata.finalizers?.join() !== "orphan") break;
    await new Promise<void>((resolve) => env.clock.after(pause, resolve));
    try {
      left = await env.api.get(ref, signal);
    } catch {
      // The delete has succeeded, whether or not the function may read the object.
      break;
    }
  }
  return left;
}

/** Resolves to false if a disruption budget refuses. */
export function evict(
  session: Session,
  ref: ObjectRef,
  uid: string | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  const { env, view } = session;
  const seen = view.latest(ref);
  const perform = async (): Promise<boolean> => {
    try {
      if (!(await env.api.evict(ref, { uid, signal }))) return false;
    } catch (error) {
      // The conflict is either over the uid, so that this Pod has gone, or over a busy budget.
      if (!uid || !hasCode(error, 409) || (await env.api.get(ref, signal))?.metadata.uid === uid) throw error;
    }
    if (view.isDeclared(ref)) noteRemoval(session, ref, seen, await readBack(session, ref, signal));
    return true;
  };
  return session.noted({ verb: "evict", target: objectId(ref), keep: "result" }, () =>
    session.write(signal, perform),
  );
}

function noteRemoval(
  { view, ref: primary }: Session,
  ref: ObjectRef,
  seen: KubeObject | undefined,
  left: KubeObject | undefined,
): void {
  const explained = !left || (seen !== undefined && isDeepStrictEqual(undeleted(seen), undeleted(left)));
  view.noteWrite(ref, left, explained);
  // A primary that is kept by a finalizer has yet to be finalized.
  const isNewlyDeleted = left && !seen?.metadata.deletionTimestamp;
  if (isNewlyDeleted && objectId(ref) === objectId(primary)) view.runAgainFor(ref);
}

/** The object without what a delete or an eviction writes. */
function undeleted({ metadata, status, ...rest }: KubeObject): unknown {
  const written = { deletionTimestamp: 0, deletionGracePeriodSeconds: 0, resourceVersion: 0, generation: 0 };
  const finalizers = metadata.finalizers?.filter((name) => !COLLECTOR_FINALIZERS.includes(name)) ?? [];
  const { conditions, ...fields } = isRecord(status) ? status : { status, conditions: undefined };
  const others = conditionsIn(conditions)?.filter(({ type }) => type !== "DisruptionTarget");
  return [rest, { ...metadata, ...written, finalizers }, fields, others ?? conditions ?? []];
}
