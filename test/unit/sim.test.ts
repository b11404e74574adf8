// The short form of `npm run sim`.
import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { MUTANTS } from "../sim/mutants.js";
import { simulate } from "../sim/simulate.js";

it("finds no violation, and one seed always gives the same trace", async () => {
  const [first, again, other] = [
    await simulate("short", 50),
    await simulate("short", 50),
    await simulate("other", 100),
  ];
  expect([first.violation, other.violation]).toEqual([undefined, undefined]);
  expect(first.counts.runs).toBeGreaterThan(20);
  expect(again).toEqual(first);
  expect(other.hash).not.toBe(first.hash);
});

it.each(Object.entries(MUTANTS))("the mutant %s still fits the source", (_, { file, from }) => {
  expect(readFileSync(new URL(`../../${file}.ts`, import.meta.url), "utf8").split(from)).toHaveLength(2);
});
