// Keeps one team's EVENTS equal to the cluster, for one kind in one namespace or in all.
import type { KindRef } from "../../../shared/api/objects.js";
import type { Bus } from "../../../shared/adapters/nats/jetstream.js";
import { relationsOf } from "../../../shared/protocol/envelope.js";
import type { Change } from "../watch/change.js";
import type { Pass, Refusal, Sink } from "../watch/sink.js";
import type { Attachment, Watches } from "../watch/watches.js";
import type { Outbox } from "./outbox.js";
import { Published, type Update } from "./event-writer.js";

export interface FeedSettings {
  bus: Bus;
  outbox: Outbox;
  watches: Watches;
  assertLeader: () => void;
  /** Called when the feed's state has changed. */
  notify: () => void;
  /** Called when a list has been published. */
  listed: () => void;
}

/** The one thing still to do for a subject. A newer job replaces it. */
type Job = Update | { buryAt: string } | { clear: true };

const JOB_OVERHEAD = 200;
const MAX_SKIPPED = 8;
const weightOf = (job: Job | undefined): number =>
  job ? JOB_OVERHEAD + ("change" in job ? job.change.json.length : 0) : 0;

/** A request to publish a namespace's objects again, changed or not. */
export interface Replay {
  namespace: string;
  done: boolean;
}

export class Feed implements Sink {
  readonly outbox: Outbox;
  readonly published: Published;
  readonly #jobs = new Map<string, Job>();
  readonly #sending = new Map<string, Promise<void>>();
  readonly #replays = new Set<Replay>();
  readonly #stop = new AbortController();
  #attachment: Attachment | undefined;
  #wasRefused = false;
  /** The list under way: the subjects that it or the watch has spoken for, and the namespaces that it replays. */
  #pass: { seen: Set<string>; again: Set<string> } | undefined;

  constructor(
    readonly kind: KindRef,
    readonly namespace: string,
    private readonly settings: FeedSettings,
  ) {
    const { signal } = this.#stop;
    this.outbox = settings.outbox;
    this.published = new Published(settings.bus, () => {
      signal.throwIfAborted();
      settings.assertLeader();
    });
    // EVENTS is read before the list is made, so all that it holds is older than the list.
    void this.#send(async () => {
      await this.published.load(kind, namespace, signal);
      signal.throwIfAborted();
      this.#attachment = settings.watches.attach(kind, this, signal);
      if (this.refusal) this.refusalChanged();
    });
  }

  get refusal(): Refusal | undefined {
    return this.#attachment?.watcher.refusal;
  }

  /** A refusal has the feed's objects purged, so `published` is wrong from then on, and the feed stays silent. */
  refusalChanged(): void {
    this.#wasRefused = true;
    this.#dropJobs();
    this.settings.notify();
  }

  /** The refusal is over, and a new feed must take this one's place. */
  get isSpent(): boolean {
    return this.#wasRefused && !this.refusal;
  }

  /** How many objects EVENTS should hold for it. */
  get size(): number {
    return this.#wasRefused ? 0 : this.published.size;
  }

  replay(namespace: string): Replay {
    const replay = { namespace, done: false };
    this.#replays.add(replay);
    this.#attachment?.watcher.requestList(this);
    return replay;
  }

  isReplaying(replay: Replay): boolean {
    return this.#replays.has(replay);
  }

  watched(change: Change): void {
    this.#pass?.seen.add(change.subject);
    this.#update(change);
  }

  beginList(): Pass {
    const replays = [...this.#replays];
    const pass = { seen: new Set<string>(), again: new Set(replays.map(({ namespace }) => namespace)) };
    this.#pass = pass;
    return {
      offer: (change) => {
        // Once the watch has spoken for an object it has the last word, whether it is ahead of the list or behind.
        if (this.#pass !== pass || pass.seen.has(change.subject)) return;
        pass.seen.add(change.subject);
        this.#update(change);
      },
      cancel: () => {
        if (this.#pass === pass) this.#pass = undefined;
      },
      complete: (version) => {
        if (this.#pass !== pass) return;
        this.#pass = undefined;
        this.#buryAllBut(pass.seen, version);
        void Promise.all(this.#sending.values()).then(() => {
          if (this.#isSilent) return;
          for (const replay of replays) {
            replay.done = true;
            this.#replays.delete(replay);
          }
          this.settings.listed();
          this.settings.notify();
        });
      },
    };
  }

  #buryAllBut(seen: Set<string>, version: string): void {
    for (const subject of new Set([...this.published.liveSubjects(), ...this.#sending.keys()])) {
      if (seen.has(subject)) continue;
      const queued = this.#jobs.get(subject);
      if (queued && "change" in queued) queued.change = { ...queued.change, deleted: true };
      else this.#enqueue(subject, { buryAt: version });
    }
  }

  #update(change: Change): void {
    const { subject } = change;
    const replayed = this.#pass?.again;
    const update: Update = {
      change,
      skipped: [],
      again:
        replayed !== undefined && (replayed.has("*") || replayed.has(change.object.metadata.namespace ?? "")),
    };
    const queued = this.#jobs.get(subject);
    if (queued && "change" in queued) {
      update.again ||= queued.again;
      update.skipped =
        queued.change.relations === change.relations
          ? queued.skipped
          : [...queued.skipped, relationsOf(queued.change.object)].slice(-MAX_SKIPPED);
    }
    if (update.again || this.#sending.has(subject) || !this.published.has(change))
      this.#enqueue(subject, update);
  }

  /** Deletes the tombstones that every consumer has passed. */
  settle(seq: number): void {
    for (const subject of this.published.settle(seq))
      if (!this.#sending.has(subject)) this.#enqueue(subject, { clear: true });
  }

  get #isSilent(): boolean {
    return this.#wasRefused || this.#stop.signal.aborted;
  }

  #enqueue(subject: string, job: Job): void {
    if (this.#isSilent) return;
    this.outbox.weigh(weightOf(job) - weightOf(this.#jobs.get(subject)));
    this.#jobs.set(subject, job);
    if (!this.#sending.has(subject))
      this.#sending.set(
        subject,
        this.#send(() => this.#work(subject)),
      );
  }

  /** A subject's jobs run one at a time, since each expects the sequence of the last. */
  async #work(subject: string): Promise<void> {
    try {
      for (let job; (job = this.#jobs.get(subject));) {
        this.#jobs.delete(subject);
        this.outbox.weigh(-weightOf(job));
        if ("change" in job) await this.published.write(job);
        else if ("buryAt" in job) await this.published.bury(subject, job.buryAt);
        else await this.published.clearTombstone(subject);
      }
    } finally {
      this.#sending.delete(subject);
    }
  }

  #send(task: () => Promise<void>): Promise<void> {
    return this.outbox.send(() =>
      task().catch((error: unknown) => {
        if (!this.#stop.signal.aborted) throw error;
      }),
    );
  }

  /** Resolves once nothing more will be published. */
  async close(): Promise<void> {
    this.#stop.abort();
    this.#dropJobs();
    await this.silenced();
  }

  /** If the feed is closed or was refused, waits for the writes that were under way. */
  async silenced(): Promise<void> {
    if (this.#isSilent) await Promise.all(this.#sending.values());
  }

  #dropJobs(): void {
    for (const job of this.#jobs.values()) this.outbox.weigh(-weightOf(job));
    this.#jobs.clear();
  }
}
