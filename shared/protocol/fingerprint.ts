// Comparing states of an object. No hash that is kept depends on a Secret's values: those could be guessed from it.
import { isSecret, type KubeObject } from "../api/objects.js";
import { digestJson } from "../util/hash.js";
import { isRecord } from "../util/json.js";

/** The object less its status and the server's bookkeeping. A status write can raise `generation`. */
export function essence(object: KubeObject): Record<string, unknown> {
  const { apiVersion, kind, status, metadata, ...rest } = object;
  const { resourceVersion, generation, ...identity } = metadata;
  return { metadata: identity, ...rest };
}

type Fingerprints = Readonly<{ shape: string; whole: string }>;

/** A run asks about one state several times, and no state is changed once it has been read. */
const known = new WeakMap<KubeObject, Fingerprints>();

export function fingerprints(object: KubeObject): Fingerprints {
  let prints = known.get(object);
  if (prints) return prints;
  const shape = digestJson(
    isSecret(object) ? [object.metadata.uid, object.metadata.resourceVersion] : essence(object),
  );
  prints = { shape, whole: object.status === undefined ? shape : digestJson([shape, object.status]) };
  known.set(object, prints);
  return prints;
}

/** Whether `actual` has every field of `wanted`. */
export function contains(actual: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted)) {
    return (
      Array.isArray(actual) &&
      actual.length === wanted.length &&
      wanted.every((item, index) => contains(actual[index], item))
    );
  }
  if (!isRecord(wanted)) return actual === wanted;
  return Object.entries(wanted).every(([field, value]) =>
    contains(isRecord(actual) ? actual[field] : undefined, value),
  );
}
