// npm run sim -- [--seed S] [--faults N]
// Stdout depends on the arguments alone. Progress and timings go to stderr.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { Command, InvalidArgumentError, Option } from "commander";
import { MUTANTS } from "./mutants.js";
import type { Result } from "./simulate.js";

/** A long simulation is many short worlds, so that a violation can be repeated in seconds. */
const FAULTS_PER_WORLD = 200;
const MAX_FAULTS = 10_000_000;
const UNCHECKED = [
  "a second team (guarantees 6 and 8), a missing CRD (8), captures and replay (9)",
  "schemas, admission, TLS, a NATS cluster's elections, and a power failure of NATS",
];

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_FAULTS) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${MAX_FAULTS}.`);
}

function seedOf(text: string): string {
  if (/^[\w.-]{1,64}$/.test(text)) return text;
  throw new InvalidArgumentError("It must be up to 64 letters, digits, dots and dashes.");
}

const { seed, faults, mutant, trace } = new Command("npm run sim --")
  .option("--seed <seed>", "fixes all that happens", seedOf, "1")
  .option("--faults <count>", "how many faults to deal", count, 2000)
  .addOption(new Option("--mutant <name>", "put a known bug back first").choices(Object.keys(MUTANTS)))
  .option("--trace", "on a violation, print the steps of all keys")
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const worlds = Array.from({ length: Math.ceil(faults / FAULTS_PER_WORLD) }, (_, index) => ({
  // The first world takes the seed as it is, so any world's seed repeats that world.
  seed: index === 0 ? seed : `${seed}.${index}`,
  faults: Math.min(FAULTS_PER_WORLD, faults - index * FAULTS_PER_WORLD),
}));

/** The results in order, up to the first violation, however the threads share the worlds. */
async function simulateAll(): Promise<Result[]> {
  const results: Result[] = [];
  let [next, end] = [0, worlds.length];
  async function work() {
    const thread = new Worker(new URL("thread.js", import.meta.url), {
      workerData: { mutant, wholeTrace: trace },
    });
    for (let index; (index = next++) < end;) {
      thread.postMessage(worlds[index]);
      [results[index]] = await once(thread, "message");
      if (results[index].violation) end = Math.min(end, index + 1);
      if (index % 25 === 24)
        console.error(`${index + 1} of ${worlds.length} worlds in ${Math.round(process.uptime())} s`);
    }
    await thread.terminate();
  }
  await Promise.all(Array.from({ length: Math.min(availableParallelism(), worlds.length) }, work));
  return results.slice(0, end);
}

function printSums(tables: Record<string, number>[]): number {
  const sums: Record<string, number> = {};
  for (const [name, value] of tables.flatMap(Object.entries)) sums[name] = (sums[name] ?? 0) + value;
  for (const name of Object.keys(sums).sort()) console.log(`${String(sums[name]).padStart(9)}  ${name}`);
  console.log();
  return Object.values(sums).reduce((sum, value) => sum + value, 0);
}

const results = await simulateAll();
const dealt = printSums(results.map((result) => result.faults));
printSums(results.map(({ counts }) => counts));
const { violation } = results.at(-1)!;
if (violation) {
  const world = worlds[results.length - 1]!;
  console.log(violation.steps.join("\n"));
  console.log(
    `\nVIOLATION of guarantee ${violation.guarantee}${violation.key && `, by ${violation.key}`}: ${violation.text}`,
  );
  console.log(
    `Repeat it with: npm run sim -- --seed ${world.seed} --faults ${world.faults}${mutant ? ` --mutant ${mutant}` : ""}`,
  );
  process.exitCode = 1;
} else {
  console.log(`The model cannot show: ${UNCHECKED.join(";\n  ")}.`);
}
console.log(
  `${violation ? "FAILED" : "PASSED"}: ${dealt} faults in ${results.length} worlds, from seed ${seed}`,
);
console.log(
  `trace ${createHash("sha256")
    .update(results.map(({ hash }) => hash).join())
    .digest("hex")}`,
);
console.error(`took ${Math.round(process.uptime())} s`);
