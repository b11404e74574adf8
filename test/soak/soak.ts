// Rounds of faults under churn. After each, the churn stops, the cluster must converge, and the history is checked.
import { setTimeout as sleep } from "node:timers/promises";
import { scoped } from "../../shared/util/signals.js";
import type { Client } from "../support/client.js";
import { Widget } from "../support/kinds.js";
import { eventually } from "../support/wait.js";
import { divergences, overlaps, skippedFinalizers, wrongDeletes } from "./checker.js";
import { Churn, ConfigMap } from "./churn.js";
import { deal, type FaultKind } from "./faults.js";
import { seeded } from "../workload/random.js";
import type { Stage } from "./stage.js";

/** Far less than any resync or periodic list, so none of those can be what repairs the cluster. */
export const CONVERGE_MS = 75_000;

/** Resolves to what is still wrong when the time is up. */
export async function converge(admin: Client, churn: Churn, patienceMs = CONVERGE_MS): Promise<string[]> {
  return eventually(async () => {
    // Children first: an owner that the later list lacks is then really gone.
    const configMaps = [...(await admin.list(ConfigMap, "home")), ...(await admin.list(ConfigMap, "away"))];
    const widgets = await admin.list(Widget, "home");
    await churn.collect(widgets, configMaps);
    const found = divergences(widgets, configMaps);
    if (found.length === 0) return found;
    await sleep(250);
    throw Object.assign(new Error("not converged"), { found });
  }, patienceMs).catch((error) => error.found ?? Promise.reject(error));
}

/** Stops at the first round with a violation. */
export async function soak(
  stage: Stage,
  rounds: FaultKind[][],
  seed: string,
  say = (line: string): unknown => line,
) {
  const { history, plane, workers, forwarders } = stage;
  const churn = new Churn(plane.admin, history, seeded(`${seed} churn`));
  let dealt = 0;
  let violations: string[];
  try {
    await churn.populate();
    violations = await converge(plane.admin, churn);
    for (const [index, round] of rounds.entries()) {
      if (violations.length > 0) break;
      await scoped([], async (churning) => {
        const faults = deal(round, stage, () => seeded(`${seed} fault ${dealt++}`));
        await Promise.all([churn.run(churning.signal), faults.finally(() => churning.abort())]);
      });
      const healed = performance.now();
      const finished = history.runs.filter(({ end }) => end !== undefined);
      const hasFailed = overlaps(finished, history.faults).violations.length > 0;
      const diverged = await converge(plane.admin, churn, hasFailed ? 0 : CONVERGE_MS);
      const seconds = ((performance.now() - healed) / 1000).toFixed(1);
      await history.catchUp();
      const { runs, steps, faults, deletedByChurn } = history;
      violations = [
        ...[...workers, ...forwarders].flatMap(({ name, process }) =>
          process.running ? [] : [`${name} ended by itself`],
        ),
        ...diverged,
        ...skippedFinalizers(steps, runs),
        ...wrongDeletes(steps, deletedByChurn),
        ...overlaps(runs, faults).violations,
      ];
      say(`round ${index + 1} of ${rounds.length}, checked ${seconds} s after: ${round.join(", ")}`);
    }
  } finally {
    history.save();
    for (const member of [...workers, ...forwarders]) member.saveLog();
  }

  const { runs, steps, faults, deletedByChurn } = history;
  const deleted = steps.flatMap((step) => ("restored" in step || step.after ? [] : [step.before]));
  const counts = {
    "changes by users": churn.changes,
    runs: runs.length,
    "runs that lost their lease": runs.filter(({ lostLease }) => lostLease).length,
    "overlaps after a lost lease": overlaps(runs, faults).excused,
    "objects finalized": deleted.filter(({ metadata }) => metadata.annotations?.finalized).length,
    "children deleted by Sluice": deleted.filter(
      ({ kind, metadata }) => kind === "ConfigMap" && !deletedByChurn.has(metadata.uid),
    ).length,
  };
  return { violations, counts };
}
