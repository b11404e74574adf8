// One supervised watch of one kind, shared by every sink that needs it. It lists first, and again whenever
// it cannot resume.
import type { Logger } from "pino";
import {
  ApiError,
  hasCode,
  KindMissingError,
  messageOf,
  NotAuthorizedError,
} from "../../../shared/api/errors.js";
import { isOlder, isSecret, kindId, type KindRef } from "../../../shared/api/objects.js";
import { supervise } from "../../../shared/loops/supervise.js";
import type { Clock } from "../../../shared/ports/clock.js";
import type { KubeApi, KubeWatch } from "../../../shared/ports/kube.js";
import type { Observer, WatchObserver } from "../../../shared/ports/observer.js";
import { Rate } from "../../../shared/util/rate.js";
import { changeOf } from "./change.js";
import { Freshness } from "./freshness.js";
import { Lister, slowList } from "./lister.js";
import { type Refusal, type Sink, Sinks, waitForRoom } from "./sink.js";

/** An API server that is starting refuses what it will soon allow. */
const REFUSAL_GRACE_MS = 5000;
/** A watch that ends sooner than this has failed, however cleanly it closed. */
const HEALTHY_AFTER_MS = 1000;
/** Above this rate events are taken in batches, which costs each process on their way far less for each. */
const BUSY = { perSecond: 100, gatherMs: 80, fullBatch: 200 };
/** When a CRD changes, its watches go on pruning by the old schema for a second, and are then closed. With a margin. */
const STALE_SCHEMA_MS = 6000;
/** How long after its time-out a watch that has not ended counts as stalled. */
const STALLED_AFTER_MS = 2000;
/** An API server that was not heard from for this long may have been restored from an older etcd meanwhile. */
const MAX_GAP_MS = 1000;
const RELIST_EVERY_MS = 3_600_000;

export interface WatchSettings {
  kube: KubeApi & KubeWatch;
  clock: Clock;
  observer: Observer;
  /** The longest that a watch request lasts, and so that a silent one can go unnoticed. */
  timeoutSeconds: number;
  /** The longest wait between attempts. */
  maxDelayMs?: number | undefined;
  log: Logger;
}

export class Watcher {
  readonly #sinks = new Sinks();
  readonly #stop = new AbortController();
  readonly #log: Logger;
  readonly #lister: Lister;
  readonly #observer: WatchObserver;
  readonly #freshness: Freshness;
  #cursor: string | undefined;
  /** The events after this version may have been pruned by an old schema. */
  #schemaUncheckedSince: string | undefined;
  #listedAt = -Infinity;
  /** When the connection last broke, unless a watch has opened since. */
  #brokeAt = Infinity;
  #refusedSince: number | undefined;
  /** Set while the API server will not serve this watch. */
  refusal: Refusal | undefined;

  constructor(
    readonly kind: KindRef,
    /** "" for the whole cluster. */
    readonly namespace: string,
    private readonly settings: WatchSettings,
    /** Called before the sinks are told that the watch is forbidden. It may take some of them away. */
    private readonly forbidden: (watcher: Watcher) => void,
    /** How long the next watch request is to last. */
    private readonly nextSeconds: () => number,
  ) {
    this.#freshness = new Freshness(settings.clock, nextSeconds() * 1000, slowList(kind));
    this.#log = settings.log.child({ kind: kindId(kind), namespace: namespace || undefined });
    const patienceMs = settings.timeoutSeconds * 1000 + STALLED_AFTER_MS;
    this.#observer = settings.observer.watch(
      { kind: kindId(kind), namespace, patienceMs },
      this.#stop.signal,
    );
    this.#lister = new Lister({
      kube: settings.kube,
      kind,
      namespace,
      sinks: this.#sinks,
      clock: settings.clock,
      observer: this.#observer,
      onThrottled: this.#freshness.failed,
      isWatching: () => this.#cursor !== undefined,
      log: this.#log,
      signal: this.#stop.signal,
    });
    void supervise(
      { clock: settings.clock, log: this.#log, signal: this.#stop.signal, maxDelayMs: settings.maxDelayMs },
      async (healthy) => {
        try {
          await this.#listAndWatch(healthy);
        } catch (error) {
          if (!this.#stop.signal.aborted) this.#observer.failed(error);
          if (hasCode(error, 410)) return this.#forgetCursor("the watch has fallen too far behind");
          if (!(error instanceof ApiError)) this.#brokeAt = settings.clock.elapsed();
          this.#noteFailure(error);
          throw error;
        }
      },
    );
  }

  get sinks(): Sink[] {
    return this.#sinks.all;
  }

  /** Why `sink` has been missing changes for more than a moment, if it has. */
  troubleOf(sink: Sink): string | undefined {
    return this.#freshness.trouble ?? this.#lister.troubleOf(sink);
  }

  get isUnused(): boolean {
    return this.#sinks.isEmpty;
  }

  attach(sink: Sink): void {
    this.#sinks.add(sink);
    this.requestList(sink);
  }

  detach(sink: Sink): void {
    this.#lister.withdraw(sink);
    this.#sinks.delete(sink);
  }

  stop(): void {
    this.#stop.abort();
  }

  /** Lists for `sink` beside the running watch, which goes on for the others. */
  requestList(sink: Sink): void {
    this.#lister.request(sink);
  }

  async #listAndWatch(healthy: () => void): Promise<void> {
    const { kube, clock } = this.settings;
    const { signal } = this.#stop;
    const freshness = this.#freshness;
    freshness.waitingFor = slowList(this.kind);
    if (clock.elapsed() - this.#brokeAt > MAX_GAP_MS) this.#cursor = undefined;
    if (this.#cursor !== undefined) {
      await this.#checkCursor(this.#cursor).catch((error: unknown) => {
        // An API server that was away may be back with another history, already longer than the one that was seen.
        if (!(error instanceof ApiError)) this.#cursor = undefined;
        throw error;
      });
    }
    if (this.#cursor === undefined) {
      this.#cursor = await this.#lister.listForAll();
      this.#listedAt = clock.elapsed();
      this.#schemaUncheckedSince = undefined;
      freshness.heard();
      this.#lister.listForWaiting();
    }

    const timeoutSeconds = this.nextSeconds();
    freshness.silenceMs = timeoutSeconds * 1000;
    freshness.waitingFor = `the watch of ${kindId(this.kind)} has stalled: the API server sends nothing`;
    let cancelHealthy: (() => void) | undefined;
    const onOpen = (): void => {
      cancelHealthy = clock.after(HEALTHY_AFTER_MS / 2, healthy);
      this.#observer.opened();
      this.#brokeAt = Infinity;
      this.#refusedSince = undefined;
      this.#setRefusal(undefined);
    };
    const options = {
      namespace: this.namespace,
      metadataOnly: isSecret(this.kind),
      timeoutSeconds,
      signal,
      onOpen,
      onThrottled: freshness.failed,
    };
    const askedAt = clock.elapsed();
    const due = askedAt + timeoutSeconds * 1000 - HEALTHY_AFTER_MS;
    const rate = new Rate();
    let changedAt = -Infinity;
    let beforeLastSeconds = this.#cursor;
    try {
      for await (const events of kube.watch(this.kind, { ...options, resourceVersion: this.#cursor })) {
        this.#observer.heard("watching");
        freshness.heard();
        let behind = false;
        for (const event of events) {
          this.#cursor =
            event.type === "BOOKMARK" ? event.resourceVersion : event.object.metadata.resourceVersion;
          if (event.type === "BOOKMARK") continue;
          changedAt = clock.elapsed();
          const sinks = this.#sinks.of(event.object.metadata.namespace);
          const change = sinks.length > 0 && changeOf(event.object, "watch", event.type === "DELETED");
          if (change) for (const sink of sinks) sink.watched(change);
          behind ||= sinks.some(({ backpressure }) => backpressure?.isFull);
        }
        if (clock.elapsed() < due - STALE_SCHEMA_MS) beforeLastSeconds = this.#cursor;
        if (behind) await waitForRoom(() => this.sinks, clock, signal);
        else if (rate.add(events.length, clock.elapsed()) > BUSY.perSecond && events.length < BUSY.fullBatch)
          await clock.sleep(BUSY.gatherMs, signal);
      }
    } finally {
      cancelHealthy?.();
    }
    this.#observer.heard("watching");
    if (clock.elapsed() - askedAt >= HEALTHY_AFTER_MS / 2) {
      freshness.heard();
      // The check of the cursor comes next, and should be answered at once.
      freshness.silenceMs = 0;
    }
    const endedEarly = clock.elapsed() < due;
    if (clock.elapsed() - changedAt < STALE_SCHEMA_MS && (await kube.resource(this.kind, signal)).custom) {
      if (endedEarly) return this.#forgetCursor("the CRD may have changed");
      this.#schemaUncheckedSince ??= beforeLastSeconds;
    }
    void this.#checkSchema();
  }

  /**
   * A watch that ends on time does not tell whether its CRD has just changed. The API server does: it starts a new
   * watch cache then, which knows no earlier version. The next watch does not wait for the answer.
   */
  async #checkSchema(): Promise<void> {
    const resourceVersion = this.#schemaUncheckedSince;
    if (resourceVersion === undefined) return;
    this.#schemaUncheckedSince = undefined;
    const options = { namespace: this.namespace, resourceVersion, signal: this.#stop.signal };
    try {
      await this.settings.kube.checkVersion(this.kind, options);
    } catch (error) {
      if (!hasCode(error, 410)) return void (this.#schemaUncheckedSince = resourceVersion);
      this.#log.info("the CRD may have changed; listing again");
      for (const sink of this.sinks) this.requestList(sink);
    }
  }

  /** After etcd is restored the cursor can lie in the future, where a watch is accepted and stays silent. */
  async #checkCursor(cursor: string): Promise<void> {
    if (this.settings.clock.elapsed() - this.#listedAt > RELIST_EVERY_MS)
      return this.#forgetCursor("it is time for the hourly list");
    const options = {
      namespace: this.namespace,
      metadataOnly: true,
      limit: 1,
      signal: this.#stop.signal,
      onThrottled: this.#freshness.failed,
    };
    for await (const { resourceVersion } of this.settings.kube.pages(this.kind, options)) {
      if (isOlder(resourceVersion, cursor)) this.#forgetCursor("the cluster's history has gone back");
      return;
    }
  }

  #forgetCursor(why: string): void {
    this.#log.info(`${why}; listing again`);
    this.#cursor = undefined;
  }

  #noteFailure(error: unknown): void {
    this.#freshness.failed(error);
    const state =
      error instanceof NotAuthorizedError
        ? "forbidden"
        : error instanceof KindMissingError
          ? "kind-missing"
          : undefined;
    if (!state) return;
    this.#cursor = undefined;
    this.#refusedSince ??= this.#listedAt === -Infinity ? -Infinity : this.settings.clock.elapsed();
    if (this.settings.clock.elapsed() - this.#refusedSince >= REFUSAL_GRACE_MS)
      this.#setRefusal({ state, reason: messageOf(error) });
  }

  #setRefusal(refusal: Refusal | undefined): void {
    if (refusal?.reason === this.refusal?.reason) return;
    this.refusal = refusal;
    if (refusal?.state === "forbidden") this.forbidden(this);
    for (const sink of this.sinks) sink.refusalChanged();
  }
}
