// Keeps one team's EVENTS equal to the cluster, for one kind in one namespace or in all. Each subject has
// one job at most, which a newer change replaces, so a burst of changes costs one publish.
import { messageOf } from "../../../shared/api/errors.js";
import { kindId, type KindRef, refOf } from "../../../shared/api/objects.js";
import type { Bus } from "../../../shared/ports/bus.js";
import { objectAttributes, type Tracer } from "../../../shared/ports/tracer.js";
import type { Filter } from "../../../shared/protocol/filters.js";
import { relationsOf } from "../../../shared/protocol/envelope.js";
import { subjects } from "../../../shared/protocol/subjects.js";
import type { Change } from "../watch/change.js";
import type { ListPass, Refusal, Sink } from "../watch/sink.js";
import type { Attachment, Watches } from "../watch/watches.js";
import { EventWriter, type Update } from "./event-writer.js";
import type { Backpressure } from "./backpressure.js";
import { narrow } from "./narrow.js";
import type { Room } from "./room.js";

export interface FeedSettings {
  bus: Bus;
  backpressure: Backpressure;
  room: Room;
  watches: Watches;
  tracer: Tracer | undefined;
  /** Throws once this process may no longer publish. */
  assertLeader: () => void;
  /** Called when the feed's state has changed. */
  changed: () => void;
  /** Called when a list has been published. */
  listed: () => void;
}

/** What is still to do for a subject: publish a change, a tombstone for what a list lacked, or delete a tombstone. */
type Job = Update | { missingAt: string } | { clear: true };

const JOB_OVERHEAD = 200;
const MAX_SKIPPED = 8;
/** The other jobs hold no object, and there is at most one for each message of EVENTS. */
const weightOf = (job: Job | undefined): number =>
  job && "change" in job ? JOB_OVERHEAD + job.change.body.json.length : 0;

/** A request to publish a namespace's objects again, changed or not. */
export interface Republish {
  namespace: string;
  done: boolean;
}

export class Feed implements Sink {
  readonly backpressure: Backpressure;
  readonly writer: EventWriter;
  /** Whether a complete list has been published. */
  hasListed = false;
  /** Whether a complete list has been published since there was a filter. */
  #hasListedAll = false;
  readonly #jobs = new Map<string, Job>();
  readonly #sending = new Map<string, Promise<void>>();
  readonly #republishes = new Set<Republish>();
  readonly #stop = new AbortController();
  #attachment: Attachment | undefined;
  #wasRefused = false;
  /** The list under way: the subjects that it or the watch has spoken for, and the namespaces that it republishes. */
  #pass: { seen: Set<string>; again: Set<string> } | undefined;

  constructor(
    readonly kind: KindRef,
    readonly namespace: string,
    private filter: Filter | undefined,
    private readonly settings: FeedSettings,
  ) {
    const { signal } = this.#stop;
    this.backpressure = settings.backpressure;
    this.writer = new EventWriter(settings.bus, settings.room, () => {
      signal.throwIfAborted();
      settings.assertLeader();
    });
    // EVENTS is read before the list is made, so all that it holds is older than the list.
    void this.#send(async () => {
      await this.#load();
      signal.throwIfAborted();
      this.#attachment = settings.watches.attach(kind, this, signal);
      if (this.refusal) this.refusalChanged();
    });
  }

  #load(): Promise<boolean> {
    const filter = subjects.events(this.kind, this.namespace);
    return this.writer.load(filter, (subject) => this.#sending.has(subject), this.#stop.signal);
  }

  /** Lists again if someone else has written to the feed's subjects. */
  checkForOtherWriters(): void {
    if (!this.#attachment || this.#isSilent) return;
    void this.#send(async () => {
      if ((await this.#load()) && !this.#isSilent) this.#attachment?.watcher.requestList(this);
    });
  }

  get refusal(): Refusal | undefined {
    return this.#attachment?.watcher.refusal;
  }

  /** Why EVENTS is not being kept fresh, if it is not. Unlike a refusal, this takes nothing away. */
  get trouble(): string | undefined {
    const trouble = this.#attachment?.watcher.troubleOf(this);
    // A watch that waits for NATS hears nothing from the API server.
    return trouble && this.backpressure.isFull ? `NATS is behind with the changes, and ${trouble}` : trouble;
  }

  /** A refusal has the feed's objects purged, so what `writer` remembers is wrong. The feed never publishes again. */
  refusalChanged(): void {
    this.#wasRefused = true;
    this.#dropJobs();
    this.settings.changed();
  }

  /** The refusal is over, and a new feed must take this one's place. */
  get needsReplacing(): boolean {
    return this.#wasRefused && !this.refusal;
  }

  /** How many objects EVENTS should hold for it. */
  get size(): number {
    return this.#wasRefused ? 0 : this.writer.size;
  }

  /** Whether EVENTS holds every object whole, and would go on to under `next`. */
  holdsAllUnder(next: Filter | undefined): boolean {
    return this.#hasListedAll && !next;
  }

  /** A list then publishes what is wanted now, and takes back what is not. Returns whether it needs one. */
  setFilter(filter: Filter | undefined): boolean {
    if (filter?.id === this.filter?.id) return false;
    [this.filter, this.#hasListedAll, this.#pass] = [filter, false, undefined];
    if (!this.#isSilent) this.#attachment?.watcher.requestList(this);
    return true;
  }

  republish(namespace: string): Republish {
    const republish = { namespace, done: false };
    this.#republishes.add(republish);
    this.#attachment?.watcher.requestList(this);
    return republish;
  }

  isRepublishing(republish: Republish): boolean {
    return this.#republishes.has(republish);
  }

  watched(change: Change): void {
    this.#pass?.seen.add(change.subject);
    this.#update(change);
  }

  beginList(): ListPass {
    const { filter } = this;
    const republishes = [...this.#republishes];
    const pass = { seen: new Set<string>(), again: new Set(republishes.map(({ namespace }) => namespace)) };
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
        this.#tombstoneAllBut(pass.seen, version);
        void Promise.all(this.#sending.values()).then(() => {
          if (this.#isSilent) return;
          for (const republish of republishes) {
            republish.done = true;
            this.#republishes.delete(republish);
          }
          this.hasListed = true;
          this.#hasListedAll = !filter && !this.filter;
          this.settings.listed();
          this.settings.changed();
        });
      },
    };
  }

  #tombstoneAllBut(seen: Set<string>, version: string): void {
    for (const subject of new Set([...this.writer.liveSubjects(), ...this.#sending.keys()])) {
      if (seen.has(subject)) continue;
      const queued = this.#jobs.get(subject);
      if (queued && "change" in queued) queued.state = "deleted";
      else this.#enqueue(subject, { missingAt: version });
    }
  }

  #update(seen: Change): void {
    const { subject } = seen;
    const isBusy = this.#sending.has(subject);
    const narrowed = narrow(seen, this.filter, this.writer.stored(subject), isBusy);
    if (!narrowed) return;
    const { change, state } = narrowed;
    const republished = this.#pass?.again;
    const update: Update = {
      change,
      state,
      skipped: [],
      seenAt: this.settings.tracer && this.settings.bus.clock.elapsed(),
      again:
        republished !== undefined &&
        (republished.has("*") || republished.has(change.body.object.metadata.namespace ?? "")),
    };
    const queued = this.#jobs.get(subject);
    if (queued && "change" in queued) {
      update.again ||= queued.again;
      update.skipped =
        queued.change.body.relations === change.body.relations
          ? queued.skipped
          : [...queued.skipped, relationsOf(queued.change.body.object)].slice(-MAX_SKIPPED);
    }
    if (update.again || isBusy || !this.writer.has(update)) this.#enqueue(subject, update);
  }

  /** Deletes the tombstones that every consumer has passed. */
  clearTombstones(seq: number): void {
    for (const subject of this.writer.consumedUpTo(seq))
      if (!this.#sending.has(subject)) this.#enqueue(subject, { clear: true });
  }

  get #isSilent(): boolean {
    return this.#wasRefused || this.#stop.signal.aborted;
  }

  #enqueue(subject: string, job: Job): void {
    if (this.#isSilent) return;
    this.backpressure.weigh(weightOf(job) - weightOf(this.#jobs.get(subject)));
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
        try {
          if ("change" in job) await this.#publish(job);
          else if ("missingAt" in job) await this.writer.writeTombstone(subject, job.missingAt);
          else await this.writer.clearTombstone(subject);
        } finally {
          this.backpressure.weigh(-weightOf(job));
        }
      }
    } finally {
      this.#sending.delete(subject);
    }
  }

  /** A trace begins where a watch reports a change. */
  #publish(update: Update): Promise<void> {
    const { tracer, bus } = this.settings;
    const { via, deleted } = update.change;
    const { object } = update.change.body;
    if (!tracer || via === "list") return this.writer.write(update);
    const span = tracer.start(`watch ${kindId(this.kind)}`, {
      kind: "producer",
      causes: [],
      ageMs: bus.clock.elapsed() - update.seenAt!,
      attributes: {
        ...objectAttributes(refOf(object)),
        "sluice.object.version": object.metadata.resourceVersion,
        "sluice.object.deleted": deleted,
      },
    });
    return this.writer.write(update, span.context).then(
      () => span.end(),
      (error: unknown) => {
        span.end({ error: messageOf(error) });
        throw error;
      },
    );
  }

  #send(task: () => Promise<void>): Promise<void> {
    return this.backpressure.send(() =>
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
    for (const job of this.#jobs.values()) this.backpressure.weigh(-weightOf(job));
    this.#jobs.clear();
  }
}
