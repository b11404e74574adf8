// The lists that bring a watcher's sinks up to date: one before the watch starts, and others for sinks that join it.
import { isSecret, kindId, type KindRef } from "../../../shared/api/objects.js";
import { FailureLog, type LoopContext } from "../../../shared/loops/supervise.js";
import type { KubeWatch } from "../../../shared/ports/kube.js";
import type { WatchObserver } from "../../../shared/ports/observer.js";
import { changeOf } from "./change.js";
import { Freshness } from "./freshness.js";
import { type Sink, type Sinks, waitForRoom } from "./sink.js";

/** Sinks that ask for a list within this time share one. */
const GATHER_MS = 10;
/** From this many namespaces on, one list of the whole cluster is cheaper than one of each. */
const LIST_ALL_FROM = 10;
const RETRY_MS = 2000;
/** How long a list may take, beside the usual grace, before it counts as trouble. */
const LIST_MS = 4000;

export const slowList = (kind: KindRef): string =>
  `a list of ${kindId(kind)} is taking long: the API server is slow to answer, or there is much to publish`;

/** What a lister shares with its watcher. */
interface Watch extends LoopContext {
  kube: KubeWatch;
  kind: KindRef;
  /** "" for the whole cluster. */
  namespace: string;
  sinks: Sinks;
  observer: WatchObserver;
  /** Is told when a list for all sinks is throttled. */
  onThrottled: (refusal: Error) => void;
  /** False while the watch has no place to go on from, and so a list for all sinks is to come. */
  isWatching: () => boolean;
}

export class Lister {
  readonly #waiting = new Set<Sink>();
  /** The sinks that have asked for a list, and have not had a complete one since. */
  readonly #unlisted = new Map<Sink, Freshness>();
  readonly #failureLog: FailureLog;
  #gathering = false;

  constructor(private readonly watch: Watch) {
    this.#failureLog = new FailureLog(watch);
  }

  /** Resolves to the resourceVersion to watch from. */
  async listForAll(): Promise<string> {
    await this.watch.clock.sleep(GATHER_MS);
    this.#waiting.clear();
    return this.#list(this.watch.namespace, this.watch.sinks.all, this.watch.onThrottled);
  }

  troubleOf(sink: Sink): string | undefined {
    return this.#unlisted.get(sink)?.trouble;
  }

  request(sink: Sink): void {
    const { clock, kind } = this.watch;
    if (!this.#unlisted.has(sink)) this.#unlisted.set(sink, new Freshness(clock, LIST_MS, slowList(kind)));
    this.#waiting.add(sink);
    if (this.#gathering || !this.watch.isWatching()) return;
    this.#gathering = true;
    void this.watch.clock.sleep(GATHER_MS).then(() => {
      this.#gathering = false;
      if (this.watch.isWatching()) this.listForWaiting();
    });
  }

  withdraw(sink: Sink): void {
    this.#waiting.delete(sink);
    this.#unlisted.delete(sink);
  }

  /** Starts the lists that have been requested. One that fails is requested again. */
  listForWaiting(): void {
    const { sinks, signal } = this.watch;
    const waiting = [...this.#waiting];
    this.#waiting.clear();
    const namespaces = new Set(waiting.map(({ namespace }) => namespace));
    const groups =
      namespaces.has("*") || namespaces.size >= LIST_ALL_FROM ? [this.watch.namespace] : [...namespaces];
    for (const namespace of groups) {
      const group = waiting.filter((sink) => namespace === "" || sink.namespace === namespace);
      const failed = (error: unknown): void =>
        group.forEach((sink) => this.#unlisted.get(sink)?.failed(error));
      this.#list(namespace, group, failed).catch(async (error: unknown) => {
        if (signal.aborted) return;
        failed(error);
        this.#failureLog.raise(error);
        await this.watch.clock.sleep(RETRY_MS, signal);
        for (const sink of group) if (sinks.has(sink)) this.request(sink);
      });
    }
  }

  /** A complete list, or a throw. Resolves to the list's own resourceVersion. */
  async #list(namespace: string, group: Sink[], onThrottled: Watch["onThrottled"]): Promise<string> {
    const { kube, kind, sinks, observer, isWatching, signal } = this.watch;
    const passes = new Map(group.map((sink) => [sink, sink.beginList()]));
    let version = "";
    try {
      for await (const page of kube.pages(kind, {
        namespace,
        metadataOnly: isSecret(kind),
        signal,
        onThrottled,
      })) {
        version = page.resourceVersion;
        if (!isWatching()) observer.heard("listing");
        for (const object of page.items) {
          const takers = sinks.of(object.metadata.namespace).flatMap((sink) => passes.get(sink) ?? []);
          const change = takers.length > 0 && changeOf(object, "list");
          if (change) for (const pass of takers) pass.offer(change);
        }
        await waitForRoom(() => group, this.watch.clock, signal);
      }
    } catch (error) {
      for (const pass of passes.values()) pass.cancel();
      throw error;
    }
    // A sink that has left meanwhile was not offered every object.
    for (const [sink, pass] of passes) {
      this.#unlisted.delete(sink);
      if (sinks.has(sink)) pass.complete(version);
      else pass.cancel();
    }
    this.#failureLog.clear();
    observer.listed();
    return version;
  }
}
