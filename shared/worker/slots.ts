// A function's slots for runs, shared fairly among namespaces. A freed slot goes to the waiting namespace with the fewest
// runs, and some slots are kept for namespaces with none, so that runs that hang in one hold up no other.
import type { Clock } from "../ports/clock.js";

/** One slot in this many is kept back. */
const KEPT_ONE_IN = 8;
/** A key that waits this long beside free slots is turned away. It would otherwise hide the keys behind it in WORK. */
const TURN_AWAY_MS = 500;

type SlotAnswer = { free: () => void } | "turned away" | "draining";

interface Waiter {
  namespace: string;
  admit: (answer: SlotAnswer) => void;
}

export class Slots {
  readonly #kept: number;
  readonly #running = new Map<string, number>();
  readonly #waiters = new Set<Waiter>();
  #free: number;

  constructor(
    size: number,
    /** Whether the function's keys can be in several namespaces. */
    private readonly isShared: () => boolean,
    private readonly clock: Clock,
    private readonly drain: AbortSignal,
  ) {
    this.#free = size;
    this.#kept = Math.floor(size / KEPT_ONE_IN);
    // Another replica gets the waiting keys while this replica's runs finish.
    drain.addEventListener("abort", () => this.#waiters.forEach(({ admit }) => admit("draining")));
  }

  get free(): number {
    return this.#free;
  }

  hasRoomFor(namespace: string): boolean {
    return this.#free > (this.#running.has(namespace) && this.isShared() ? this.#kept : 0);
  }

  async take(namespace: string): Promise<SlotAnswer> {
    if (this.drain.aborted) return "draining";
    if (this.hasRoomFor(namespace)) return this.#occupy(namespace);
    return new Promise((resolve) => {
      const admit = (answer: SlotAnswer): void => {
        cancel();
        this.#waiters.delete(waiter);
        resolve(answer);
      };
      const look = (): void => {
        if (this.#free > 0) admit("turned away");
        else cancel = this.clock.after(TURN_AWAY_MS, look);
      };
      let cancel = this.clock.after(TURN_AWAY_MS, look);
      const waiter = { namespace, admit };
      this.#waiters.add(waiter);
    });
  }

  #occupy(namespace: string): SlotAnswer {
    this.#count(namespace, 1);
    const free = (): void => {
      this.#count(namespace, -1);
      const runsOf = (waiter: Waiter): number => this.#running.get(waiter.namespace) ?? 0;
      for (;;) {
        let next: Waiter | undefined;
        for (const waiter of this.#waiters) if (!next || runsOf(waiter) < runsOf(next)) next = waiter;
        if (!next || !this.hasRoomFor(next.namespace)) return;
        next.admit(this.#occupy(next.namespace));
      }
    };
    return { free };
  }

  #count(namespace: string, runs: number): void {
    const total = (this.#running.get(namespace) ?? 0) + runs;
    this.#free -= runs;
    if (total > 0) this.#running.set(namespace, total);
    else this.#running.delete(namespace);
  }
}
