// A function's `runsPerSecond`, in one replica. Keys wait here with no slot and no lease, and make no request. One loop
// books turns for them all, and gives each turn to the namespace that has waited longest.
import pLimit from "p-limit";
import { FailureLog } from "../../loops/supervise.js";
import { Wakeup } from "../../loops/wakeup.js";
import { type Lane, LANES } from "../../protocol/consumers.js";
import { bookTurns, type Turn } from "../../records/rate.js";
import { backoff } from "../../util/backoff.js";
import { scoped } from "../../util/signals.js";
import type { WorkerContext } from "../context.js";
import type { KeyInbox } from "../inbox.js";
import type { Slots } from "../slots.js";

/** One booking covers about this long, so that a high limit is not held back by round trips to NATS. */
const BOOKING_MS = 100;
const REBOOK_MS = { first: 2, max: 1000 };

interface Waiter {
  inbox: KeyInbox;
  admit: (turn: Turn | undefined) => void;
}

/** One namespace's waiters, oldest first, and the lane that was served last. */
interface Line {
  waiters: Set<Waiter>;
  lane?: Lane;
}

/** Resolves once the function may be called. Rejects if the run must end first. */
export type AwaitTurn = (signal: AbortSignal) => Promise<void>;

/** Ends a run that has no turn before its function is called, so that its key waits with no lease. */
class TurnMissed extends Error {}

export class RateLimiter {
  /** By namespace, in the order in which they are served. */
  readonly #lines = new Map<string, Line>();
  readonly #oneBookingAtATime = pLimit(1);
  /** The keys whose last run ended with `TurnMissed`. */
  readonly #missed = new WeakSet<KeyInbox>();
  readonly #intervalMs: number;
  readonly #wakeup: Wakeup;
  readonly #failures: FailureLog;

  constructor(
    private readonly context: WorkerContext,
    runsPerSecond: number,
    private readonly slots: Slots,
  ) {
    this.#intervalMs = 1000 / runsPerSecond;
    this.#wakeup = new Wakeup(context.clock);
    this.#failures = new FailureLog(context);
  }

  /** Runs until the drain, which sends the waiters away. */
  async serve(): Promise<void> {
    const { clock, drain } = this.context;
    while (!drain.aborted) {
      // A replica with no free slot leaves the turns to the others.
      const ready = [...this.#lines].filter(([namespace]) => this.slots.hasRoomFor(namespace));
      const waiting = ready.reduce((sum, [, { waiters }]) => sum + waiters.size, 0);
      const count = Math.min(waiting, this.slots.free, Math.ceil(BOOKING_MS / this.#intervalMs));
      if (count === 0) await this.#wakeup.sleep(Infinity, drain);
      for (const turn of count > 0 ? await this.#book(count, drain) : []) {
        await this.#sleepUntil(turn, drain);
        this.#offer(turn);
      }
      // Lets those keys take their slots.
      await clock.sleep(0);
    }
    for (const { waiters } of this.#lines.values()) for (const { admit } of waiters) admit(undefined);
    this.#lines.clear();
  }

  /** The namespaces with a key that waits here in this lane. */
  waitingIn(lane: Lane): Set<string> {
    const lines = [...this.#lines].filter(([, { waiters }]) => firstIn(waiters, lane));
    return new Set(lines.map(([namespace]) => namespace));
  }

  /** Starts `run` when the key has a turn, and resolves to its result; or to false if it is still to run. */
  async inTurn(inbox: KeyInbox, run: (awaitTurn: AwaitTurn) => Promise<boolean>): Promise<boolean> {
    const { drain } = this.context;
    const hasMissed = this.#missed.delete(inbox);
    const isQueued = hasMissed || (await this.#callsFunction(inbox));
    let turn = isQueued ? await this.#wait(inbox) : undefined;
    if (drain.aborted) return false;
    try {
      // The turn may be over by the time that the function is called, as after a freeze or a slow read.
      return await run(async (signal) => {
        const given = turn;
        turn = undefined;
        if (this.#isValid(given)) return;
        // A key gives up only once, or it would never run while the API server is always slow.
        const hasTurn = await scoped([signal, drain], (wait) => this.#anotherTurn(hasMissed, wait.signal));
        signal.throwIfAborted();
        if (!hasTurn) throw new TurnMissed("it missed its turn under runsPerSecond");
      });
    } catch (error) {
      if (!(error instanceof TurnMissed)) throw error;
      this.#missed.add(inbox);
      return false;
    } finally {
      // Such as when another replica has run the key meanwhile.
      if (turn) this.#offer(turn);
      this.#wakeup.wake();
    }
  }

  #isValid(turn: Turn | undefined): boolean {
    return turn !== undefined && this.context.clock.elapsed() <= turn.until;
  }

  /** Resolves to false if `signal` aborts or, unless `isPatient`, if the next turn is too far ahead to book. */
  async #anotherTurn(isPatient: boolean, signal: AbortSignal): Promise<boolean> {
    for (;;) {
      const [turn] = await this.#book(1, signal, isPatient);
      if (turn) await this.#sleepUntil(turn, signal);
      if (signal.aborted || (!turn && !isPatient)) return false;
      if (this.#isValid(turn)) return true;
    }
  }

  /** A guess from the cache. If it is wrongly false, the run books a turn by itself. */
  async #callsFunction({ key }: KeyInbox): Promise<boolean> {
    const { fn, cache, router } = this.context;
    const cached = await cache.get({ ...key, apiVersion: fn.for.apiVersion, kind: fn.for.kind });
    if (!cached || cached.deleted || !router.concerns(cached.object)) return false;
    return fn.finalize !== undefined || !cached.object.metadata.deletionTimestamp;
  }

  async #wait(inbox: KeyInbox): Promise<Turn | undefined> {
    const { observer, drain } = this.context;
    if (drain.aborted) return undefined;
    const { namespace } = inbox.key;
    const line = this.#lines.get(namespace) ?? { waiters: new Set() };
    this.#lines.set(namespace, line);
    const waited = observer.waitingForTurn();
    this.#wakeup.wake();
    return new Promise<Turn | undefined>((admit) => line.waiters.add({ inbox, admit })).finally(waited);
  }

  /** Namespaces take turns, and so do the lanes within one, so that a resync holds up no change. */
  #offer(turn: Turn): void {
    const next = [...this.#lines].find(([namespace]) => this.slots.hasRoomFor(namespace));
    if (!next || !this.#isValid(turn)) return;
    const [namespace, line] = next;
    let waiter: Waiter | undefined;
    while (!waiter) {
      line.lane = LANES[(line.lane ? LANES.indexOf(line.lane) + 1 : 0) % LANES.length]!;
      waiter = firstIn(line.waiters, line.lane);
    }
    line.waiters.delete(waiter);
    this.#lines.delete(namespace);
    if (line.waiters.size > 0) this.#lines.set(namespace, line);
    waiter.admit(turn);
  }

  /**
   * Resolves to no turns if `signal` aborts, or if it is too early to book. If `isPatient`, it sleeps that out first,
   * and the caller may need fewer by then.
   */
  async #book(count: number, signal: AbortSignal, isPatient = true): Promise<Turn[]> {
    const { fn, bus, clock } = this.context;
    for (let attempts = 1; !signal.aborted; attempts++) {
      try {
        const booked = await this.#oneBookingAtATime(() => bookTurns(bus, fn.name, this.#intervalMs, count));
        this.#failures.clear();
        if ("waitMs" in booked) return isPatient ? clock.sleep(booked.waitMs, signal).then(() => []) : [];
        if (booked.length > 0) return booked;
      } catch (error) {
        this.#failures.raise(error);
      }
      await clock.sleep(backoff(attempts, REBOOK_MS.first, REBOOK_MS.max, clock.random()), signal);
    }
    return [];
  }

  #sleepUntil({ from }: Turn, signal: AbortSignal): Promise<void> {
    const { clock } = this.context;
    return clock.sleep(Math.max(0, Math.ceil(from - clock.elapsed())), signal);
  }
}

function firstIn(waiters: Set<Waiter>, lane: Lane): Waiter | undefined {
  for (const waiter of waiters) if (waiter.inbox.lane === lane) return waiter;
}
