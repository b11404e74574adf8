// The machine's own clock and random numbers.
import { randomUUID } from "node:crypto";
import { Clock } from "../ports/clock.js";

/** `setTimeout` cannot wait longer. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

class SystemClock extends Clock {
  now = (): number => Date.now();
  elapsed = (): number => performance.now();
  random = Math.random;
  uniqueId = randomUUID;

  after(millis: number, callback: () => void): () => void {
    if (millis <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const waitOn = (): void => void (cancel = this.after(millis - MAX_TIMEOUT_MS, callback));
    const timeout = setTimeout(millis > MAX_TIMEOUT_MS ? waitOn : callback, Math.min(millis, MAX_TIMEOUT_MS));
    let cancel = (): void => clearTimeout(timeout);
    return () => cancel();
  }
}

export const systemClock: Clock = new SystemClock();
