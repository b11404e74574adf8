// Several teams each follow a few of a cluster's many Pods. What do the changes of all the Pods cost them together?
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { buildGoController } from "../contenders/go-build.js";
import { CONCURRENCY, POD_FUNCTION, POD_INFORMER, SLUICE } from "../contenders/index.js";
import { type Identity, multiply } from "../copies.js";
import { startPlatform, teamsOf } from "../platform.js";
import { createPod } from "../pod.js";
import { keyOf, NAMESPACES, Note, Pod, type Stage } from "../stage.js";
import { percentile } from "../statistics.js";
import type { Scenario, Trial, TrialOptions } from "../trial.js";

/** Each team has one Pod in this many, which is 2%. */
const ONE_IN = 50;
const CHANGES = 500;
/** Two cores keep up with this rate. At one that saturates them, a contender would save CPU by batching. */
const PER_SECOND = 50;
/** A dozen idle processes may together stay above the usual limit. */
const CORES_AT_REST = 0.6;

function podsOf(options: TrialOptions): Identity[] {
  const teams = teamsOf(options);
  return Array.from({ length: options.objects }, (_, index): Identity => {
    const team = teams[index % ONE_IN];
    return {
      name: `web-${index}`,
      namespace: NAMESPACES[index % NAMESPACES.length]!,
      labels: team ? { team } : {},
    };
  });
}

async function startControllers(trial: Trial): Promise<void> {
  const { contender, options } = trial;
  const platform = contender === "sluice" && (await startPlatform(trial));
  const go = contender.endsWith("go controller") && (await buildGoController());
  const args = [CONCURRENCY, contender.startsWith("selecting") ? "selected-pods" : "all-pods"];
  for (const TEAM of teamsOf(options)) {
    if (platform)
      trial.spawn(`worker#${TEAM}`, [SLUICE, "run", POD_FUNCTION], { ...platform.envOf(TEAM), TEAM });
    else if (go) trial.spawnProgram(`controller#${TEAM}`, go, args, { TEAM });
    else trial.spawn(`informer#${TEAM}`, [POD_INFORMER, ...args], { TEAM });
  }
}

/** By key, the status message of each Pod that a team follows. */
async function messages({ client }: Stage): Promise<Map<string, string>> {
  return new Map((await client.list(Pod, undefined, "team")).map((pod) => [keyOf(pod), pod.status.message]));
}

export const sharedPods: Scenario = {
  name: "shared-pods",
  contenders: ["informer", "selecting informer", "go controller", "selecting go controller", "sluice"],
  objects: 5000,
  controllers: 10,
  onlyByName: true,
  furnish: async (stage, options) => multiply(stage, await createPod(stage), podsOf(options)),

  async measure(trial) {
    const { stage } = trial;
    const pods = podsOf(trial.options);
    const followed = pods.filter(({ labels }) => labels.team);
    const [original] = await stage.populate(1, { blank: true });
    trial.defer(await multiply(stage, original, followed));

    const [expected, judge] = [await messages(stage), await trial.judge()];
    const converged = followed.map((metadata) =>
      judge.sees({ metadata }, expected.get(keyOf({ metadata }))!),
    );
    const started = performance.now();
    await startControllers(trial);
    const startSeconds = (Math.max(...(await Promise.all(converged))) - started) / 1000;

    /** Resolves to the milliseconds until the Pod's Note showed the change, or to nothing if it has no Note. */
    async function change(metadata: Identity, index: number): Promise<number[]> {
      await sleep((index * 1000) / PER_SECOND);
      const message = randomUUID();
      const seen = metadata.labels.team ? judge.sees({ metadata }, message) : undefined;
      const start = performance.now();
      await stage.client.patch({ ...Pod, metadata }, { status: { message } }, "status");
      if (!seen) return [];
      expected.set(keyOf({ metadata }), message);
      return [(await seen) - start];
    }
    const changing = pods.slice(0, CHANGES);
    const changeAll = async () => (await Promise.all(changing.map(change))).flat();
    const [waits, cost] = await trial.costOf(changeAll, "now", CORES_AT_REST);
    const pss = trial.pss();

    const notes = await stage.client.list(Note, undefined, "team");
    assert.deepEqual(new Map(notes.map((note) => [keyOf(note), note.status?.text])), expected);
    return {
      "CPU for a change of a Pod (ms)": (1000 * cost["CPU (s)"]!) / changing.length,
      "the same, with the API server and etcd (ms)":
        (1000 * (cost["CPU (s)"]! + cost["API server and etcd CPU (s)"]!)) / changing.length,
      ...cost,
      "API writes": cost["API writes"]! - changing.length,
      ...pss,
      "change to status, p50 (ms)": percentile(waits, 50),
      "start, until every Note has its status (s)": startSeconds,
    };
  },
};
