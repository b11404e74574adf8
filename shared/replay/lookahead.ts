// The input, read a fixed number of records ahead, so that a write can be matched with the event that it caused live.
import { objectId, refOf } from "../api/objects.js";
import type { CaptureRecord, Changed, Recorded } from "./capture/records.js";

const RECORDS_AHEAD = 2000;
/** Once the input has a run record. The record of a long run comes far behind the point where the run began. */
const RECORDS_AHEAD_OF_RUNS = 20_000;
/** A later event than this is not taken for a write's own. */
const ECHO_WITHIN_MS = 10_000;

export type Records = AsyncIterable<CaptureRecord[]> | Iterable<CaptureRecord[]>;

export interface Item {
  record: CaptureRecord;
  /** Set if a replayed write has already had the effect of this event: to whether the input had the object then. */
  taken: "added" | "modified" | undefined;
  /** It has been played before its turn, since a recorded run saw it. */
  isPlayed?: boolean;
  /** It was taken in the middle of a recorded run, but shows someone else's change. */
  isForeign?: boolean;
  id: string | undefined;
  next: Item | undefined;
}

export class Lookahead {
  /** By object, its events that are yet to come and not taken. */
  readonly #coming = new Map<string, { first: Item; last: Item }>();

  /** What can be seen ahead of an item does not depend on how the records were batched. */
  async *read(records: Records, onRun: (record: Recorded) => void): AsyncGenerator<Iterable<Item>> {
    const ring = Array<Item | undefined>(RECORDS_AHEAD_OF_RUNS + 1).fill(undefined);
    let [added, given, ahead] = [0, 0, RECORDS_AHEAD];
    const give = (): Item => {
      const at = given++ % ring.length;
      const item = ring[at]!;
      ring[at] = undefined;
      return item;
    };
    const admit = function* (this: Lookahead, batch: CaptureRecord[]): Generator<Item> {
      for (const record of batch) {
        ring[added++ % ring.length] = this.#add(record);
        if (record.type === "run") {
          ahead = RECORDS_AHEAD_OF_RUNS;
          onRun(record);
        }
        if (added - given > ahead) yield give();
      }
    }.bind(this);
    function* rest(): Generator<Item> {
      while (given < added) yield give();
    }
    try {
      for await (const batch of records) yield admit(batch);
    } catch (error) {
      // What came before a damaged line is still replayed.
      yield rest();
      throw error;
    }
    yield rest();
  }

  /** Call it as an item's turn comes. */
  pass(item: Item): void {
    const chain = item.id === undefined ? undefined : this.#coming.get(item.id);
    if (chain?.first !== item) return;
    if (item.next) chain.first = item.next;
    else this.#coming.delete(item.id!);
    item.next = undefined;
  }

  /** The object's first event that is yet to come. */
  coming(id: string): Item | undefined {
    return this.#coming.get(id)?.first;
  }

  /** The objects that have events to come. */
  ids(): Iterable<string> {
    return this.#coming.keys();
  }

  upcoming(id: string, now: number): { record: Changed; take(known: boolean): void } | undefined {
    const item = this.coming(id);
    if (!item || item.record.at > now + ECHO_WITHIN_MS) return undefined;
    const take = (known: boolean): void => {
      item.taken = known ? "modified" : "added";
      this.pass(item);
    };
    return { record: item.record as Changed, take };
  }

  #add(record: CaptureRecord): Item {
    const id =
      record.type === "upsert" || record.type === "delete" ? objectId(refOf(record.object)) : undefined;
    const item: Item = { record, taken: undefined, id, next: undefined };
    if (id === undefined) return item;
    const chain = this.#coming.get(id);
    if (chain) chain.last = chain.last.next = item;
    else this.#coming.set(id, { first: item, last: item });
    return item;
  }
}
