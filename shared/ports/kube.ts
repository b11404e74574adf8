// The Kubernetes API server: requests (`KubeApi`), and lists with watches (`KubeWatch`).
import type { DeleteOptions, Patch } from "../api/context.js";
import type { KindRef, KubeObject, Manifest, ObjectRef, Resource } from "../api/objects.js";

export interface WriteOptions {
  manager: string;
  /** An apply can have only "status". The answer for "scale" is a Scale. */
  subresource?: string | undefined;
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
export interface KubeApi {
  resource(kind: KindRef, signal?: AbortSignal): Promise<Resource>;
  /** Undefined if the API server publishes none. With `refetch`, a remembered one will not do. */
  statusSchema(kind: KindRef, refetch: boolean, signal?: AbortSignal): Promise<FieldSchema | undefined>;
  /** Undefined only if the API server says that this object does not exist. */
  get(ref: ObjectRef, signal?: AbortSignal): Promise<KubeObject | undefined>;
  /** Namespace "" lists across all of them. */
  list(
    kind: KindRef,
    options: Pick<PageOptions, "namespace" | "selector" | "fieldSelector" | "signal">,
  ): Promise<KubeObject[]>;
  /** It is never sent twice, so a 409 is never caused by the call itself. */
  create(object: Manifest, options: WriteOptions): Promise<KubeObject>;
  /** Server-side apply, forced. */
  apply(object: Manifest, options: WriteOptions): Promise<KubeObject>;
  patch(ref: ObjectRef, patch: Patch, options: WriteOptions): Promise<KubeObject>;
  /**
   * Deletes, by default in the background. Resolves to the object if finalizers or a grace period keep it, and to
   * undefined if it is gone or never was. A failed precondition is a 409.
   */
  delete(
    ref: ObjectRef,
    options: DeleteOptions & { uid?: string; resourceVersion?: string; signal?: AbortSignal },
  ): Promise<KubeObject | undefined>;
  /** False if a disruption budget refuses, and true if the Pod is going, gone or never was. Another uid is a 409. */
  evict(pod: ObjectRef, options: { uid?: string | undefined; signal?: AbortSignal }): Promise<boolean>;
}

export interface PageOptions {
  /** "" for all namespaces. */
  namespace: string;
  selector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
  /** The most objects in a page. Defaults to 500. A page of large objects has fewer. */
  limit?: number;
  /** Is told of each 429. The request is sent again a few times, which can take long. */
  onThrottled?: (refusal: Error) => void;
  signal?: AbortSignal;
}

export interface Page {
  items: KubeObject[];
  /** Of the snapshot, so the same on every page. */
  resourceVersion: string;
}

export interface WatchOptions {
  /** "" for all namespaces. */
  namespace: string;
  resourceVersion: string;
  metadataOnly?: boolean;
  timeoutSeconds: number;
  signal?: AbortSignal;
  /** Called once the API server has accepted the watch. */
  onOpen?: () => void;
  /** Is told of each 429. The request is sent again a few times, which can take long. */
  onThrottled?: (refusal: Error) => void;
}

export type VersionOptions = Pick<WatchOptions, "namespace" | "resourceVersion" | "signal">;

export type WatchEvent =
  | { type: "ADDED" | "MODIFIED" | "DELETED"; object: KubeObject }
  | { type: "BOOKMARK"; resourceVersion: string };

export interface KubeWatch {
  /** A consistent list. Throws ApiError 410 if its snapshot expires midway. */
  pages(kind: KindRef, options: PageOptions): AsyncGenerator<Page>;
  /**
   * One watch request, which yields events in batches and ends after `timeoutSeconds`. Throws ApiError 410 if
   * `resourceVersion` is too old. A version that lies in the future is accepted, and the watch stays silent.
   */
  watch(kind: KindRef, options: WatchOptions): AsyncGenerator<WatchEvent[]>;
  /** Throws ApiError 410 if a watch from `resourceVersion` would. It can take a second, and fetches no object. */
  checkVersion(kind: KindRef, options: VersionOptions): Promise<void>;
}

/** The object as it was at an earlier version of the cluster. Fails with a 410 after some minutes. */
export interface KubePast {
  getPast(ref: ObjectRef, resourceVersion: string, signal?: AbortSignal): Promise<KubeObject | undefined>;
}

export type Kube = KubeApi & KubeWatch & KubePast;
