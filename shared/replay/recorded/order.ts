// Puts each recorded run where the live run began. Its record comes later than that, and times alone are too coarse.
// So a run goes after the states that it saw, and before those that it did not.
import { hasReached, isOlder, type KubeObject, refOf } from "../../api/objects.js";
import type { Key } from "../../protocol/keys.js";
import type { RunRecord, Versions } from "../../protocol/run-record.js";
import type { Changed } from "../capture/records.js";
import type { Store } from "../cluster/store.js";
import type { Item, Lookahead } from "../lookahead.js";
import { Timers } from "../timers.js";

/** How much later or earlier than its time says a run or an event may have been. */
const SKEW_MS = 2000;
/** A run's start is worked out from when its record was stored, and so can seem later than it was. */
const START_ERROR_MS = 250;

export interface Planned {
  run: RunRecord;
  start: number;
  /** The events that it needs are being played. */
  isBegun?: boolean;
}

export const jobId = (fn: string, { namespace, name }: Key): string => `${fn} ${namespace}/${name}`;

/** Whether the run neither saw this state, nor a later one. */
function isUnseen({ saw, wrote: [first] = [] }: Versions, { type, object }: Changed): boolean {
  const version = object.metadata.resourceVersion;
  if (first !== undefined && hasReached(version, first)) return true;
  // A deletion that a list has found carries the last version that was known.
  return saw !== undefined && (type === "delete" ? hasReached(version, saw) : isOlder(saw, version));
}

const foundNone = ({ saw, wrote }: Versions): boolean => saw === undefined && wrote === undefined;

export class RunOrder {
  /** The runs that are yet to be replayed: by key, by each object that they saw, and by their start. */
  readonly #ofKey = new Map<string, Set<Planned>>();
  readonly #ofObject = new Map<string, Set<Planned>>();
  readonly #starts = new Timers<Planned>();
  readonly #withEffects = new Set<string>();

  constructor(
    private readonly input: Lookahead,
    private readonly store: Store,
  ) {}

  /** Call it as the look-ahead meets a run's record. */
  plan(run: RunRecord, at: number): void {
    const planned = { run, start: at - run.durationMs };
    const add = (index: Map<string, Set<Planned>>, id: string): unknown =>
      index.set(id, (index.get(id) ?? new Set<Planned>()).add(planned));
    add(this.#ofKey, jobId(run.function, run.key));
    for (const id of Object.keys(run.versions)) add(this.#ofObject, id);
    this.#starts.set(planned, planned.start);
    if (run.calls.some(({ verb }) => verb === "effect")) this.#withEffects.add(run.function);
  }

  holdsEffects(fn: string): boolean {
    return this.#withEffects.has(fn);
  }

  /** The next recorded run of a key, if the look-ahead has come to it. */
  next(job: string): Planned | undefined {
    return this.#ofKey.get(job)?.values().next().value;
  }

  /**
   * Brings an object up to the version that answered a live write, and gives it if that took any event. Someone else
   * may have changed it in the middle of the run.
   */
  catchUp({ versions }: RunRecord, id: string, version: string): KubeObject | undefined {
    let last: Changed | undefined;
    for (let item; (item = this.input.coming(id));) {
      const record = item.record as Changed;
      const { resourceVersion } = record.object.metadata;
      if (item.isPlayed || !hasReached(version, resourceVersion)) break;
      item.taken = this.store.captured(id) ? "modified" : "added";
      item.isForeign = !versions[id]?.wrote?.includes(resourceVersion);
      this.input.pass(item);
      this.store.ingest((last = record));
    }
    return last && this.store.slot(refOf(last.object))?.current;
  }

  /** Whether the object's next event is later than this version, which then was never published. */
  skips(id: string, version: string): boolean {
    const next = this.input.coming(id)?.record as Changed | undefined;
    return next !== undefined && isOlder(version, next.object.metadata.resourceVersion);
  }

  /** Brings an object up to its deletion, if that comes soon. */
  catchUpToDeletion(run: RunRecord, id: string): void {
    const first = this.input.coming(id);
    for (let item = first; item && item.record.at <= first!.record.at + SKEW_MS; item = item.next) {
      const { type, object } = item.record as Changed;
      if (type === "delete" || object.metadata.deletionTimestamp)
        return void this.catchUp(run, id, object.metadata.resourceVersion);
    }
  }

  /** The items with each run in its place, at its start. Each must be played before the next is asked for. */
  *arrange(items: Iterable<Item>): Generator<Item> {
    for (const item of items) {
      const { type, at } = item.record;
      if (type !== "snapshot" && type !== "covered")
        for (let due; (due = this.#starts.first) && due.at <= at;) yield* this.#run(due.owner);
      if (type === "run" || item.isPlayed) continue;
      if (item.id === undefined || !this.#ofObject.has(item.id)) yield item;
      else yield* this.#event(item);
    }
  }

  /** An event, after the runs that did not see it. */
  *#event(item: Item): Generator<Item> {
    for (const planned of this.#ofObject.get(item.id!) ?? [])
      if (!item.taken && !item.isPlayed && this.#precedes(planned, item)) yield* this.#run(planned);
    if (item.isPlayed) return;
    item.isPlayed = true;
    yield item;
  }

  #precedes({ run, start }: Planned, event: Item): boolean {
    const [id, record] = [event.id!, event.record as Changed];
    const versions = run.versions[id]!;
    if (start > record.at + SKEW_MS) return false;
    if (!foundNone(versions)) return isUnseen(versions, record);
    // An object that is there well before the run must have gone again, though its deletion may be published later.
    return record.at > start - START_ERROR_MS && !this.store.captured(id) && !this.#deletionOf(id, start);
  }

  /** A run, after its key's earlier runs and the events that it saw. */
  *#run(last: Planned): Generator<Item> {
    const job = jobId(last.run.function, last.run.key);
    for (const planned of this.#ofKey.get(job) ?? []) {
      // Two runs can each have seen a write of the other. One of them has to go first.
      if (planned.isBegun) return;
      planned.isBegun = true;
      const { run, start } = planned;
      for (const id of Object.keys(run.versions)) {
        for (let event; (event = this.#nextSeen(planned, id));) {
          event.record.at = Math.min(event.record.at, start);
          yield* this.#event(event);
        }
      }
      this.#drop(planned, job);
      yield { record: { type: "run", at: start, run }, taken: undefined, id: undefined, next: undefined };
      if (planned === last) return;
    }
  }

  /** The object's next event, if the run saw that state or a later one. */
  #nextSeen({ run, start }: Planned, id: string): Item | undefined {
    const [event, versions] = [this.input.coming(id), run.versions[id]!];
    const until = start + run.durationMs + SKEW_MS;
    if (!event || event.record.at > until) return undefined;
    const isSeen = foundNone(versions)
      ? this.store.captured(id) && this.#deletionOf(id, until)
      : !isUnseen(versions, event.record as Changed);
    return isSeen ? event : undefined;
  }

  #deletionOf(id: string, until: number): Item | undefined {
    for (let item = this.input.coming(id); item && item.record.at <= until; item = item.next)
      if (item.record.type === "delete") return item;
    return undefined;
  }

  #drop(planned: Planned, job: string): void {
    const remove = (index: Map<string, Set<Planned>>, id: string): unknown =>
      index.get(id)!.delete(planned) && index.get(id)!.size === 0 && index.delete(id);
    remove(this.#ofKey, job);
    for (const id of Object.keys(planned.run.versions)) remove(this.#ofObject, id);
    this.#starts.clear(planned);
  }
}
