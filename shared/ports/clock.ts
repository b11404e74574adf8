// Time and chance. Code reads no clock and sets no timer except through this port, so a simulation can own both.

/** A timer can fire this much early. */
const EARLY_MS = 5;

export abstract class Clock {
  /** Wall-clock milliseconds. Machines disagree on it, so never compare it with another machine's. */
  abstract now(): number;

  /** Monotonic milliseconds since some moment in this process's life. Use it to measure durations. */
  abstract elapsed(): number;

  /** Calls `callback` after `millis`, which may be any finite number. Returns a function that cancels the call. */
  abstract after(millis: number, callback: () => void): () => void;

  /** A number from 0 up to 1, for jitter. */
  abstract random(): number;

  /** An id that no other call, in any process, returns. */
  abstract uniqueId(): string;

  /**
   * The time until the next multiple of `everyMs`. Loops that wait for it all wake together, and waking a process costs
   * more than most of them do.
   */
  untilTick(everyMs: number): number {
    return Math.ceil(everyMs + EARLY_MS - ((this.elapsed() + EARLY_MS) % everyMs));
  }

  /** Resolves after `millis`, which may be Infinity, or as soon as `signal` aborts. */
  sleep(millis: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel?.();
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      const cancel = millis === Infinity ? undefined : this.after(millis, wake);
      signal?.addEventListener("abort", wake);
    });
  }
}
