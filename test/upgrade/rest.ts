// Two versions that each undo the other's writes can look converged at any moment. What shows is that they never rest.
import { setTimeout as sleep } from "node:timers/promises";
import { ConfigMap } from "./churn.js";
import type { Client } from "../support/client.js";
import { Gadget, Widget } from "../support/kinds.js";
import type { Fleet } from "./fleet.js";

const QUIET_MS = 2000;
const ATTEMPTS = 10;

/** Waits for a spell with no run and no write. If none comes, resolves to what went on in the last attempt. */
export async function restlessness(admin: Client, fleet: Fleet): Promise<string[]> {
  const versions = async () =>
    (await Promise.all([Widget, Gadget, ConfigMap].map((kind) => admin.list(kind))))
      .flat()
      .map(({ kind, metadata }) => ({ name: `${kind} ${metadata.name}`, at: metadata.resourceVersion }));
  let found: string[] = [];
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const earlierVersions = new Set((await versions()).map(({ at }) => at));
    const earlierRuns = new Set(fleet.runs());
    await sleep(QUIET_MS);
    const written = (await versions()).filter(({ at }) => !earlierVersions.has(at));
    const runs = fleet.runs().filter((run) => !earlierRuns.has(run));
    found = [
      ...written.map(({ name }) => `${name} is still being written at rest`),
      ...new Set(runs.map(({ object }) => `${object} is still being run at rest`)),
    ];
    if (found.length === 0) break;
  }
  return found;
}
