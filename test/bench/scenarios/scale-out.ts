// A backlog of runs that only wait. How many more a second do five replicas make than one?
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../support/wait.js";
import { PATIENCE_MS, startFleet } from "../fleet.js";
import type { Scenario, Trial } from "../trial.js";

const REPLICAS = 5;
const WAIT_MS = 100;
const CONCURRENCY = 4;

export const scaleOut: Scenario = {
  name: "scale-out",
  contenders: ["release", "sluice"],
  async measure(trial) {
    const { objects } = trial.options;
    await trial.stage.populate(objects, { blank: true });
    const one = await runsPerSecond(trial, 1, Math.ceil(objects / REPLICAS));
    const five = await runsPerSecond(trial, REPLICAS, objects);
    return {
      "five replicas against one (times)": five / one,
      "one replica (runs/s)": one,
      "five replicas (runs/s)": five,
    };
  },
};

async function runsPerSecond(trial: Trial, replicas: number, count: number): Promise<number> {
  const fleet = await startFleet(trial, "waiting");
  const workers = Array.from({ length: replicas }, (_, index) => `worker-${index + 1}-of-${replicas}`);
  const env = { WAIT_MS: `${WAIT_MS}`, SLUICE_CONCURRENCY: `${CONCURRENCY}` };
  await Promise.all(workers.map((name) => fleet.worker(name, env)));
  await fleet.forwarder(`forwarder-for-${replicas}`);

  // They cannot be done sooner, and reading their logs meanwhile would take time from them.
  await sleep((count * WAIT_MS) / CONCURRENCY / replicas);
  const runs = () => workers.flatMap((name) => trial.logged(name, "reconciled"));
  await eventually(() => new Set(runs().map(({ object }) => object)).size >= count, PATIENCE_MS);
  await Promise.all([...workers, `forwarder-for-${replicas}`].map((name) => trial.kill(name)));

  const ended = runs()
    .map(({ time, ms, object }) => ({ object, start: Date.parse(time) - ms, end: Date.parse(time) }))
    .sort((a, b) => a.end - b.end);
  // A key that ran twice counts once.
  const keys = new Set<string>();
  const last = ended.find(({ object }) => keys.add(object).size === count)!;
  return (count * 1000) / (last.end - ended.reduce((first, { start }) => Math.min(first, start), Infinity));
}
