// The feeds of one team: just those that its grants need.
import { kindId, type KindRef, sameKind } from "../../../shared/api/objects.js";
import { eventConsumer } from "../../../shared/protocol/consumers.js";
import type { Filter } from "../../../shared/protocol/filters.js";
import type { MergedSubscription } from "../../../shared/protocol/subscription.js";
import { demandResync } from "../../../shared/records/resync.js";
import { Feed, type FeedSettings } from "./feed.js";

const idOf = (kind: KindRef, namespace: string): string => `${kindId(kind)} ${namespace}`;

interface FeedSpec {
  kind: KindRef;
  namespace: string;
}

/** EVENTS holds one version of a kind: the first that is asked for. A feed of all namespaces serves each of them. */
export function feedsFor(specs: FeedSpec[]): Map<string, FeedSpec> {
  const versions = new Map(specs.toReversed().map(({ kind }) => [kindId(kind), kind]));
  const wanted = new Map(
    specs.map(({ kind, namespace }) => [
      idOf(kind, namespace),
      { kind: versions.get(kindId(kind)) ?? kind, namespace },
    ]),
  );
  return new Map(
    [...wanted].filter(([, { kind, namespace }]) => namespace === "*" || !wanted.has(idOf(kind, "*"))),
  );
}

export class Feeds {
  readonly #feeds = new Map<string, Feed>();
  #allowed = new Map<string, FeedSpec>();
  /** What the team wants. It is in force in new feeds at once, and in the others from `applyFilters`. */
  filterFor: (kind: KindRef, namespace: string) => Filter | undefined = () => undefined;
  #closing: Promise<unknown> = Promise.resolve();

  constructor(private readonly settings: FeedSettings) {}

  /** The feed that serves `kind` in `namespace`. */
  find(kind: KindRef, namespace: string): Feed | undefined {
    return this.#feeds.get(idOf(kind, "*")) ?? this.#feeds.get(idOf(kind, namespace));
  }

  /** How many objects EVENTS should hold, at least. */
  get size(): number {
    return [...this.#feeds.values()].reduce((sum, { size }) => sum + size, 0);
  }

  /** Trouble comes of time passing, so no feed reports it. */
  get hasTrouble(): boolean {
    for (const feed of this.#feeds.values()) if (feed.trouble) return true;
    return false;
  }

  /** The kinds whose feeds have all published a list with no filter, or been refused. By `kindId`. */
  get listedKinds(): string[] {
    const feeds = [...this.#feeds.values()];
    const kinds = new Set(feeds.map(({ kind }) => kindId(kind)));
    for (const feed of feeds)
      if (!feed.refusal && !feed.holdsAllUnder(this.filterFor(feed.kind, feed.namespace)))
        kinds.delete(kindId(feed.kind));
    return [...kinds];
  }

  /** Returns whether any feed has to list. */
  applyFilters(): boolean {
    const feeds = [...this.#feeds.values()];
    return feeds.filter((feed) => feed.setFilter(this.filterFor(feed.kind, feed.namespace))).length > 0;
  }

  /** Whether a feed is keeping `kind` in `namespace` up to date. */
  isFed(kind: KindRef, namespace: string): boolean {
    const feed = this.find(kind, namespace);
    return feed !== undefined && !feed.refusal;
  }

  /** Closes every other feed at once, and keeps it from opening. */
  allowOnly(specs: FeedSpec[]): void {
    this.#allowed = feedsFor(specs);
    for (const [id, feed] of this.#feeds) {
      if (!feed.needsReplacing && this.#allows(id, feed.kind)) continue;
      this.#feeds.delete(id);
      this.#closing = Promise.all([this.#closing, feed.close()]).then(() => {});
    }
  }

  #allows(id: string, kind: KindRef): boolean {
    return this.#allowed.get(id)?.kind.apiVersion === kind.apiVersion;
  }

  /** Resolves once the feeds that were closed or refused will publish nothing more. */
  async closed(): Promise<void> {
    await Promise.all([this.#closing, ...[...this.#feeds.values()].map((feed) => feed.silenced())]);
  }

  /** Returns whether any feed is new. */
  open(specs: FeedSpec[]): boolean {
    const before = this.#feeds.size;
    for (const [id, { kind, namespace }] of feedsFor(specs)) {
      if (!this.#feeds.has(id) && this.#allows(id, kind))
        this.#feeds.set(id, new Feed(kind, namespace, this.filterFor(kind, namespace), this.settings));
    }
    return this.#feeds.size > before;
  }

  checkForOtherWriters(): void {
    for (const feed of this.#feeds.values()) feed.checkForOtherWriters();
  }

  /**
   * Tells each feed how far all the subscriptions of its kind have read. If tombstones take too much room, the oldest
   * count as read, and the subscriptions that have not read them resync instead. Resolves to the ids of those.
   */
  async clearTombstones(subscriptions: MergedSubscription[]): Promise<string[]> {
    const { bus, room } = this.settings;
    const waiting = [...this.#feeds.values()].flatMap((feed) => {
      const { newestUnconsumed: newest, tombstones } = feed.writer;
      return newest === undefined ? [] : [{ feed, newest, tombstones }];
    });
    const all = waiting.flatMap(({ tombstones }) => tombstones);
    room.tombstoneBytes = all.reduce((sum, { bytes }) => sum + bytes, 0);
    const dropUpTo = newestBeyond(all, room.maxTombstoneBytes);

    const readers = new Map<string, Reader[]>();
    const resynced = new Set<string>();
    for (const { feed, newest, tombstones } of waiting) {
      const ofKind = readers.get(kindId(feed.kind)) ?? (await this.#readersOf(feed.kind, subscriptions));
      readers.set(kindId(feed.kind), ofKind);
      const dropped = tombstones.reduce((last, { seq }) => (seq <= dropUpTo ? Math.max(last, seq) : last), 0);
      for (const { id, floor } of ofKind) {
        if (floor >= dropped || resynced.has(id)) continue;
        await demandResync(bus, id);
        resynced.add(id);
      }
      feed.clearTombstones(Math.max(dropped, Math.min(newest, ...ofKind.map(({ floor }) => floor))));
    }
    return [...resynced];
  }

  #readersOf(kind: KindRef, subscriptions: MergedSubscription[]): Promise<Reader[]> {
    return Promise.all(
      subscriptions
        .filter(({ kinds }) => kinds.some((one) => sameKind(one, kind)))
        // A consumer that was deleted will be made again, and has then seen nothing.
        .map(async ({ id }) => ({
          id,
          floor: (await this.settings.bus.progressOf(eventConsumer(id, kind)))?.floor ?? 0,
        })),
    );
  }
}

/** A subscription, and the sequence up to which it has acknowledged every event of a kind. */
interface Reader {
  id: string;
  floor: number;
}

/** Keeping the newest `maxBytes` of `messages`, the sequence of the newest that is left over; 0 if all fit. */
function newestBeyond(messages: { seq: number; bytes: number }[], maxBytes: number): number {
  let kept = 0;
  return messages.toSorted((a, b) => b.seq - a.seq).find(({ bytes }) => (kept += bytes) > maxBytes)?.seq ?? 0;
}
