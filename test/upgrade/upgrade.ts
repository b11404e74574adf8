// Replaces one process at a time under churn. After each, the churn stops, and the checks must hold.
import { setTimeout as sleep } from "node:timers/promises";
import { scoped } from "../../shared/util/signals.js";
import type { History } from "../soak/history.js";
import { seeded } from "../workload/random.js";
import { overlaps } from "../soak/overlaps.js";
import type { Client } from "../support/client.js";
import { converge, CONVERGE_MS, skippedFinalizers, wrongDeletes } from "./checker.js";
import { Churn } from "./churn.js";
import type { Fleet, Replica, Version } from "./fleet.js";
import { Followers } from "./followers.js";
import { restlessness } from "./rest.js";

/** Workers go first in both directions, so each version of the forwarder serves old, mixed and new workers. */
const ORDER: Replica[] = ["worker-0", "worker-1", "forwarder-0", "forwarder-1"];
const STAGES = (["checkout", "release"] as Version[]).flatMap((version) =>
  ORDER.map((replica) => ({ replica, version })),
);
/** How long the churn runs before a process is replaced, and after. */
const CHURN_MS = { before: 1500, after: 4000 };
const POLL_MS = 250;

export interface Setup {
  admin: Client;
  fleet: Fleet;
  history: History;
}

/** Stops at the first stage with a violation. */
export async function upgrade({ admin, fleet, history }: Setup, seed: string, say: (line: string) => void) {
  const churn = new Churn(admin, history, seeded(`${seed} churn`));
  const followers = new Followers(admin, seeded(`${seed} followers`));

  async function check(): Promise<string[]> {
    const deadline = performance.now() + CONVERGE_MS;
    const diverged = await converge(admin, churn);
    while ((await followers.divergences()).length > 0 && performance.now() < deadline) await sleep(POLL_MS);
    diverged.push(...(await followers.divergences()));
    const restless = diverged.length > 0 ? [] : await restlessness(admin, fleet);
    await history.catchUp();
    const { runs, steps, deletedByChurn } = history;
    return [
      ...(await fleet.badEnds()),
      ...diverged,
      ...restless,
      ...skippedFinalizers(steps, runs),
      ...wrongDeletes(steps, deletedByChurn),
      ...overlaps(runs, []).violations,
    ];
  }

  await Promise.all([churn.populate(), followers.populate()]);
  await Promise.all(ORDER.map((replica) => fleet.roll(replica, "release")));
  let violations = await check();

  for (const [index, { replica, version }] of STAGES.entries()) {
    if (violations.length > 0) break;
    await scoped([], async (churning) => {
      const rolling = sleep(CHURN_MS.before)
        .then(() => fleet.roll(replica, version))
        .then(() => sleep(CHURN_MS.after))
        .finally(() => churning.abort());
      await Promise.all([rolling, churn.run(churning.signal), followers.run(churning.signal)]);
    });
    violations = await check();
    say(`stage ${index + 1} of ${STAGES.length}, ${replica} to the ${version} (${fleet.describe()})`);
  }
  return { violations, changes: churn.changes + followers.changes };
}
