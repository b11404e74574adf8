// What the running parts of this process show of themselves. Probes and metrics read it when they are asked, so
// a process that serves neither pays only for a few assignments.
import { ApiError, KindMissingError, messageOf, NotAuthorizedError } from "../api/errors.js";
import type { Memo } from "../protocol/memo.js";
import type { Grant } from "../protocol/grants.js";

/** A heartbeat or a pull is answered every second or two. */
const NATS_PATIENCE_MS = 5000;

/** What last went wrong in a loop, until it works again. */
export class Fault {
  message: string | undefined;

  raise(error: unknown): void {
    this.message = messageOf(error);
  }

  clear(): void {
    this.message = undefined;
  }
}

/** Something that should be heard from regularly. Times are those of `performance.now`. */
export class Pulse extends Fault {
  /** The last beat or, before the first, the start. */
  at = performance.now();
  /** Since when it has not missed a beat. Undefined before the first. */
  steadySince: number | undefined;

  constructor(readonly patienceMs = NATS_PATIENCE_MS) {
    super();
  }

  readonly beat = (): void => {
    const now = performance.now();
    if (this.steadySince === undefined || now - this.at > this.patienceMs) this.steadySince = now;
    this.at = now;
  };

  get silentMs(): number {
    return performance.now() - this.at;
  }

  get isOverdue(): boolean {
    return this.silentMs > this.patienceMs;
  }

  get isUp(): boolean {
    return this.steadySince !== undefined && !this.isOverdue;
  }
}

export const WATCH_STATES = [
  "listing",
  "watching",
  "stalled",
  "failing",
  "forbidden",
  "kind-missing",
] as const;
type WatchState = (typeof WATCH_STATES)[number];

/** A watch. Its beats are pages, events, bookmarks, orderly ends and refusals. */
export class WatchPulse extends Pulse {
  #state: WatchState = "listing";

  constructor(
    readonly kind: string,
    readonly namespace: string,
    patienceMs: number,
  ) {
    super(patienceMs);
  }

  heard(state: "listing" | "watching"): void {
    this.#state = state;
    this.clear();
    this.beat();
  }

  failed(error: unknown): void {
    vitals.meter?.watchFailed(this.kind);
    this.raise(error);
    if (error instanceof NotAuthorizedError) this.#state = "forbidden";
    else if (error instanceof KindMissingError) this.#state = "kind-missing";
    else this.#state = "failing";
    if (error instanceof ApiError || error instanceof KindMissingError) this.beat();
  }

  /** The API server has accepted the watch, which ends a failure but not a stall: a proxy can accept it too. */
  opened(): void {
    if (this.state !== "stalled") this.heard("watching");
  }

  get state(): WatchState {
    const refused = this.#state === "forbidden" || this.#state === "kind-missing";
    return !refused && this.isOverdue ? "stalled" : this.#state;
  }
}

/** One NATS account. A worker has one, and so has a forwarder with no teams file; its `team` is "". */
export class Account {
  /** Beats when JetStream has answered. */
  readonly nats = new Pulse();
  /** Why a forwarder's last term ended. */
  readonly term = new Fault();
  /** Set while this forwarder leads: the grants that it has made. */
  leading: (() => { subscription: string; grants: Grant[] }[]) | undefined;

  constructor(
    readonly team = "",
    /** Names a forwarder's scope. */
    readonly forwarder?: string,
  ) {}
}

/** A function, as one worker serves it. */
export interface Served {
  name: string;
  concurrency: number;
  account: Account;
  consumers: Map<string, Pulse>;
  /** Undefined until a forwarder has answered. */
  grants(): Grant[] | undefined;
  /** Asks NATS how many messages no replica has acknowledged yet. */
  backlog(stream: "EVENTS" | "WORK"): Promise<number>;
}

/** Counts what cannot be read from state later. */
export interface Meter {
  /** `queuedAt` is by the clock of `server`. */
  dequeued(fn: string, queuedAt: number, server: { now(): Promise<number> }): void;
  /** Call the result when the run has ended: with nothing, if it was cut short. */
  running(fn: string): (last?: Memo["last"]) => void;
  listed(kind: string): void;
  watchFailed(kind: string): void;
}

export class Vitals {
  /** False until the accounts are known. */
  started = false;
  readonly accounts = new Set<Account>();
  readonly functions = new Set<Served>();
  readonly watches = new Set<WatchPulse>();
  /** Set only if a function has admission hooks. */
  admission: { fault: Fault; isUp(): boolean } | undefined;
  /** Set only if metrics are served. */
  meter: Meter | undefined;
}

export const vitals = new Vitals();

/** Keeps `part` in `parts` until `signal` aborts. */
export function show<T>(parts: Set<T>, part: T, signal: AbortSignal): T {
  if (!signal.aborted) parts.add(part);
  signal.addEventListener("abort", () => parts.delete(part));
  return part;
}

/** Returns what to call whenever the consumer has answered. */
export function consumerContact({ consumers }: Served, name: string): () => void {
  const pulse = new Pulse();
  consumers.set(name, pulse);
  return pulse.beat;
}
