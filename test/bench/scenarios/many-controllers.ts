// Many controllers are installed, and few have anything to do. How much memory do they take together?
import assert from "node:assert/strict";
import pLimit from "p-limit";
import { eventually } from "../../support/wait.js";
import { buildGoController } from "../contenders/go-build.js";
import { CONCURRENCY, FUNCTION, INFORMER, SLUICE } from "../contenders/index.js";
import { PATIENCE_MS, timeChange, timeChanges } from "../fleet.js";
import { startPlatform, teamsOf } from "../platform.js";
import type { Scenario, Trial } from "../trial.js";

/** One controller in this many is busy. */
const ONE_IN = 10;
const PER_SECOND = 20;
const STARTS_AT_ONCE = 10;
/** Fifty idle controllers may together stay far above the usual limit. */
const CORES_AT_REST = 1;

/** Each controller serves the namespace that has its team's name. */
interface Controllers {
  start(team: string, busy: boolean): unknown;
  /** Does what an autoscaler would when an idle controller's Note is changed. */
  wake?(team: string): Promise<void>;
  /** Throws if an autoscaler would not have left this controller at zero replicas. */
  checkIdle?(team: string): Promise<void>;
}

async function controllersOf(trial: Trial): Promise<Controllers> {
  if (trial.contender === "informer")
    return {
      start: (team) => trial.spawn(`informer#${team}`, [INFORMER, CONCURRENCY], { WATCH_NAMESPACE: team }),
    };
  if (trial.contender === "go controller") {
    const [program, args] = [await buildGoController(), [CONCURRENCY, "notes"]];
    return {
      start: (team) => trial.spawnProgram(`controller#${team}`, program, args, { WATCH_NAMESPACE: team }),
    };
  }

  const { envOf, lagOf } = await startPlatform(trial);
  // A worker that no forwarder answers has nothing to do, and would leave at once.
  const teams = teamsOf(trial.options).length;
  await eventually(() => trial.logged("forwarder", "active").length >= teams, PATIENCE_MS);
  const args = [SLUICE, "run", FUNCTION];
  function start(team: string, busy: boolean) {
    const env = { ...envOf(team), WATCH_NAMESPACE: team };
    // An idle function's worker subscribes, converges and leaves, as the Job of `sluice manifests --keda` does.
    return busy
      ? trial.spawn(`worker#${team}`, args, env)
      : trial.runToEnd(`job#${team}`, [...args, "--idle-exit", "4s"], env);
  }
  return {
    start,
    async wake(team) {
      await eventually(async () => (await lagOf(team, "note")) > 0);
      start(team, true);
    },
    checkIdle: async (team) => assert.equal(await lagOf(team, "note"), 0, `${team} has lag, and no worker`),
  };
}

export const manyControllers: Scenario = {
  name: "many-controllers",
  contenders: ["informer", "go controller", "sluice"],
  objects: 1000,
  controllers: 50,
  onlyByName: true,
  async measure(trial) {
    const { stage, options } = trial;
    const teams = teamsOf(options);
    const isBusy = (team: string) => teams.indexOf(team) % ONE_IN === 0;
    for (const name of teams)
      await stage.client.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
    trial.defer(() => stage.empty(teams));
    const notes = await stage.populate(options.objects, { namespaces: teams });
    const [judge, controllers] = [await trial.judge(), await controllersOf(trial)];

    async function converge(team: string): Promise<void> {
      const own = notes.filter(({ metadata }) => metadata.namespace === team);
      await Promise.all([
        ...own.map((note) => judge.sees(note, note.spec.text)),
        controllers.start(team, isBusy(team)),
      ]);
    }
    const limit = pLimit(STARTS_AT_ONCE);
    await Promise.all(teams.map((team) => limit(converge, team)));

    const changing = notes.filter(({ metadata }) => isBusy(metadata.namespace));
    const texts = ["changed", "changed again"];
    async function keepBusy(): Promise<void> {
      for (const text of texts) await timeChanges(trial, judge, changing, text, PER_SECOND);
    }
    const [, cost] = await trial.costOf(keepBusy, "now", CORES_AT_REST);
    const pss = trial.pss();

    // The idle controllers must have had nothing to do, and must still serve their Notes.
    for (const team of teams) if (!isBusy(team)) await controllers.checkIdle?.(team);
    const idle = notes.find(({ metadata }) => !isBusy(metadata.namespace));
    if (idle)
      await Promise.all([
        timeChange(trial, judge, idle, "woken"),
        controllers.wake?.(idle.metadata.namespace),
      ]);
    await stage.verify(notes.length, teams);
    return {
      // Memory is what this scenario is about, so it comes first.
      ...Object.fromEntries(Object.entries(cost).filter(([label]) => label.includes("RSS"))),
      ...pss,
      ...cost,
      "API writes": cost["API writes"]! - changing.length * texts.length,
    };
  },
};
