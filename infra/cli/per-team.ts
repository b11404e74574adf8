// Reads and prints one report for each team. `status` and `explain` share it.
import pLimit from "p-limit";
import { readTeamsFile } from "../../functions/authorizer/teams/file.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { messageOf } from "../../shared/api/errors.js";
import type { Bus } from "../../shared/ports/bus.js";
import { safeJson } from "../../shared/util/terminal.js";
import { type FindNats, natsFinder } from "./find-nats.js";
import { type KubeFlags, type NatsFlags, natsOf, type TeamFlags } from "./settings.js";

export interface StatusFlags extends KubeFlags, NatsFlags, TeamFlags {
  teams?: string;
  json?: boolean;
}

/** The name is null with neither a teams file nor --team. */
export type PerTeam<T> = { name: string | null } & (T | { error: string });

const TEAMS_AT_ONCE = 32;

/** The accounts that the flags name. */
export async function accountsOf(flags: StatusFlags): Promise<{ name: string | null; find: FindNats }[]> {
  if (!hasTeamsFile(flags)) return [{ name: flags.team || null, find: natsFinder(flags, "viewer") }];
  const teams = await readTeamsFile(flags.teams!, natsOf(flags));
  return teams.map(({ name, nats }) => ({ name, find: () => Promise.resolve(nats) }));
}

/** The forwarder's Pod has a teams file in a variable, and --team says what is wanted now. */
const hasTeamsFile = ({ team, teams }: StatusFlags): boolean => Boolean(teams) && !team;

/** Reads the one account, or that of each team, and prints the result. A team that fails hides no other. */
export async function reportOnTeams<T extends object>(
  flags: StatusFlags,
  client: string,
  read: (bus: Bus) => Promise<T>,
  render: (teams: PerTeam<T>[]) => string,
): Promise<void> {
  const failure = (error: unknown): { error: string } => {
    if (!hasTeamsFile(flags)) throw error;
    return { error: messageOf(error) };
  };
  const limit = pLimit(TEAMS_AT_ONCE);
  const teams: PerTeam<T>[] = await Promise.all(
    (await accountsOf(flags)).map(async ({ name, find }) => ({
      name,
      ...(await limit(async () => withNatsOnce(await find(), client, read)).catch(failure)),
    })),
  );
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => {});
  process.stdout.write(flags.json ? `${safeJson({ v: 1, teams }, 2)}\n` : render(teams));
  const unread = teams.filter((team) => "error" in team);
  if (unread.length > 0) throw new Error(`${unread.length} of ${teams.length} teams could not be read`);
}
