// The seeds at which the simulation has found a bug. Any change to Sluice changes what a seed does, so each bug is also
// kept as a mutant; see test/sim/mutants.ts.
import { expect, it } from "vitest";
import { simulate } from "../sim/simulate.js";

const SEEDS =
  "7 10 12 18 27 36 68 124 129 1.25 1.70 1.90 1.96 1.99 1.110 1.139 1.143 1.148 1.195 1.208 1.267 1.308 1.323 1.325 1.352 1.396 1.417";

it.each(SEEDS.split(" "))(
  "the world of seed %s has no violation",
  async (seed) => {
    expect((await simulate(seed, 200)).violation).toBeUndefined();
  },
  600_000,
);
