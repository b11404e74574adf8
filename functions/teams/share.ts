// Who gets what two Teams both ask for. A Team keeps what it has. Free storage goes to the oldest that asks, and a
// free member to neither, since that would show its objects to the wrong team.
// Each Team's run works this out from the same list, so two runs at once agree.
import { nameOf, type ServiceAccount } from "../../shared/protocol/identity.js";
import { bytesOf } from "../authorizer/teams/format.js";
import { accountOf, oldestFirst, type Team } from "./kind.js";

export function names({ spec }: Team, { namespace, name }: ServiceAccount): boolean {
  return spec.members.some(
    (one) => one.namespace === namespace || one.serviceAccount === `${namespace}/${name}`,
  );
}

/** The Teams that have the best claim to `member`, by name. It belongs to one only if there is no other. */
export function claimantsOf(member: ServiceAccount, teams: Team[]): string[] {
  const askers = oldestFirst(teams).filter((team) => names(team, member));
  // By its name, so that a ServiceAccount that is made again stays where it was.
  const holder = askers.find((team) =>
    accountOf(team)?.members.some((one) => nameOf(one) === nameOf(member)),
  );
  return (holder ? [holder] : askers).map(({ metadata }) => metadata.name);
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
