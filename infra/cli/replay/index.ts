// `sluice replay`: runs functions on a capture, and prints what they do or how that differs. It opens no socket.
import { statSync } from "node:fs";
import { UsageError } from "../../../shared/api/errors.js";
import { subscriptionOf } from "../../../shared/protocol/subscription.js";
import { readExpectation, writeExpectation } from "../../../shared/replay/compare/expectation.js";
import {
  compare,
  type Difference,
  differenceLines,
  type Effect,
  effectsOf,
} from "../../../shared/replay/compare/effects.js";
import { replay as run } from "../../../shared/replay/engine.js";
import { readCapture } from "../../../shared/replay/capture/read.js";
import { functionsWithEffects } from "../../../shared/replay/capture/with-effects.js";
import type { Step } from "../../../shared/replay/steps.js";
import { counted, plain, safeJson } from "../../../shared/util/terminal.js";
import { loadControllers } from "../../../shared/loader/load.js";
import { isInspected } from "../../../shared/loader/modules.js";
import { sealOfProcess } from "../seal.js";
import { Page } from "./html/page.js";
import { onlyObject } from "./only.js";
import { Output } from "./output.js";
import { count, type Summary, Timeline } from "./timeline.js";

export interface ReplayFlags {
  json?: boolean;
  sealed?: boolean;
  only?: string;
  until?: number;
  can?: "yes" | "no";
  against?: string[];
  save?: string;
  expect?: string;
  html?: string;
}

const warn = (message: string): void =>
  void process.stderr.write(`sluice: warning: ${plain(message, 2000)}\n`);
const jsonLine = (value: object): string => safeJson({ v: 1, ...value });

export async function replay(capture: string, files: string[], flags: ReplayFlags): Promise<void> {
  // Before any function file is loaded, as it may print while it loads.
  const output = new Output(isInspected() || process.stdout.isTTY);
  try {
    const page = flags.html === undefined ? undefined : await Page.at(flags.html);
    let steps = await prepare(capture, files, flags, warn);
    if (page) steps = page.collect("after", steps);
    if (flags.save !== undefined) await save(flags.save, await effects(steps, flags), output, flags);
    else if (flags.expect !== undefined || flags.against) {
      const before = await baseline(capture, flags, page);
      const differences = compare(before, await effects(steps, flags));
      if (page) page.differences = differences;
      await showDifferences(differences, files, output, flags);
    } else await showTimeline(steps, output, flags);
    await page?.write(capture, files, flags.against);
  } finally {
    await output.end();
  }
}

/** Loads the files at once. Nothing is read or run until the steps are asked for. */
async function prepare(
  capture: string,
  files: string[],
  { only, until, can, sealed = false }: ReplayFlags,
  onWarning: (message: string) => void,
): Promise<AsyncIterable<Step>> {
  const seal = sealOfProcess({ always: sealed, warn, crashCode: 1 });
  seal.add(await functionsWithEffects(capture));
  const options = {
    around: seal.around,
    only: only === undefined ? undefined : onlyObject(only),
    until,
    can: can && can === "yes",
    onSlow: warn,
    // A pause at a breakpoint is not the function's slowness.
    timeouts: !isInspected(),
  };
  const loaded = await seal.load(() => loadControllers(files));
  const functions = loaded.map(({ fn }) => fn);
  const revisions = Object.fromEntries(
    loaded.map(({ fn, revision }) => [fn.name, subscriptionOf(fn, revision, {}).revision]),
  );
  return run(readCapture(capture, onWarning, functions), functions, { ...options, revisions });
}

function warnIfNothingRan(runs: number, { only }: ReplayFlags): void {
  if (runs === 0 && only !== undefined)
    warn(`nothing ran: --only ${only} names no object that is reconciled`);
}

async function showTimeline(steps: AsyncIterable<Step>, output: Output, flags: ReplayFlags): Promise<void> {
  const colour = process.stdout.isTTY && process.stdout.hasColors();
  const timeline = new Timeline({ colour, narrowed: flags.only !== undefined });
  const summary: Summary = { events: 0, runs: 0, writes: 0, failed: 0, unsettled: 0, warnings: 0 };
  for await (const step of steps) {
    count(summary, step);
    if (flags.html !== undefined) continue;
    await output.print(flags.json ? [jsonLine(step)] : timeline.lines(step));
    if (output.closed) return;
  }
  await output.print(flags.json ? [jsonLine({ type: "summary", ...summary })] : timeline.closing(summary));
  warnIfNothingRan(summary.runs, flags);
}

/** Without a timeline, what would have stood out in it goes to stderr. */
async function effects(steps: AsyncIterable<Step>, flags: ReplayFlags): Promise<Effect[]> {
  async function* watched(): AsyncGenerator<Step> {
    for await (const step of steps) {
      if (step.type === "warning") warn(step.message);
      if (step.type === "unsettled")
        warn(`${step.function} never settles on ${step.key.name}: ${step.reason}`);
      if (step.type === "run" && step.notCaptured)
        warn(`${step.function} on ${step.key.name}: ${step.error}`);
      if (step.type === "run" && step.diverges)
        warn(`${step.function} on ${step.key.name} diverges from its recorded run after event ${step.event}`);
      yield step;
    }
  }
  const found = await effectsOf(watched());
  warnIfNothingRan(found.length, flags);
  return found;
}

async function save(path: string, found: Effect[], output: Output, { json }: ReplayFlags): Promise<void> {
  if (found.length === 0) throw new UsageError(`${path} was not written, as it would expect nothing`);
  await writeExpectation(path, found);
  const keys = new Set(found.map((effect) => `${effect.function} ${effect.object}`)).size;
  const line = plain(`Saved the writes and outcomes of ${counted(keys, "key")} in ${path}.`);
  await output.print([json ? jsonLine({ type: "summary", keys }) : line]);
}

async function baseline(capture: string, flags: ReplayFlags, page: Page | undefined): Promise<Effect[]> {
  if (!flags.against) return readExpectation(flags.expect ?? "");
  if (capture === "-" || statSync(capture, { throwIfNoEntry: false })?.isFile() === false)
    throw new UsageError("--against reads the capture twice, so it must be a file");
  // The second reading gives the same warnings.
  const steps = await prepare(capture, flags.against, flags, () => {});
  return effectsOf(page?.collect("before", steps) ?? steps);
}

async function showDifferences(
  differences: Difference[],
  files: string[],
  output: Output,
  { json, against, expect }: ReplayFlags,
): Promise<void> {
  if (differences.length > 0) process.exitCode = 1;
  if (json) {
    for (const difference of differences)
      await output.print([jsonLine({ type: "difference", ...difference })]);
    await output.print([jsonLine({ type: "summary", differences: differences.length })]);
  } else if (differences.length === 0) {
    await output.print(["No difference in writes or outcomes."]);
  } else {
    const heading = [plain(`--- ${against?.join(" ") ?? expect}`), plain(`+++ ${files.join(" ")}`)];
    await output.print([
      ...heading,
      ...differenceLines(differences),
      "",
      `${counted(differences.length, "difference")}.`,
    ]);
  }
}
