// Puts the calls that one run makes at the same time in order, where they concern the same object. Otherwise a slow
// read could come back after a write, and pass for the newer state.
import { kindId, type KindRef, objectId, type ObjectRef } from "../api/objects.js";

interface Queue {
  /** The calls that came before the latest lists of the kind. */
  beforeLists?: Promise<unknown>;
  /** The end of all lists so far. */
  list?: Promise<unknown>;
  /** The last call on each object since. */
  objects: Map<string, Promise<unknown>>;
}

export class Turns {
  readonly #kinds = new Map<string, Queue>();

  /** Runs `call` after the earlier calls on this object, and the earlier lists of its kind. */
  object<T>(ref: ObjectRef, call: () => Promise<T>): Promise<T> {
    const { list, objects } = this.#queueOf(ref);
    const result = (objects.get(objectId(ref)) ?? list)?.then(call, call) ?? call();
    objects.set(objectId(ref), result);
    return result;
  }

  /** Runs `call` after the earlier calls on objects of this kind. Lists that follow each other run together. */
  list<T>(kind: KindRef, call: () => Promise<T>): Promise<T> {
    const queue = this.#queueOf(kind);
    if (queue.objects.size > 0) queue.beforeLists = Promise.allSettled(queue.objects.values());
    queue.objects = new Map();
    const result = queue.beforeLists?.then(call) ?? call();
    queue.list = Promise.allSettled([queue.list, result]).then(() => {});
    return result;
  }

  #queueOf(kind: KindRef): Queue {
    const queue = this.#kinds.get(kindId(kind)) ?? { objects: new Map() };
    this.#kinds.set(kindId(kind), queue);
    return queue;
  }
}
