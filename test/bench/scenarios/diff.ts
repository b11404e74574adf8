// `sluice diff`, from start to exit, beside a cold start on the same Notes: before it, when every key would change, and
// after it, when none would.
import assert from "node:assert/strict";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { spawnTied } from "../../../infra/local/leftovers.js";
import { FUNCTION, SLUICE } from "../contenders/index.js";
import { percentile } from "../statistics.js";
import type { Scenario, Trial } from "../trial.js";

async function timeDiff(trial: Trial, verdict: "would change" | "unchanged"): Promise<number> {
  await trial.rest();
  const args = [SLUICE, "diff", FUNCTION, "--kubeconfig", trial.stage.plane.kubeconfig];
  const started = performance.now();
  const child = spawnTied(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"] });
  const [output, [code]] = await Promise.all([text(child.stdout!), once(child, "close")]);
  const seconds = (performance.now() - started) / 1000;
  assert.equal(code, verdict === "unchanged" ? 0 : 1);
  assert(output.endsWith(`: ${trial.options.objects} ${verdict}.\n`), output.slice(-2000));
  return seconds;
}

export const diff: Scenario = {
  name: "diff",
  contenders: ["sluice"],
  needsWarmUp: true,
  async measure(trial) {
    const { converge } = await trial.prepare();
    const changed = await timeDiff(trial, "would change");
    await trial.rest();
    const coldStart = percentile(await converge(), 100) / 1000;
    const unchanged = await timeDiff(trial, "unchanged");
    return {
      "diff, every key would change (s)": changed,
      "diff, none would (s)": unchanged,
      "cold start (s)": coldStart,
      "the slower diff to the cold start (ratio)": Math.max(changed, unchanged) / coldStart,
    };
  },
};
