// The teams that a forwarder serves, from the cluster's Team objects.
import type { KubeObject } from "../../shared/api/objects.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import { aborted } from "../../shared/util/signals.js";
import { Informer } from "../authorizer/informer.js";
import type { TeamConfig } from "../authorizer/teams/file.js";
import type { Watches } from "../watch-forwarder/watch/watches.js";
import { BUILT_IN } from "./accounts/ids.js";
import { bearer, type Keys } from "./accounts/keys.js";
import { oldestFirst, openAccountOf, Team } from "./kind.js";

/** The ServiceAccount of `sluice teams`, in the platform's namespace. */
const RECONCILER = "teams";

/** Reports the teams at each change, until `signal` aborts. The forwarder signs its own logins. */
export async function followTeamObjects(
  { keys, namespace, nats }: { keys: Keys; namespace: string; nats: NatsSettings },
  source: { watches: Watches; signal: AbortSignal },
  report: (teams: TeamConfig[]) => void,
): Promise<void> {
  const platform: TeamConfig = {
    name: "_platform",
    members: [{ namespace, name: RECONCILER }],
    nats: { ...nats, jwt: bearer(keys.platform, BUILT_IN.platform, "forwarder") },
  };
  function configOf(team: Team): TeamConfig | undefined {
    const account = openAccountOf(team);
    return (
      account && {
        name: team.metadata.name,
        members: account.members.map(({ namespace, name }) => ({ namespace, name })),
        nats: { ...nats, jwt: bearer(keys.of(account.teamUid, "forwarder"), account.id, "forwarder") },
        isTeamObject: true,
      }
    );
  }
  const extract = (object: KubeObject) => ({ ...(object as Team), config: configOf(object as Team) });
  const informer = new Informer(Team, "", source, extract, () => {
    if (informer.state === "known")
      report([platform, ...oldestFirst(informer.values()).flatMap(({ config }) => config ?? [])]);
  });
  report([platform]);
  await aborted(source.signal);
}
