// npm run soak -- [--faults N] [--seed S]
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { fileCleanups } from "../support/cleanup.js";
import { FAULTS, plan } from "./faults.js";
import { seeded } from "../workload/random.js";
import { soak } from "./soak.js";
import { startStage } from "./stage.js";

const MAX_FAULTS = 2000;

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_FAULTS) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${MAX_FAULTS}.`);
}

const { faults, seed } = new Command("npm run soak --")
  .option("--faults <count>", "how many faults to deal", count, 200)
  .option("--seed <text>", "repeats an earlier soak's faults", String(randomInt(1e6)))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();

const dir = mkdtempSync(join(tmpdir(), "sluice-soak-"));
const row = (name: string, value: number) => console.log(`${String(value).padStart(8)}  ${name}`);
console.log(`${faults} faults with seed ${seed}. The history is in ${dir}, and stays there on a violation.`);
try {
  const stage = await startStage(dir);
  const { violations, counts } = await soak(stage, plan(faults, seeded(seed)), seed, console.log);
  for (const kind of Object.keys(FAULTS))
    row(kind, stage.history.faults.filter((fault) => fault.kind === kind).length);
  console.log();
  for (const [name, value] of Object.entries(counts)) row(name, value);
  for (const violation of violations.slice(0, 20)) console.log(`VIOLATION: ${violation}`);
  const verdict = violations.length > 0 ? `FAILED, violations: ${violations.length}` : "PASSED, no violation";
  console.log(`${verdict}; ${stage.history.faults.length} faults in ${Math.round(process.uptime())} s`);
  for (const { serverName, output } of stage.nats.nodes)
    writeFileSync(join(dir, `${serverName}.log`), output);
  process.exitCode = violations.length > 0 ? 1 : 0;
} finally {
  for (const undo of fileCleanups.reverse()) await undo();
}
if (process.exitCode === 0) rmSync(dir, { recursive: true });
