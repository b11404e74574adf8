// Makes up for what the Team function could not do. It needs no forwarder, and acts only on what two rounds in a row find.
//
// - A NATS node that was down while a Team was deleted brings the account back, and a Team whose finalizer was removed
//   by hand leaves one behind. At the first sight, such a node may still need the account to drop its streams.
// - While no forwarder wakes the function, a member that was taken out of the spec would stay connected.
import { type LoopContext, supervise } from "../../shared/loops/supervise.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import type { Accounts } from "./accounts/accounts.js";
import { accountOf, Team } from "./kind.js";
import { names } from "./share.js";

const EVERY_MS = 10_000;

export function sweep(api: KubeApi, accounts: Accounts, context: LoopContext): Promise<void> {
  const { clock, log, signal } = context;
  const isGone = async (name: string): Promise<boolean> =>
    !(await api.get({ ...Team, namespace: "", name }, signal));

  async function destroy(name: string): Promise<void> {
    // The Team may be made again at any moment.
    if (await isGone(name)) await accounts.empty(name);
    if (!(await isGone(name))) return;
    await accounts.delete(name);
    log.info({ team: name }, "destroyed the account of a Team that is gone");
  }

  let lastFound = new Map<string, unknown>();
  return supervise(context, async (healthy) => {
    const teams = await api.list(Team, { namespace: "", signal });
    const found = new Map<string, () => Promise<void>>();
    for (const name of await accounts.others(teams.map(({ metadata }) => metadata.name)))
      found.set(name, () => destroy(name));
    for (const team of teams as unknown as Team[]) {
      const { name, resourceVersion, deletionTimestamp } = team.metadata;
      const account = accountOf(team);
      const members = account?.members.filter((member) => !deletionTimestamp && names(team, member)) ?? [];
      if (account && members.length < account.members.length)
        found.set(`${name} ${resourceVersion}`, () => accounts.admit(name, { ...account, members }));
    }
    const due = [...found].filter(([id]) => lastFound.has(id));
    lastFound = found;
    const failed = (await Promise.allSettled(due.map(([, mend]) => mend()))).find(
      ({ status }) => status === "rejected",
    );
    await clock.sleep(EVERY_MS, signal);
    if (failed) throw (failed as PromiseRejectedResult).reason;
    healthy();
  });
}
