// A clock for a process that a debugger may pause. Its timers do not count the pauses, so a run that has stood at a
// breakpoint has as much of its time left as it had before. Leases must not use it: NATS's clock does not pause.
import { Clock } from "../ports/clock.js";

const TICK_MS = 100;
/** Of the time between two ticks, only this much counts as running. */
const MAX_GAP_MS = 2 * TICK_MS;

export class PausableClock extends Clock {
  now = (): number => this.real.now();
  elapsed = (): number => this.real.elapsed();
  random = (): number => this.real.random();
  uniqueId = (): string => this.real.uniqueId();
  #tickedAt: number;
  #ranMs = 0;

  /** It ticks for the rest of the process's life. */
  constructor(private readonly real: Clock) {
    super();
    this.#tickedAt = real.elapsed();
    this.#tick();
  }

  after(millis: number, callback: () => void): () => void {
    const due = this.#running() + millis;
    const check = (): void => {
      const leftMs = due - this.#running();
      if (leftMs < 1) callback();
      else cancel = this.real.after(leftMs, check);
    };
    let cancel = this.real.after(millis, check);
    return () => cancel();
  }

  /** For how long the process has run, without its pauses. */
  #running(now = this.real.elapsed()): number {
    return this.#ranMs + Math.min(now - this.#tickedAt, MAX_GAP_MS);
  }

  #tick(): void {
    const now = this.real.elapsed();
    [this.#ranMs, this.#tickedAt] = [this.#running(now), now];
    this.real.after(TICK_MS, () => this.#tick());
  }
}
