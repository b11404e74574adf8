// A diff: what functions would do if they were deployed now. Each key runs once, by itself, against the live cluster.
import pLimit from "p-limit";
import type { SluiceFunction } from "../api/function.js";
import type { Clock } from "../ports/clock.js";
import type { KubeWatch } from "../ports/kube.js";
import type { DryRuns } from "./api.js";
import { type Job, jobsOf, type Selection } from "./keys.js";
import { diffKey, type KeyDiff } from "./run.js";

/** As in a worker. */
const RUNS_AT_ONCE = 16;

export interface DiffOptions extends Selection {
  clock: Clock;
  onProgress: (done: number, all: number) => void;
}

/** The worst that holds of a key. */
export type Verdict = "trouble" | "unknown" | "changed" | "unchanged";

/** `functions` must be sealed. Throws if a kind cannot be listed. */
export async function diffCluster(
  client: DryRuns & KubeWatch,
  functions: SluiceFunction[],
  options: DiffOptions,
): Promise<KeyDiff[]> {
  const jobs = [];
  for (const fn of functions) jobs.push(await jobsOf(client, fn, options));
  const all = jobs.flat();
  let done = 0;
  const run = async (job: Job): Promise<KeyDiff> => {
    const result = await diffKey(job, client, options.clock);
    options.onProgress(++done, all.length);
    return result;
  };
  const limit = pLimit(RUNS_AT_ONCE);
  return Promise.all(all.map((job) => limit(run, job)));
}

export function verdictOf({ outcome, refusals, changes }: KeyDiff): Verdict {
  if (outcome === "failed" || outcome === "terminal" || refusals.length > 0) return "trouble";
  if (outcome === "unknown") return "unknown";
  return changes.length > 0 ? "changed" : "unchanged";
}
