// The API server's rules for a write, as pure functions: preconditions, the status subresource, generations and
// finalizers. The memory cluster and replay both follow them, each with its own storage and its own versions.
import type { DeleteOptions, Patch } from "../../../api/context.js";
import { ApiError, InvalidError, messageOf } from "../../../api/errors.js";
import {
  groupOf,
  isSecret,
  type KindRef,
  type KubeObject,
  type Metadata,
  objectId,
  type ObjectRef,
  refOf,
  type Resource,
} from "../../../api/objects.js";
import { patched } from "./patches.js";
import { isEqual } from "./values.js";

export type Preconditions = Partial<Pick<Metadata, "uid" | "resourceVersion">>;

/** The metadata that only the API server writes. */
type Stamps = Partial<Omit<Metadata, "name" | "namespace">>;

const REASONS = { 400: "BadRequest", 404: "NotFound", 405: "MethodNotAllowed", 409: "Conflict" };

export function refusal(
  verb: string,
  ref: ObjectRef,
  why: string,
  code: keyof typeof REASONS,
  reason = REASONS[code],
): ApiError {
  return new ApiError(`cannot ${verb} ${objectId(ref)}: ${why} (${code} ${reason})`, code, reason);
}

export function missing(verb: string, ref: ObjectRef): ApiError {
  return refusal(verb, ref, "it does not exist", 404);
}

export function invalid(verb: string, ref: ObjectRef, why: string, ...fields: string[]): InvalidError {
  return new InvalidError(`cannot ${verb} ${objectId(ref)}: ${why} (422 Invalid)`, "Invalid", fields);
}

export function checkPreconditions(verb: string, current: KubeObject, wanted: Preconditions): void {
  for (const field of ["uid", "resourceVersion"] as const) {
    if (wanted[field] && wanted[field] !== current.metadata[field])
      throw refusal(verb, refOf(current), `its ${field} is no longer ${wanted[field]}`, 409);
  }
}

export function checkStatusSubresource(ref: ObjectRef, { statusSubresource }: Resource): void {
  if (!statusSubresource) throw refusal("write the status of", ref, "it has no status subresource", 405);
}

/** Whether a write to this subresource changes the status, and nothing else. */
export const writesStatus = (subresource: string | undefined): boolean =>
  subresource === "status" || subresource === "approval";

export function patchedObject(ref: ObjectRef, current: KubeObject, patch: Patch): KubeObject {
  try {
    const next = patched(current, patch) as KubeObject;
    if (objectId(refOf(next)) !== objectId(ref))
      throw new Error("the kind, namespace and name cannot change");
    return next;
  } catch (error) {
    throw invalid("patch", ref, messageOf(error));
  }
}

/**
 * Keeps of `given` what the request may change. `verb` is "status" for any write to that subresource, and `stamps`
 * are those of `before`, or of a new object. Fields that the result lacks may be there as `undefined`.
 */
export function storable(
  verb: string,
  before: KubeObject | undefined,
  given: KubeObject,
  { statusSubresource }: Resource,
  { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp }: Stamps,
): KubeObject {
  const body = verb === "status" ? before! : isSecret(given) ? withEncodedData(given) : given;
  const finalizers = body.metadata.finalizers?.length ? body.metadata.finalizers : undefined;
  if (deletionTimestamp && finalizers?.some((name) => !before?.metadata.finalizers?.includes(name))) {
    const why = "no finalizer can be added to an object that is being deleted";
    throw invalid(verb, refOf(body), why, "metadata.finalizers");
  }
  const kept = { uid, resourceVersion, generation, creationTimestamp, deletionTimestamp, finalizers };
  return {
    ...body,
    metadata: { ...body.metadata, ...kept },
    status: statusSubresource && verb !== "status" ? before?.status : given.status,
  } as KubeObject;
}

export function hasGeneration(object: KindRef, { custom }: Resource): boolean {
  return custom || (groupOf(object) !== "" && "spec" in object);
}

/** Gives a changed object its new version, and its next generation if more than metadata and status has changed. */
export function advance(before: KubeObject | undefined, after: KubeObject, resourceVersion: string): void {
  const specOf = ({ metadata, status, ...rest }: KubeObject): unknown => rest;
  after.metadata.resourceVersion = resourceVersion;
  if (after.metadata.generation !== undefined && !isEqual(before && specOf(before), specOf(after)))
    after.metadata.generation++;
}

/** Whether a write removes the last finalizer of an object that is being deleted, and so completes the deletion. */
export function completesDeletion(before: KubeObject | undefined, { metadata }: KubeObject): boolean {
  return Boolean(metadata.deletionTimestamp && !metadata.finalizers && before?.metadata.finalizers?.length);
}

/** The finalizer by which a policy asks the garbage collector to act before the object goes. */
const FINALIZERS = { Background: undefined, Foreground: "foregroundDeletion", Orphan: "orphan" };

/** What a delete leaves of an object: nothing, unless it has finalizers or a grace period. */
export function terminating(
  object: KubeObject,
  deletionTimestamp: string,
  resourceVersion: string,
  { propagationPolicy = "Background", gracePeriodSeconds }: DeleteOptions = {},
): KubeObject | undefined {
  const { finalizers: held = [], generation } = object.metadata;
  const added = FINALIZERS[propagationPolicy];
  const finalizers = added && !held.includes(added) ? [...held, added] : held;
  if (finalizers.length === 0 && !gracePeriodSeconds) return undefined;
  if (object.metadata.deletionTimestamp) return object;
  const metadata = { ...object.metadata, resourceVersion, deletionTimestamp, ...(added && { finalizers }) };
  return { ...object, metadata: generation ? { ...metadata, generation: generation + 1 } : metadata };
}

/** A Secret's `stringData` is only a way to write `data`, whose keys the API server sorts. */
export function withEncodedData(secret: KubeObject): KubeObject {
  const { stringData, ...rest } = secret;
  const encoded = Object.entries((stringData ?? {}) as Record<string, string>).map(
    ([key, text]) => [key, Buffer.from(text).toString("base64")] as const,
  );
  const data = [...new Map([...Object.entries(secret.data ?? {}), ...encoded])];
  return data.length > 0
    ? { ...rest, data: Object.fromEntries(data.sort(([a], [b]) => (a < b ? -1 : 1))) }
    : rest;
}
