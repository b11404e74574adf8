// Keeps a team's stream EVENTS equal to the cluster. It watches and publishes, and decides nothing: the authorizer
// tells it which feeds to run. A feed is one kind, in one namespace or in all. A change takes three steps:
//
//   1. watch/watcher.ts          lists and watches a kind, once for all teams, like client-go's reflector
//   2. publish/feed.ts           queues the changes that one team is granted, and wants (publish/narrow.ts)
//   3. publish/event-writer.ts   writes them to EVENTS, by compare-and-set
import type { Logger } from "pino";
import { messageOf } from "../../shared/api/errors.js";
import { FailureLog } from "../../shared/loops/supervise.js";
import type { Wakeup } from "../../shared/loops/wakeup.js";
import type { StreamsState } from "../../shared/ports/bus.js";
import type { HistoryBounds } from "../../shared/ports/history.js";
import { EMPTY } from "../../shared/protocol/messages.js";
import { subjects } from "../../shared/protocol/subjects.js";
import type { MergedSubscription } from "../../shared/protocol/subscription.js";
import type { StreamKeeper } from "../../shared/records/connection.js";
import { writePublished } from "../../shared/records/published.js";
import type { FeedSettings } from "./publish/feed.js";
import { Feeds } from "./publish/feeds.js";
import { Backpressure } from "./publish/backpressure.js";

const CLEAR_EVERY_MS = 3000;
const HISTORY_RETRY_MS = 15_000;
/**
 * A publish of the previous leader can be held up in the network, and land on a subject that this leader had no need to
 * write. These are the times after a takeover to look for one. The last outlasts NATS's patience with a silent client.
 */
const LATE_WRITE_CHECKS_MS = [15_000, 60_000, 600_000];

interface PublisherSettings extends Pick<
  FeedSettings,
  "bus" | "room" | "watches" | "tracer" | "assertLeader" | "changed"
> {
  forwarderId: string;
  history: HistoryBounds;
  log: Logger;
  /** Is told of a publish that failed. This publisher must then be replaced by a new one, which lists. */
  fail: (error: unknown) => void;
}

/** Publishes to one team, for as long as this process leads. */
export class Publisher {
  readonly feeds: Feeds;
  readonly #historyFailures: FailureLog;
  /** The subscriptions that are known to miss tombstones. */
  readonly #leftBehind = new Set<string>();
  #identity: string | undefined;
  #hasListed = false;
  #published: string | undefined;
  #boundedAt = 0;
  #clearedAt: number;
  #lateWriteChecks: number[];

  constructor(private readonly settings: PublisherSettings) {
    const { clock } = settings.bus;
    this.feeds = new Feeds({
      ...settings,
      backpressure: new Backpressure(settings.fail),
      listed: () => (this.#hasListed = true),
    });
    this.#historyFailures = new FailureLog({ clock, log: settings.log });
    this.#clearedAt = clock.elapsed();
    this.#lateWriteChecks = LATE_WRITE_CHECKS_MS.map((after) => clock.elapsed() + after);
  }

  /** Call it before any feed opens. */
  async start(): Promise<void> {
    await this.settings.room.measure();
    await this.#notePublished();
    await this.#boundHistory();
    if (await this.settings.bus.rewindIfAhead())
      this.settings.log.warn("NATS has lost its newest messages, so every event is delivered again");
  }

  /**
   * Waits for the next check of the streams, which `hurry` brings forward. Throws if NATS has lost what was published.
   * Also tells the workers of new lists, which they audit.
   */
  async checkStore(
    streams: StreamKeeper,
    hurry: Wakeup,
    signal: AbortSignal,
  ): Promise<StreamsState | undefined> {
    const { bus, history } = this.settings;
    const expected = this.feeds.size;
    const state = await streams.next(hurry, signal);
    if (!state) return undefined;
    if (
      state.identity !== (this.#identity ??= state.identity) ||
      state.events < Math.min(expected, this.feeds.size)
    )
      throw new Error("NATS has lost what was published");
    if (history.ageMs > 0 && !bus.history?.exists && bus.clock.elapsed() - this.#boundedAt > HISTORY_RETRY_MS)
      await this.#boundHistory();
    if (bus.clock.elapsed() > (this.#lateWriteChecks[0] ?? Infinity)) {
      this.#lateWriteChecks.shift();
      this.feeds.checkForOtherWriters();
    }
    if (this.#hasListed) {
      this.#hasListed = false;
      await bus.publish(subjects.listed, EMPTY);
    }
    return state;
  }

  /** Workers are told that a kind is no longer whole before any of it is left out. Resolves to whether any feed lists. */
  async filterBy(filterFor: Feeds["filterFor"]): Promise<boolean> {
    this.feeds.filterFor = filterFor;
    await this.#notePublished();
    return this.feeds.applyFilters();
  }

  /** Every few seconds, deletes the tombstones that all of `subscriptions` have consumed. */
  async clearTombstones(subscriptions: MergedSubscription[]): Promise<void> {
    const { clock } = this.settings.bus;
    if (clock.elapsed() - this.#clearedAt <= CLEAR_EVERY_MS) return;
    for (const subscription of await this.feeds.clearTombstones(subscriptions)) {
      if (this.#leftBehind.has(subscription)) continue;
      this.#leftBehind.add(subscription);
      this.settings.log.warn(
        { subscription },
        "too many deletions wait for this function: the oldest are dropped, and it will run every key",
      );
    }
    this.#clearedAt = clock.elapsed();
  }

  async #notePublished(): Promise<void> {
    const { bus, forwarderId, assertLeader } = this.settings;
    const kinds = this.feeds.listedKinds;
    if (kinds.join() === this.#published) return;
    assertLeader();
    await writePublished(bus, forwarderId, kinds);
    this.#published = kinds.join();
  }

  /** Events are forwarded with or without a history. */
  async #boundHistory(): Promise<void> {
    const { bus, history } = this.settings;
    await bus.history?.bound(history).catch((error) => {
      if (bus.connected)
        this.#historyFailures.raise(`cannot set up the history for sluice record: ${messageOf(error)}`);
    });
    this.#boundedAt = bus.clock.elapsed();
  }
}
