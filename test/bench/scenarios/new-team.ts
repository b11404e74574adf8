// A team asks for kinds that the forwarder already watches for another. What does the API server see of that?
import { eventually } from "../../support/wait.js";
import { PATIENCE_MS } from "../fleet.js";
import { tenancy } from "../tenancy.js";
import type { SharedScenario } from "../trial.js";

export const newTeam: SharedScenario = {
  name: "new-team",
  contenders: ["sluice"],
  objects: 100,
  async setUp(trial) {
    const { teams, startForwarder } = await tenancy(trial, { watchesRbac: true, scoped: false });
    startForwarder();
    async function join() {
      const { subscribe, notes, namespaces } = teams.pop()!;
      await eventually(subscribe);
      await eventually(async () => (await notes()) === namespaces.length - 1, PATIENCE_MS);
      await trial.rest();
      return { lists: (await trial.stage.requests()).lists, watches: await trial.stage.steadyWatches() };
    }

    let after = await join();
    return async () => {
      const before = { watches: after.watches, lists: (await trial.stage.requests()).lists };
      after = await join();
      return {
        "team added: new watches": after.watches - before.watches,
        "team added: lists": after.lists - before.lists,
      };
    };
  },
};
