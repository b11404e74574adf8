// A NATS node that was down while a Team was deleted brings the account back, and a Team whose finalizer was removed
// by hand leaves one behind. This destroys the accounts that no Team has.
import { type LoopContext, supervise } from "../../shared/loops/supervise.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import type { Accounts } from "./accounts/accounts.js";
import { Team } from "./kind.js";

const EVERY_MS = 10_000;

export function sweep(api: KubeApi, accounts: Accounts, context: LoopContext): Promise<void> {
  const { clock, log, signal } = context;
  let suspects: string[] = [];
  return supervise(context, async (healthy) => {
    const teams = await api.list(Team, { namespace: "", signal });
    const found = await accounts.others(teams.map(({ metadata }) => metadata.name));
    // Only at the second sight: a node that has just come back needs the account while it drops the streams.
    for (const name of found.filter((name) => suspects.includes(name))) {
      if (await api.get({ ...Team, namespace: "", name }, signal)) continue;
      await accounts.destroy(name);
      log.info({ team: name }, "destroyed the account of a Team that is gone");
    }
    suspects = found;
    healthy();
    await clock.sleep(EVERY_MS, signal);
  });
}
