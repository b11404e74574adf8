// What a run reads beside the API server: the cache that all workers share, and the index of who read what.
import type { KindRef, KubeObject, ObjectRef } from "../api/objects.js";
import type { ListScope } from "../protocol/lists.js";

/** The newest state of an object that the forwarder has published. */
export interface Cached {
  object: KubeObject;
  deleted: boolean;
  /** Only the metadata travelled. */
  partial: boolean;
}

/** It may lag, and a miss does not mean that the object is absent. */
export interface Cache {
  get(ref: ObjectRef): Promise<Cached | undefined>;
  /** Visits a kind's objects and tombstones, in `namespace` or for "" in all. Resolves to whether that was all of them. */
  each?(kind: KindRef, namespace: string, visit: (cached: Cached) => void): Promise<boolean>;
}

/** Records which objects and lists one key has read, so that their changes wake it. */
export interface Readers {
  add(read: ObjectRef | ListScope): Promise<void>;
  remove(read: ObjectRef | ListScope): Promise<void>;
}
