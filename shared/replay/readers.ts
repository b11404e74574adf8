// A replay's READERS: which keys have read an object, or listed it.
import { kindId, type KubeObject, objectId, type ObjectRef, refOf } from "../api/objects.js";
import type { Readers } from "../ports/cache.js";
import {
  bucketsFor,
  listId,
  type ListScope,
  type Pattern,
  patternId,
  placeOf,
  scopeTest,
} from "../protocol/lists.js";
import type { Memo } from "../protocol/memo.js";

export class ReaderTable<Job extends { id: string }> {
  /** By object or bucket, and then by job and list. */
  readonly #entries = new Map<string, Map<string, { job: Job; list?: ListScope }>>();
  /** By kind and id. */
  readonly #patterns = new Map<string, Map<string, Pattern>>();

  of(job: Job): Readers {
    return {
      add: (read) => Promise.resolve(this.#add(job, read)),
      remove: (read) => Promise.resolve(this.#remove(job, read)),
    };
  }

  forget(job: Job, memo: Memo | undefined): void {
    for (const { ref, read } of memo?.objects ?? []) if (read) this.#remove(job, ref);
    for (const { scope } of memo?.lists ?? []) this.#remove(job, scope);
  }

  /** `states` are those of one object, before and after a change. */
  wokenBy(states: KubeObject[]): Set<Job> {
    if (this.#entries.size === 0) return new Set();
    const patterns = [...(this.#patterns.get(kindId(states[0]!))?.values() ?? [])];
    const places = [objectId(refOf(states[0]!)), ...patterns.flatMap((one) => bucketsFor(one, states))];
    const found = places.flatMap((place) => [...(this.#entries.get(place)?.values() ?? [])]);
    return new Set(found.filter(({ list }) => !list || states.some(scopeTest(list))).map(({ job }) => job));
  }

  #add(job: Job, read: ObjectRef | ListScope): void {
    const list = "selector" in read ? read : undefined;
    if (list) {
      const { pattern } = placeOf(list);
      const ofKind = this.#patterns.get(kindId(list.kind)) ?? new Map<string, Pattern>();
      this.#patterns.set(kindId(list.kind), ofKind.set(patternId(pattern), pattern));
    }
    const { places, id } = addressOf(job, read);
    for (const place of places) {
      if (!this.#entries.has(place)) this.#entries.set(place, new Map());
      this.#entries.get(place)!.set(id, { job, list });
    }
  }

  #remove(job: Job, read: ObjectRef | ListScope): void {
    const { places, id } = addressOf(job, read);
    for (const place of places) {
      const entries = this.#entries.get(place);
      if (entries?.delete(id) && entries.size === 0) this.#entries.delete(place);
    }
  }
}

function addressOf({ id }: { id: string }, read: ObjectRef | ListScope): { places: string[]; id: string } {
  if ("selector" in read) return { places: placeOf(read).buckets, id: `${id} ${listId(read)}` };
  return { places: [objectId(read)], id };
}
