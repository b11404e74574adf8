// A capture as a test: `sluice replay` with a result in place of a timeline.
import { fileURLToPath } from "node:url";
import { type AnyFunction, isFunction, isStandalone, type SluiceFunction } from "../api/function.js";
import { readExpectation } from "../replay/compare/expectation.js";
import { compare, differenceLines, effectsOf } from "../replay/compare/effects.js";
import { replay as engine } from "../replay/engine.js";
import { readCapture } from "../replay/capture/read.js";
import { functionsWithEffects } from "../replay/capture/with-effects.js";
import type { RunStep, Step, UnsettledStep } from "../replay/steps.js";
import { Seal } from "../seal/seal.js";
import { type Changes, changesOf } from "./changes.js";
import { type Series, tallyInto } from "./metrics.js";

export interface ReplayOptions {
  /** A file from `sluice replay --save`. The replay rejects, with the differences, if it does anything else. */
  expect?: string | URL;
  /** As `sluice replay --sealed`. A function that has `setup`, or recorded effects, is sealed without it. */
  sealed?: boolean;
  /** Stops after this event. 0 is the snapshot. */
  until?: number;
  /** The answer to `ctx.can`, which throws without one. */
  can?: boolean;
  /** Answers for the effects that the capture has no record of, as for `runOnce`. */
  effects?: Record<string, unknown>;
}

export interface ReplayResult extends Changes {
  runs: RunStep[];
  /** The keys that never came to rest. */
  unsettled: UnsettledStep[];
  warnings: string[];
  /** Of all runs together. */
  metrics: Series;
}

const pathOf = (file: string | URL): string => (typeof file === "string" ? file : fileURLToPath(file));

/** `capture` is any file that `sluice replay` reads. */
export async function replay(
  capture: string | URL,
  functions: SluiceFunction | readonly AnyFunction[],
  { expect, until, can, effects, sealed = false }: ReplayOptions = {},
): Promise<ReplayResult> {
  const list = [functions].flat().filter((fn) => !isStandalone(fn));
  if (list.length === 0 || !list.every(isFunction))
    throw new TypeError(
      "replay takes a function that came from defineFunction, with reconcile, or an array of them",
    );
  const warnings: string[] = [];
  const steps: Step[] = [];
  const metrics: Series = {};
  const seal = new Seal({ always: sealed, warn: (message) => warnings.push(message) });
  seal.add(await functionsWithEffects(pathOf(capture)));
  const running = engine(
    readCapture(pathOf(capture), (message) => warnings.push(message), list),
    list.map((fn) => seal.guard(fn)),
    { until, can, effects, around: seal.around, measure: tallyInto(metrics) },
  );
  let next = await running.next();
  for (; !next.done; next = await running.next()) {
    const step = next.value;
    if (step.type === "warning") warnings.push(step.message);
    else if (step.type !== "event") steps.push(step);
    if (step.type === "run" && step.notCaptured)
      warnings.push(`${step.function} on ${step.key.name}: ${step.error}`);
  }

  if (expect !== undefined) {
    const differences = compare(await readExpectation(pathOf(expect)), await effectsOf(steps));
    const heading = `the replay (+) differs from ${pathOf(expect)} (-)`;
    if (differences.length > 0) throw new Error([heading, ...differenceLines(differences)].join("\n"));
  }
  const runs = steps.filter((step) => step.type === "run");
  return {
    ...changesOf(
      runs.flatMap(({ writes }) => writes),
      next.value,
    ),
    runs,
    unsettled: steps.filter((step) => step.type === "unsettled"),
    warnings,
    metrics,
  };
}
