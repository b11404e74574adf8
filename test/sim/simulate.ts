// One seed's world, from its start to its verdict.
import { setMaxListeners } from "node:events";
import type { Violation } from "../workload/converged.js";
import { live } from "./scenarios.js";
import { World } from "./world.js";

// As the command line does: many loops listen to one signal.
setMaxListeners(0);

export interface Result {
  seed: string;
  /** How many faults of each kind were dealt, and other counts. */
  faults: Record<string, number>;
  counts: Record<string, number>;
  hash: string;
  violation?: Violation & { steps: string[] };
}

/** With `wholeTrace`, a violation comes with every step, and not just those of its key. */
export async function simulate(seed: string, faults: number, wholeTrace = false): Promise<Result> {
  const world = new World(seed);
  const dealt: Result["faults"] = {};
  const life = live(world, faults, (kind) => (dealt[kind] = (dealt[kind] ?? 0) + 1));
  const violation = await world.time.run(Promise.race([world.violated, life]));
  const { trace, users, checker, time } = world;
  return {
    seed,
    faults: dealt,
    counts: {
      "changes by users": users.changes,
      runs: checker.runs.length,
      "seconds of virtual time": Math.round(time.now / 1000),
    },
    hash: trace.hash,
    ...(violation && {
      violation: { ...violation, steps: wholeTrace ? trace.lines() : trace.concerning(violation.key) },
    }),
  };
}
