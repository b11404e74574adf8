// `ctx.patch`. A write's answer can carry someone else's change along, and the event of that change
// would then pass for an echo. So each write either proves that it explains its answer, or lets the key run again.
import type { Patch } from "../api/context.js";
import { hasCode } from "../api/errors.js";
import { type KubeObject, objectId, type ObjectRef, sameKind } from "../api/objects.js";
import { isRecord } from "../util/json.js";
import type { WriteOptions } from "../ports/kube.js";
import { BINDING, bindingFor, bindingPatch, markOf, SLUICE_MANAGER } from "../protocol/marks.js";
import type { Session } from "./session.js";

/** After so many conflicts a write goes without a precondition, so that a busy object cannot starve it. */
export const MAX_GUARDED_ATTEMPTS = 4;

/** The proof is a precondition on the version that the run has seen. The function never hears of its failure. */
export async function patch(
  session: Session,
  ref: ObjectRef,
  sent: Patch,
  options: Pick<WriteOptions, "manager" | "subresource"> & { signal: AbortSignal },
): Promise<KubeObject> {
  const { env, view } = session;
  const { signal } = options;
  const ownVersion = versionIn(sent);
  for (let attempt = 1; ; attempt++) {
    const seen = view.isDeclared(ref) ? view.latest(ref)?.metadata.resourceVersion : undefined;
    const guarded = seen !== undefined && ownVersion === undefined && attempt <= MAX_GUARDED_ATTEMPTS;
    const precondition = guarded ? { resourceVersion: seen } : undefined;
    try {
      const explained = guarded || (seen !== undefined && ownVersion === seen);
      return await session.write(signal, async () => {
        const answer = await env.api.patch(ref, sent, { ...options, precondition });
        if (sameKind(answer, ref)) view.noteWrite(ref, answer, explained);
        else if (view.isDeclared(ref)) {
          const stored = await readBack(session, ref, signal);
          const isSame = stored?.metadata.resourceVersion === answer.metadata.resourceVersion;
          view.noteWrite(ref, stored, explained && isSame);
        }
        return answer;
      });
    } catch (error) {
      if (!guarded || !hasCode(error, 409)) throw error;
      const live = await env.api.get(ref, signal).catch(() => null);
      if (live === null) attempt = MAX_GUARDED_ATTEMPTS;
      else view.note(ref, live);
    }
  }
}

/** For a write whose answer is not the object, such as a Scale. The key has to know the state that its write made. */
export function readBack(
  { env }: Session,
  ref: ObjectRef,
  signal: AbortSignal,
): Promise<KubeObject | undefined> {
  return env.api.get(ref, signal).catch((cause: unknown) => {
    // An ApiError would pass for a refusal of the write.
    throw new Error(`${objectId(ref)} was written, but could not be read back`, { cause });
  });
}

/** The resourceVersion that a patch demands by itself. */
function versionIn(sent: Patch): unknown {
  if (!Array.isArray(sent)) return isRecord(sent.metadata) ? sent.metadata.resourceVersion : undefined;
  return sent.find(({ path }) => path === "/metadata/resourceVersion")?.value;
}

/** Binds a child's mark to the child's uid, unless it is already. */
export async function bind(
  session: Session,
  ref: ObjectRef,
  child: KubeObject,
  signal: AbortSignal,
): Promise<KubeObject> {
  const { fn, view } = session;
  const owner = view.known(ref)?.child && markOf(child.metadata, fn)?.owner.uid;
  if (!owner || child.metadata.annotations?.[BINDING] === bindingFor(child, owner)) return child;
  try {
    return await patch(session, ref, bindingPatch(child, owner), { manager: SLUICE_MANAGER, signal });
  } catch (error) {
    // An admission rule may forbid every update.
    if (!hasCode(error, 400, 403, 422)) throw error;
    session.env.log.warn(`a child's mark was not bound, so it may outlive its owner: ${error.message}`);
    return child;
  }
}
