// All that happens in one simulated world, a line a step. Its hash shows whether two runs went exactly alike.
import { createHash } from "node:crypto";
import type { VirtualTime } from "../../shared/adapters/memory/clock.js";

const STEPS_SHOWN = 80;
/** For a step that concerns every key, such as a fault. */
export const ALL = "*";

export class Trace {
  readonly #steps: { key: string | undefined; line: string }[] = [];

  constructor(private readonly time: VirtualTime) {}

  add(who: string, text: string, key?: string): void {
    this.#steps.push({
      key,
      line: `${(this.time.now / 1000).toFixed(3).padStart(9)}  ${who.padEnd(14)}${text}`,
    });
  }

  get hash(): string {
    return createHash("sha256").update(this.lines().join("\n")).digest("hex");
  }

  lines(): string[] {
    return this.#steps.map(({ line }) => line);
  }

  /** The last steps of a key, with the faults that came among them. */
  concerning(key: string): string[] {
    const first = this.#steps.filter((step) => step.key === key).slice(-STEPS_SHOWN)[0];
    const since = this.#steps.slice(first ? this.#steps.indexOf(first) : -STEPS_SHOWN);
    return since.filter((step) => step.key === key || step.key === ALL).map(({ line }) => line);
  }
}
