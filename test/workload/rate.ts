// Guarantee 13, as the docs word it: any t seconds see at most 1 + limit × (t + 0.5) calls.

/** It is not imported, so that a change to the code cannot change the check. */
const LATE_MS = 500;

export class RateChecker {
  /** The earliest that the last call can have been due, if all were due one interval apart or more. */
  #dueAt = -Infinity;

  /** Call it for each call of the function, in order. */
  allows(atMs: number, runsPerSecond: number): boolean {
    this.#dueAt = Math.max(this.#dueAt + 1000 / runsPerSecond, atMs - LATE_MS);
    // NATS's times are whole milliseconds.
    return this.#dueAt <= atMs + 1;
  }
}
