// One event can wake very many keys. This bounds what that costs a replica: it holds the keys of one such event at a
// time, and queues them in batches.
import pLimit from "p-limit";
import type { Envelope } from "../protocol/envelope.js";
import { enqueue, LaneChooser } from "../records/work.js";
import type { ChangeWake } from "../runtime/router.js";
import type { WorkerContext } from "./context.js";

const BATCH = 256;
/** Up to this many keys, an event waits for no other. */
const FEW = 1000;

export class FanOut {
  readonly #oneAtATime = pLimit(1);
  readonly #lanes: LaneChooser;

  constructor(private readonly context: WorkerContext) {
    this.#lanes = new LaneChooser(context.clock);
  }

  /** Gives `use` the keys that an event wakes. */
  async withKeys(
    route: () => Promise<ChangeWake[]>,
    use: (wakes: ChangeWake[]) => Promise<void>,
  ): Promise<void> {
    let wakes: ChangeWake[] | undefined = await route();
    if (wakes.length <= FEW) return use(wakes);
    // An event that has to wait lets go of its keys meanwhile, and finds them again.
    if (this.#oneAtATime.activeCount + this.#oneAtATime.pendingCount > 0) wakes = undefined;
    await this.#oneAtATime(async () => use(wakes ?? (await route())));
  }

  async enqueue(wakes: ChangeWake[], via: Envelope["via"]): Promise<void> {
    const { bus, self, halt } = this.context;
    const isBulk = via === "list" || wakes.length > FEW;
    for (let from = 0; from < wakes.length; from += BATCH) {
      halt.throwIfAborted();
      await Promise.all(
        wakes
          .slice(from, from + BATCH)
          .map((wake) =>
            enqueue(bus, self.subscription, isBulk ? "bulk" : this.#lanes.choose(wake.key.namespace), wake),
          ),
      );
    }
  }
}
