// `ctx.patch` and `ctx.delete`. A write's answer can carry someone else's change along, and the event of that change
// would then pass for an echo. So each write either proves that it explains its answer, or lets the key run again.
import { isDeepStrictEqual } from "node:util";
import type { Patch } from "../api/context.js";
import { hasCode } from "../api/errors.js";
import { type KubeObject, objectId, type ObjectRef } from "../api/objects.js";
import { isRecord } from "../util/json.js";
import type { WriteOptions } from "../ports/kube.js";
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
      const stored = await session.write(signal, () =>
        env.api.patch(ref, sent, { ...options, precondition }),
      );
      view.noteWrite(ref, stored, guarded || (seen !== undefined && ownVersion === seen));
      return stored;
    } catch (error) {
      if (!guarded || !hasCode(error, 409)) throw error;
      const live = await env.api.get(ref, signal).catch(() => null);
      if (live === null) attempt = MAX_GUARDED_ATTEMPTS;
      else view.note(ref, live);
    }
  }
}

/** The resourceVersion that a patch demands by itself. */
function versionIn(sent: Patch): unknown {
  if (!Array.isArray(sent)) return isRecord(sent.metadata) ? sent.metadata.resourceVersion : undefined;
  return sent.find(({ path }) => path === "/metadata/resourceVersion")?.value;
}

/** Throws an ApiError of code 409 if a precondition fails. */
export async function remove(
  session: Session,
  ref: ObjectRef,
  preconditions: { uid?: string; resourceVersion?: string },
  signal: AbortSignal,
): Promise<void> {
  const { env, view } = session;
  const seen = view.latest(ref);
  const left = await session.noted({ verb: "delete", target: objectId(ref) }, () =>
    session.write(signal, () => env.api.delete(ref, { ...preconditions, signal })),
  );
  const explained = !left || (seen !== undefined && isDeepStrictEqual(undeleted(seen), undeleted(left)));
  view.noteWrite(ref, left, explained);
  // A primary that is kept by a finalizer has yet to be finalized.
  const isNewlyDeleted = left && !seen?.metadata.deletionTimestamp;
  if (isNewlyDeleted && objectId(ref) === objectId(session.ref)) view.runAgainFor(ref);
}

/** The object without what a delete writes. */
function undeleted(object: KubeObject): unknown {
  const written = { deletionTimestamp: 0, deletionGracePeriodSeconds: 0, resourceVersion: 0, generation: 0 };
  return { ...object, metadata: { ...object.metadata, ...written } };
}
