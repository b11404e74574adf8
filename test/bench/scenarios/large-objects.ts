// An owned kind has hundreds of large objects. Does any process outgrow its memory limit, or lose a lease?
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import pLimit from "p-limit";
import { eventually } from "../../support/wait.js";
import { SLUICE } from "../contenders/index.js";
import { PATIENCE_MS, startFleet, timeChange } from "../fleet.js";
import { ConfigMap, NAMESPACES } from "../stage.js";
import type { Scenario } from "../trial.js";
import { rssMiB } from "../usage.js";

const PEAK = new URL("../contenders/peak.mjs", import.meta.url).href;
const LIMIT_MIB = 512;

export const largeObjects: Scenario = {
  name: "large-objects",
  contenders: ["sluice"],
  objects: 500,
  rounds: 1,
  onlyByName: true,
  async measure(trial) {
    const { objects } = trial.options;
    const limit = pLimit(4);
    const writeAll = (letter: string) =>
      Promise.all(
        Array.from({ length: objects }, (_, index) =>
          limit(async () => {
            const metadata = { name: `large-${index}`, namespace: NAMESPACES[index % NAMESPACES.length] };
            await trial.stage.client.apply({
              ...ConfigMap,
              metadata,
              data: { filler: letter.repeat(400_000) },
            });
          }),
        ),
      );
    const [note] = await trial.stage.populate(NAMESPACES.length);
    await writeAll("a");
    const fleet = await startFleet(trial, "function");
    const judge = await trial.judge();

    const start = performance.now();
    const pids = { forwarder: await fleet.forwarder("forwarder"), worker: await fleet.worker("worker") };
    await eventually(() => trial.logged("forwarder", "forwarding").length > 0, PATIENCE_MS);
    const listSeconds = (performance.now() - start) / 1000;
    await timeChange(trial, judge, note, "after the list");
    const afterList = rssMiB(pids.forwarder, "peak");
    const { last_seq: listed } = await fleet.state("EVENTS");
    await writeAll("b");
    await eventually(async () => (await fleet.state("EVENTS")).last_seq >= listed + objects, PATIENCE_MS);
    await timeChange(trial, judge, note, "after the changes");

    const args = [`--import=${PEAK}`, SLUICE, "status", "--nats-url", fleet.nats.url];
    const status = spawnSync(process.execPath, args, {
      stdio: ["ignore", "pipe", "pipe", "pipe"],
      encoding: "utf8",
    });
    assert.match(status.stdout, /synced/);
    const peaks = {
      "forwarder peak RSS after the list (MiB)": afterList,
      "forwarder peak RSS after every object has changed (MiB)": rssMiB(pids.forwarder, "peak"),
      "worker peak RSS (MiB)": rssMiB(pids.worker, "peak"),
      "status peak RSS (MiB)": Number(/^VmHWM:\s*(\d+)/m.exec(status.output[3]!)![1]) / 1024,
    };
    assert(Math.max(...Object.values(peaks)) < LIMIT_MIB, JSON.stringify(peaks));
    const logged = trial.logged("forwarder", "").map(({ msg }) => msg);
    assert.equal(trial.logged("forwarder", "active").length, 1, `it stopped leading:\n${logged.join("\n")}`);
    return { "first list (s)": listSeconds, ...peaks };
  },
};
