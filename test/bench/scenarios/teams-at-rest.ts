// Twenty teams have their objects, and nothing changes. How much CPU do the forwarder and NATS still use?
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../support/wait.js";
import { PATIENCE_MS } from "../fleet.js";
import { tenancy } from "../tenancy.js";
import type { Scenario } from "../trial.js";

/** Lets the work of the start end. A new forwarder checks EVENTS again after 15 s, and after a minute. */
const PAUSE_MS = 70_000;
/** One whole period of the forwarder's slowest regular job. */
const MEASURED_MS = 30_000;

export const teamsAtRest: Scenario = {
  name: "teams-at-rest",
  contenders: ["release", "sluice"],
  objects: 1000,
  onlyByName: true,
  async measure(trial) {
    const { teams, startForwarder } = await tenancy(trial, { watchesRbac: true, scoped: false });
    startForwarder();
    await Promise.all(teams.map((team) => eventually(team.subscribe)));
    for (const { notes, namespaces } of teams)
      await eventually(async () => (await notes()) === namespaces.length - 1, PATIENCE_MS);
    await sleep(PAUSE_MS);
    const load = await trial.loadOver(MEASURED_MS);

    // A forwarder that had stopped serving would be cheap too, so each team must still get what it is newly granted.
    await Promise.all(
      teams.map(async ({ notes, namespaces, bindingIn }) => {
        await trial.stage.client.apply(bindingIn(namespaces[0]!));
        await eventually(async () => (await notes()) === namespaces.length);
      }),
    );
    return load;
  },
};
