// Reads and prints one report for each team. `status` and `explain` share it.
import pLimit from "p-limit";
import { readTeamsFile } from "../../functions/authorizer/teams/file.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { messageOf } from "../../shared/api/errors.js";
import type { Bus } from "../../shared/ports/bus.js";
import { safeJson } from "../../shared/util/terminal.js";
import { natsFinder } from "./find-nats.js";
import { type KubeFlags, type NatsFlags, natsOf, type TeamFlags } from "./settings.js";

export interface StatusFlags extends KubeFlags, NatsFlags, TeamFlags {
  teams?: string;
  json?: boolean;
}

/** The name is null with neither a teams file nor --team. */
export type PerTeam<T> = { name: string | null } & (T | { error: string });

const TEAMS_AT_ONCE = 32;

/** Reads the one account, or that of each team, and prints the result. A team that fails hides no other. */
export async function reportOnTeams<T extends object>(
  flags: StatusFlags,
  client: string,
  read: (bus: Bus) => Promise<T>,
  render: (teams: PerTeam<T>[]) => string,
): Promise<void> {
  // The forwarder's Pod has a teams file in a variable, and the flag says what is wanted now.
  const file = flags.team ? undefined : flags.teams;
  const limit = pLimit(TEAMS_AT_ONCE);
  const failure = (error: unknown): { error: string } => ({ error: messageOf(error) });
  const teams: PerTeam<T>[] = file
    ? await Promise.all(
        (await readTeamsFile(file, natsOf(flags))).map(async ({ name, nats }) => ({
          name,
          ...(await limit(() => withNatsOnce(nats, client, read)).catch(failure)),
        })),
      )
    : [
        {
          name: flags.team || null,
          ...(await withNatsOnce(await natsFinder(flags, "viewer")(), client, read)),
        },
      ];
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => {});
  process.stdout.write(flags.json ? `${safeJson({ v: 1, teams }, 2)}\n` : render(teams));
  const unread = teams.filter((team) => "error" in team);
  if (unread.length > 0) throw new Error(`${unread.length} of ${teams.length} teams could not be read`);
}
