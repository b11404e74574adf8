// The feeds of one team: just those that its grants need.
import { kindId, type KindRef, sameKind } from "../../../shared/api/objects.js";
import { eventConsumer } from "../../../shared/protocol/consumers.js";
import type { MergedSubscription } from "../../../shared/protocol/subscription.js";
import { Feed, type FeedSettings } from "./feed.js";

const idOf = (kind: KindRef, namespace: string): string => `${kindId(kind)} ${namespace}`;

interface FeedSpec {
  kind: KindRef;
  namespace: string;
}

/** EVENTS holds one version of a kind: the first that is asked for. A feed of all namespaces serves each of them. */
function feedsFor(specs: FeedSpec[]): Map<string, FeedSpec> {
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
        this.#feeds.set(id, new Feed(kind, namespace, this.settings));
    }
    return this.#feeds.size > before;
  }

  checkForOtherWriters(): void {
    for (const feed of this.#feeds.values()) feed.checkForOtherWriters();
  }

  /** Tells each feed how far all the subscriptions of its kind have read. */
  async clearTombstones(subscriptions: MergedSubscription[]): Promise<void> {
    const waiting = [...this.#feeds.values()].flatMap((feed) => {
      const newest = feed.writer.newestUnconsumed;
      return newest === undefined ? [] : [{ feed, newest }];
    });
    const floors = new Map<string, number>();
    for (const { feed, newest } of waiting) {
      let floor = floors.get(kindId(feed.kind));
      if (floor === undefined) {
        const all = await Promise.all(
          subscriptions
            .filter(({ kinds }) => kinds.some((kind) => sameKind(kind, feed.kind)))
            .map(({ id }) => this.settings.bus.progressOf(eventConsumer(id, feed.kind))),
        );
        // A consumer that was deleted will be made again, and has then seen nothing.
        floor = Math.min(...all.map((progress) => progress?.floor ?? 0));
        floors.set(kindId(feed.kind), floor);
      }
      feed.clearTombstones(Math.min(newest, floor));
    }
  }
}
