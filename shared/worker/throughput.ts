// How many runs a replica makes, and how many of them fail, for `sluice status`.
import type { Clock } from "../ports/clock.js";
import { hasFailed, type Memo } from "../protocol/memo.js";
import type { Replica } from "../records/replicas.js";

const WINDOW_MS = 10_000;

export class Throughput {
  readonly #total = { runs: 0, errors: 0 };
  /** Earlier totals, oldest first. */
  readonly #samples: { at: number; runs: number; errors: number }[];

  constructor(private readonly clock: Clock) {
    this.#samples = [{ at: clock.elapsed(), ...this.#total }];
  }

  /** Without `last`, the run was cut short. */
  count(last?: Memo["last"]): void {
    if (last?.paused) return;
    this.#total.runs++;
    if (!last || hasFailed(last)) this.#total.errors++;
  }

  /** The rates of about the last ten seconds. Call it every few seconds. */
  sample(): Pick<Replica, "runsPerSecond" | "errorsPerSecond"> {
    const now = { at: this.clock.elapsed(), ...this.#total };
    this.#samples.push(now);
    while (now.at - this.#samples[1]!.at >= WINDOW_MS) this.#samples.shift();
    const first = this.#samples[0]!;
    const seconds = Math.max(1, (now.at - first.at) / 1000);
    return {
      runsPerSecond: (now.runs - first.runs) / seconds,
      errorsPerSecond: (now.errors - first.errors) / seconds,
    };
  }
}
