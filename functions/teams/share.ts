// Who gets what two Teams both ask for. A Team keeps what it has, and the rest goes to the oldest that asks.
// Each Team's run works this out from the same list, so two runs at once agree.
import { bytesOf } from "../authorizer/teams/format.js";
import { accountOf, type Member, oldestFirst, type Team } from "./kind.js";

export function names({ spec }: Team, { namespace, name }: Member): boolean {
  return spec.members.some(
    (one) => one.namespace === namespace || one.serviceAccount === `${namespace}/${name}`,
  );
}

/** The name of the Team that `member` belongs to. */
export function teamOf(member: Member, teams: Team[]): string | undefined {
  const ordered = oldestFirst(teams);
  const holder = ordered.find(
    (team) => names(team, member) && accountOf(team)?.members.some(({ uid }) => uid === member.uid),
  );
  const asker = ordered.find((team) => names(team, member) && !team.metadata.deletionTimestamp);
  return (holder ?? asker)?.metadata.name;
}

/** By name, each Team's bytes: what it asks for if that fits, or else what it has, which may be 0. */
export function shareStorage(teams: Team[], capacity: number): Map<string, number> {
  const held = (team: Team): number => accountOf(team)?.storageBytes ?? 0;
  let free = teams.reduce((rest, team) => rest - held(team), capacity);
  const shares = new Map<string, number>();
  for (const team of oldestFirst(teams)) {
    const more = team.metadata.deletionTimestamp ? 0 : (bytesOf(team.spec.storage) ?? Infinity) - held(team);
    const fits = more <= Math.max(0, free);
    // What a Team gives up is free only once its status says so.
    if (fits && more > 0) free -= more;
    shares.set(team.metadata.name, held(team) + (fits ? more : 0));
  }
  return shares;
}
