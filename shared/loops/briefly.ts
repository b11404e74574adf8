// A limit on concurrency that requests which hang cannot use up.
import type { Clock } from "../ports/clock.js";
import type { Semaphore } from "../util/semaphore.js";

/** A request that takes longer is probably waiting for something else, such as a webhook that hangs. */
const PATIENCE_MS = 500;

/** Runs `task` once it has a place in each limit. It gives them back when it ends, or after half a second. */
export async function runBriefly<T>(clock: Clock, limits: Semaphore[], task: () => Promise<T>): Promise<T> {
  for (const limit of limits) {
    const turn = limit.acquire();
    if (turn) await turn;
  }
  let held = limits;
  const release = (): void => {
    for (const limit of held) limit.release();
    held = [];
  };
  const cancel = clock.after(PATIENCE_MS, release);
  try {
    return await task();
  } finally {
    cancel();
    release();
  }
}
