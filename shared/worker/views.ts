// A `map` is promised the whole object, in the version that it declared. EVENTS holds one version of a kind for the
// whole team, and only the metadata of a large object, so the rest comes from the API server.
import { ApiError, KindMissingError, messageOf } from "../api/errors.js";
import { isSecret, type KubeObject, objectId, refOf, sameKind } from "../api/objects.js";
import type { Envelope } from "../protocol/envelope.js";
import type { Assignment } from "./context.js";

/** By apiVersion, for the watches that `envelope` does not suit. Undefined where the object is not to be had. */
export async function viewsOf(
  { fn, api, log }: Assignment,
  { object, type, via, partial }: Envelope,
  signal: AbortSignal,
): Promise<Map<string, KubeObject | undefined>> {
  const views = new Map<string, KubeObject | undefined>();
  for (const { kind, map } of fn.watches) {
    const suits = kind.apiVersion === object.apiVersion && (!partial || isSecret(kind));
    if (!map || !sameKind(kind, object) || suits || views.has(kind.apiVersion)) continue;
    const ref = { ...refOf(object), apiVersion: kind.apiVersion };
    const { resourceVersion } = object.metadata;
    // A watch reports a deletion under the version in which the object was gone.
    const lastVersion =
      via === "watch" && /^\d+$/.test(resourceVersion) ? `${BigInt(resourceVersion) - 1n}` : resourceVersion;
    try {
      views.set(
        kind.apiVersion,
        await (type === "delete" ? api.getPast(ref, lastVersion, signal) : api.get(ref, signal)),
      );
    } catch (error) {
      // Any other failure passes, and the event comes again.
      const isPastLost = type === "delete" && error instanceof ApiError;
      if (!isPastLost && !(error instanceof KindMissingError)) throw error;
      log.warn(`map cannot be given ${objectId(ref)}: ${messageOf(error)}`);
      views.set(kind.apiVersion, undefined);
    }
  }
  return views;
}
