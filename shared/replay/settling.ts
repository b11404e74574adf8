// When a replay stops running a key: it has come to rest, or it never will.
import type { RunStep } from "./steps.js";

/** Runs in a row, each woken by a write of the one before. */
export const MAX_CHAIN = 40;
/** Timers of one key between two records of the input. */
export const MAX_TIMERS_BETWEEN = 1000;
/** How long after the input's end timers still fire. */
export const AFTERMATH_MS = 30 * 86_400_000;
const MAX_TIMERS_AFTER = 20;
const QUIET_TIMERS = 3;
const MAX_INTERVALS_AFTER = 3;

/** How many keys the functions' own writes may bring about, with no event in between. */
export function maxKeys(before: number): number {
  return 10_000 + 10 * before;
}

/** A key's timer runs since the input ended. */
export class Aftermath {
  #runs = 0;
  #quiet = 0;
  #intervals = 0;

  /** "rests" for a periodic requeue that changes nothing. */
  judge(step: RunStep, byTimer: boolean): "goes on" | "rests" | { unsettled: string } {
    const { writes, outcome, error, intervalMs } = step;
    // A key that waits only for its interval has converged, even if each run writes, say, the time.
    if (intervalMs !== undefined) {
      this.#runs = this.#quiet = 0;
      if (byTimer) this.#intervals++;
      return this.#intervals < MAX_INTERVALS_AFTER ? "goes on" : "rests";
    }
    const changed = writes.some(({ verb, unchanged }) => verb !== "event" && !unchanged);
    if (changed || outcome === "failed") this.#quiet = 0;
    else if (byTimer) this.#quiet++;
    if (byTimer) this.#runs++;

    if (this.#quiet >= QUIET_TIMERS) {
      const stuck = "its finalize keeps asking to run again, so the object is never deleted";
      return outcome === "finalized" ? { unsettled: stuck } : "rests";
    }
    if (this.#runs < MAX_TIMERS_AFTER) return "goes on";
    const still = outcome === "failed" ? `fails (${error})` : "changes something";
    return { unsettled: `it still ${still} after ${MAX_TIMERS_AFTER} more runs with no new event` };
  }
}
