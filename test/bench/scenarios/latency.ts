// All is converged, and specs change at a steady rate. How long from sending a change until its status shows?
import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "../statistics.js";
import type { Scenario } from "../trial.js";

const CHANGES = 300;
const PER_SECOND = 20;

export const latency: Scenario = {
  name: "latency",
  contenders: [
    "ceiling",
    "informer",
    "raw informer",
    "go controller",
    "release",
    "sluice",
    "sluice on 3 nats",
  ],
  needsWarmUp: true,
  async measure(trial) {
    const { notes, controller, judge, converge } = await trial.prepare();
    await converge();

    // Each change leaves on time whatever became of the last, so a stall shows in all that it delays.
    const change = async (note: any, index: number): Promise<number> => {
      await sleep((index * 1000) / PER_SECOND);
      const text = `changed ${index}`;
      const seen = judge.sees(note, text);
      const start = performance.now();
      const changed = await trial.stage.client.patch(note, { spec: { text } });
      controller.tell?.([changed]);
      return (await seen) - start;
    };
    const changing = notes.slice(0, CHANGES);
    const [waits, cost] = await trial.costOf(() => Promise.all(changing.map(change)), "now");
    await trial.stage.verify(notes.length);
    return {
      "change to status, p50 (ms)": percentile(waits, 50),
      "change to status, p99 (ms)": percentile(waits, 99),
      ...cost,
      "API writes": cost["API writes"]! - changing.length,
    };
  },
};
