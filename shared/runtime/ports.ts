// All that a run needs from the outside world.
import type { Patch } from "../api/context.js";
import type { KindRef, KubeObject, Manifest, ObjectRef } from "../api/objects.js";

/** What discovery says of a kind. */
export interface Resource {
  plural: string;
  namespaced: boolean;
  statusSubresource: boolean;
  /** False for the kinds built into Kubernetes. */
  custom: boolean;
}

export interface WriteOptions {
  manager: string;
  subresource?: "status";
  /**
   * An apply or a patch fails with a 409 if the object exists in another version. An apply still creates a missing
   * object, unless `uid` is given too.
   */
  precondition?: { resourceVersion: string; uid?: string } | undefined;
  dryRun?: boolean;
  signal?: AbortSignal;
}

/** As much of an OpenAPI schema as the status writer reads. */
export interface FieldSchema {
  type?: string;
  format?: string;
  enum?: unknown[];
  default?: unknown;
  minLength?: number;
  maxLength?: number;
  required?: string[];
  properties?: Record<string, FieldSchema> | undefined;
  additionalProperties?: unknown;
  items?: FieldSchema | undefined;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
}

/**
 * The API server. Objects come back with `apiVersion` and `kind`, and without `managedFields`.
 * Failures are `ApiError`, `NotAuthorizedError`, `KindMissingError`, or a plain `Error` if no answer came.
 */
export interface Api {
  resource(kind: KindRef, signal?: AbortSignal): Promise<Resource>;
  /** Undefined if the API server publishes none. With `refetch`, a remembered one will not do. */
  statusSchema(kind: KindRef, refetch: boolean, signal?: AbortSignal): Promise<FieldSchema | undefined>;
  /** Undefined only if the API server says that this object does not exist. */
  get(ref: ObjectRef, signal?: AbortSignal): Promise<KubeObject | undefined>;
  /** Namespace "" lists across all of them. */
  list(
    kind: KindRef,
    options: { namespace: string; selector?: string; signal?: AbortSignal },
  ): Promise<KubeObject[]>;
  create(object: Manifest, options: WriteOptions): Promise<KubeObject>;
  /** Server-side apply, forced. */
  apply(object: Manifest, options: WriteOptions): Promise<KubeObject>;
  patch(ref: ObjectRef, patch: Patch, options: WriteOptions): Promise<KubeObject>;
  /**
   * Deletes in the background. Resolves to the object if finalizers or a grace period keep it, and to undefined
   * if it is gone or never was. A failed precondition is a 409.
   */
  delete(
    ref: ObjectRef,
    options: { uid?: string; resourceVersion?: string; signal?: AbortSignal },
  ): Promise<KubeObject | undefined>;
}

/** The API server's recent past. */
export interface History {
  /** The object as it was at a version of the cluster. Fails with a 410 after some minutes. */
  getPast(ref: ObjectRef, resourceVersion: string, signal?: AbortSignal): Promise<KubeObject | undefined>;
}

/** The newest state of an object that the forwarder has published. */
export interface Cached {
  object: KubeObject;
  deleted: boolean;
  /** Only the metadata travelled. */
  partial: boolean;
}

/** May lag, and a miss means nothing. */
export interface Cache {
  get(ref: ObjectRef): Promise<Cached | undefined>;
}

/** Records which objects one key has read, so that their changes wake it. */
export interface Readers {
  add(ref: ObjectRef): Promise<void>;
  remove(ref: ObjectRef): Promise<void>;
}
