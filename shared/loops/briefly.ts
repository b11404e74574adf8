// A limit on concurrency that requests which hang cannot use up.
import type { LimitFunction } from "p-limit";
import type { Clock } from "../ports/clock.js";

/** A request that takes longer is probably waiting for something else, such as a webhook that hangs. */
const PATIENCE_MS = 500;

/** Runs `task` once it has a slot of each limit. It gives them back when it ends, or after half a second. */
export function runBriefly<T>(clock: Clock, limits: LimitFunction[], task: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const start = (): Promise<void> =>
      new Promise((free) => {
        const cancel = clock.after(PATIENCE_MS, free);
        void task().then(resolve, reject).then(cancel).then(free);
      });
    limits
      .reduceRight((inner, limit) => () => limit(inner), start)()
      .catch(reject);
  });
}
