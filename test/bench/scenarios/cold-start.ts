// The Notes exist and nothing runs. How long from starting the contender until every Note has its status?
import { eventually } from "../../support/wait.js";
import { ConfigMap } from "../stage.js";
import { percentile } from "../statistics.js";
import type { Scenario, Trial } from "../trial.js";

export const coldStart: Scenario = {
  name: "cold-start",
  contenders: [
    "ceiling",
    "informer",
    "raw informer",
    "go controller",
    "release",
    "sluice",
    "sluice in one process",
  ],
  needsWarmUp: true,
  async measure(trial) {
    const { notes, controller, converge } = await trial.prepare();
    const [waits, cost] = await trial.costOf(converge, "peak");
    await trial.stage.verify(notes.length);
    if (!controller.tell) await checkRepairs(trial, notes[0]);
    return {
      "converged (s)": percentile(waits, 100) / 1000,
      "first status (s)": percentile(waits, 0) / 1000,
      ...cost,
    };
  },
};

/** A controller that did not watch its ConfigMaps would have had less to do. */
async function checkRepairs({ stage: { client } }: Trial, note: any): Promise<void> {
  const child = { ...ConfigMap, name: note.metadata.name, namespace: note.metadata.namespace };
  for (const damage of [
    () => client.patch(child, { data: { text: "edited" } }),
    () => client.delete(child),
  ]) {
    await damage();
    await eventually(async () => (await client.get(child)).data.text === note.spec.text);
  }
}
