// Processes are killed while specs change. Who waits, and for how long?
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../support/wait.js";
import { PEER_CONFIG_MAP, startGoPeer } from "../contenders/go-peer.js";
import { PATIENCE_MS, startFleet, timeChange, timeChanges } from "../fleet.js";
import { ConfigMap, keyOf, NAMESPACES } from "../stage.js";
import { percentile } from "../statistics.js";
import type { Figures, Scenario, Trial } from "../trial.js";

const PER_SECOND = 50;
const WAIT_MS = 100;
const SURVIVORS = ["worker-1", "worker-2"];
const VICTIM = "worker-3";
const LEADER_KILLED = "forwarder or leader killed: no service (s)";

export const failover: Scenario = {
  name: "failover",
  contenders: ["release", "sluice", "go peer"],
  objects: 500,
  measure: (trial) => (trial.contender === "go peer" ? ofGoPeer(trial) : ofSluice(trial)),
};

async function ofSluice(trial: Trial): Promise<Figures> {
  const notes = await trial.stage.populate(trial.options.objects);
  const [fleet, judge] = [await startFleet(trial, "waiting"), await trial.judge()];
  const converged = Promise.all(notes.map((note) => judge.sees(note, note.spec.text)));
  await fleet.forwarder("forwarder-1");
  await Promise.all([
    ...[...SURVIVORS, VICTIM].map((name) => fleet.worker(name, { WAIT_MS: `${WAIT_MS}` })),
    fleet.forwarder("forwarder-2", "standing by"),
    converged,
  ]);

  const [waits, { held, killedAt }] = await Promise.all([
    timeChanges(trial, judge, notes, "changed", PER_SECOND),
    sleep((notes.length * 200) / PER_SECOND).then(() => killWorker(trial)),
  ]);
  // Every change has been seen by now. A key that nobody ran again was finished, but for its log line.
  const runs = SURVIVORS.flatMap((name) => trial.logged(name, "reconciled")).filter(
    ({ time }) => Date.parse(time) > killedAt,
  );
  const ends = held.flatMap((key) => runs.find(({ object }) => object === key)?.time ?? []).map(Date.parse);
  assert(ends.length > 0, "no key of the killed worker was run again");
  const finishedMs = Math.max(...ends) - killedAt;
  const others = waits.filter((_, index) => !held.includes(keyOf(notes[index])));

  async function takeover(name: string, signal: NodeJS.Signals): Promise<number> {
    const start = performance.now();
    await trial.kill(name, signal);
    await timeChange(trial, judge, notes[0], signal);
    return (performance.now() - start) / 1000;
  }
  const killed = await takeover("forwarder-1", "SIGKILL");
  await fleet.forwarder("forwarder-3", "standing by");
  return {
    [LEADER_KILLED]: killed,
    "forwarder gets SIGTERM: no service (s)": await takeover("forwarder-2", "SIGTERM"),
    "worker killed: its keys finished (s)": finishedMs / 1000,
    "- keys that it held": held.length,
    "- other keys, p50 (ms)": percentile(others, 50),
    "- other keys, p99 (ms)": percentile(others, 99),
    "- other keys, slowest (ms)": percentile(others, 100),
  };
}

/** Kills a worker early in a run, and gives the keys that it had begun. */
async function killWorker(trial: Trial): Promise<{ held: string[]; killedAt: number }> {
  const begun = () => trial.logged(VICTIM, "began");
  await eventually(() => Date.now() - Date.parse(begun().at(-1)?.time) < WAIT_MS / 2);
  const killedAt = Date.now();
  await trial.kill(VICTIM);

  const held: string[] = begun().map(({ object }) => object);
  for (const { object } of trial.logged(VICTIM, "reconciled")) held.splice(held.indexOf(object), 1);
  assert(held.length > 0, "the worker held no key when it was killed");
  return { held, killedAt };
}

async function ofGoPeer(trial: Trial): Promise<Figures> {
  const { client } = trial.stage;
  const kept = { ...ConfigMap, name: PEER_CONFIG_MAP, namespace: NAMESPACES[0] };
  const leader = await startGoPeer(trial);
  await eventually(() => client.get(kept));
  await startGoPeer(trial);

  const start = performance.now();
  await leader.stop("SIGKILL");
  await client.delete(kept);
  await eventually(() => client.get(kept), PATIENCE_MS);
  return { [LEADER_KILLED]: (performance.now() - start) / 1000 };
}
