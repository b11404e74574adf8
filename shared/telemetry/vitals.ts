// The `Observer` port, as state that probes and metrics read when they are asked. So a process that serves neither
// pays only for a few assignments.
import { ApiError, KindMissingError, messageOf, NotAuthorizedError } from "../api/errors.js";
import type { Measurement } from "../api/metrics.js";
import type { Clock } from "../ports/clock.js";
import type {
  AccountObserver,
  Contact,
  Fault,
  Observer,
  ServedFunction,
  WatchObserver,
} from "../ports/observer.js";
import type { Memo } from "../protocol/memo.js";

/** A heartbeat or a pull is answered every second or two. */
const NATS_PATIENCE_MS = 5000;

export class LastFault implements Fault {
  message: string | undefined;

  raise(error: unknown): void {
    this.message = messageOf(error);
  }

  clear(): void {
    this.message = undefined;
  }
}

/** When a server, a consumer or a watch last answered. */
export class LastContact extends LastFault implements Contact {
  /** The last answer or, before the first, the start. */
  #at: number;
  /** Since when it has always answered in time. Undefined before the first answer. */
  #steadySince: number | undefined;

  constructor(
    private readonly clock: Clock,
    readonly patienceMs = NATS_PATIENCE_MS,
  ) {
    super();
    this.#at = clock.elapsed();
  }

  answered(): void {
    const now = this.clock.elapsed();
    if (this.#steadySince === undefined || this.isOverdue) this.#steadySince = now;
    this.#at = now;
  }

  get hasAnswered(): boolean {
    return this.#steadySince !== undefined;
  }

  get silentMs(): number {
    return this.clock.elapsed() - this.#at;
  }

  /** For how long it has been up. */
  get steadyMs(): number {
    return this.isUp ? this.clock.elapsed() - this.#steadySince! : 0;
  }

  get isOverdue(): boolean {
    return this.silentMs > this.patienceMs;
  }

  get isUp(): boolean {
    return this.hasAnswered && !this.isOverdue;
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

class WatchVitals extends LastContact implements WatchObserver {
  #state: WatchState = "listing";

  constructor(
    private readonly vitals: Vitals,
    readonly kind: string,
    readonly namespace: string,
    patienceMs: number,
  ) {
    super(vitals.clock, patienceMs);
  }

  heard(state: "listing" | "watching"): void {
    this.#state = state;
    this.clear();
    this.answered();
  }

  listed(): void {
    this.vitals.meter?.listed(this.kind);
  }

  failed(error: unknown): void {
    this.vitals.meter?.watchFailed(this.kind);
    this.raise(error);
    if (error instanceof NotAuthorizedError) this.#state = "forbidden";
    else if (error instanceof KindMissingError) this.#state = "kind-missing";
    else this.#state = "failing";
    if (error instanceof ApiError || error instanceof KindMissingError) this.answered();
  }

  /** This ends a failure but not a stall, since a proxy can accept a watch too. */
  opened(): void {
    if (this.state !== "stalled") this.heard("watching");
  }

  get state(): WatchState {
    const refused = this.#state === "forbidden" || this.#state === "kind-missing";
    return !refused && this.isOverdue ? "stalled" : this.#state;
  }
}

export interface AccountVitals extends AccountObserver {
  team: string;
  forwarder?: string;
  nats: LastContact;
  leadership: LastFault;
}

export interface FunctionVitals extends ServedFunction {
  account: AccountVitals;
  consumers: Map<string, LastContact>;
}

/** Counts what cannot be read from state later. */
export interface Meter {
  running(fn: ServedFunction, queuedAt: number): (last?: Memo["last"]) => void;
  /** Registers a function's own metrics, and returns what updates them. */
  declare(fn: ServedFunction): (measurement: Measurement) => void;
  backedOff(fn: ServedFunction): void;
  waitingForTurn(fn: ServedFunction): () => void;
  listed(kind: string): void;
  watchFailed(kind: string): void;
}

export class Vitals implements Observer {
  started = false;
  readonly accounts = new Set<AccountVitals>();
  readonly functions = new Set<FunctionVitals>();
  readonly watches = new Set<WatchVitals>();
  /** Set only if a function has admission hooks. */
  admission: { fault: LastFault; isUp(): boolean } | undefined;
  /** Set only if metrics are served. */
  meter: Meter | undefined;

  constructor(readonly clock: Clock) {}

  start(): void {
    this.started = true;
  }

  account(of: { team: string; forwarder?: string }, signal: AbortSignal): AccountVitals {
    const account: AccountVitals = {
      ...of,
      nats: new LastContact(this.clock),
      leadership: new LastFault(),
      leading: undefined,
      serving: (fn, serving) => {
        const { consumers } = show(
          this.functions,
          { ...fn, account, consumers: new Map<string, LastContact>() },
          serving,
        );
        return {
          consumer: (name) => consumers.set(name, new LastContact(this.clock)).get(name)!,
          measure: this.meter?.declare(fn),
          backedOff: () => this.meter?.backedOff(fn),
          waitingForTurn: () => this.meter?.waitingForTurn(fn) ?? (() => {}),
          running: (queuedAt) => this.meter?.running(fn, queuedAt) ?? (() => {}),
        };
      },
    };
    return show(this.accounts, account, signal);
  }

  watch({ kind, namespace, patienceMs }: Parameters<Observer["watch"]>[0], signal: AbortSignal): WatchVitals {
    return show(this.watches, new WatchVitals(this, kind, namespace, patienceMs), signal);
  }
}

/** Keeps `part` in `parts` until `signal` aborts. */
function show<T>(parts: Set<T>, part: T, signal: AbortSignal): T {
  if (!signal.aborted) parts.add(part);
  signal.addEventListener("abort", () => parts.delete(part));
  return part;
}
