// What a run reads beside the API server: the cache that all workers share, and the index of who read what.
import type { KubeObject, ObjectRef } from "../api/objects.js";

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
}

/** Records which objects one key has read, so that their changes wake it. */
export interface Readers {
  add(ref: ObjectRef): Promise<void>;
  remove(ref: ObjectRef): Promise<void>;
}
