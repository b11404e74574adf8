// From the members that a Team names to the ServiceAccounts that it gets.
import type { Context, KubeObject } from "../../shared/index.js";
import { nameOf } from "../../shared/protocol/identity.js";
import { MAX_MEMBERS, accountOf, type Member, type Team } from "./kind.js";
import { teamOf } from "./share.js";

export const ServiceAccount = { apiVersion: "v1", kind: "ServiceAccount" } as const;

export interface Problem {
  reason: string;
  message: string;
}

export async function resolveMembers(
  ctx: Context,
  team: Team,
  teams: Team[],
): Promise<{ members: Member[]; problems: Problem[] }> {
  const found = new Map<string, Member>();
  const add = ({ metadata: { namespace = "", name, uid = "" } }: Pick<KubeObject, "metadata">): unknown =>
    found.set(nameOf({ namespace, name }), { namespace, name, uid });
  const missing: Problem[] = [];
  for (const { serviceAccount, namespace } of team.spec.members) {
    const [home = "", name = ""] = serviceAccount?.split("/") ?? [];
    const accounts = namespace
      ? await ctx.list(ServiceAccount, { namespace, cached: true })
      : [await ctx.get(ServiceAccount, { namespace: home, name })].filter((one) => one !== undefined);
    accounts.forEach(add);
    const what = serviceAccount ?? `in the namespace ${namespace}`;
    if (accounts.length === 0)
      missing.push({ reason: "MemberMissing", message: `there is no ServiceAccount ${what}` });
  }

  const problems: Problem[] = [];
  const own = [...found.values()].filter((member) => {
    const owner = teamOf(member, teams);
    const isTaken = owner !== team.metadata.name;
    if (isTaken)
      problems.push({ reason: "MemberTaken", message: `${nameOf(member)} is a member of the Team ${owner}` });
    return !isTaken;
  });
  if (own.length > MAX_MEMBERS) {
    const message = `${own.length} ServiceAccounts are named, and a Team has at most ${MAX_MEMBERS}`;
    problems.push({ reason: "TooManyMembers", message });
  }
  // Newcomers must not push out those who are in.
  const isNew = ({ uid }: Member): number => Number(!accountOf(team)?.members.some((one) => one.uid === uid));
  const members = own.sort((a, b) => isNew(a) - isNew(b)).slice(0, MAX_MEMBERS);
  return {
    members: members.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1)),
    problems: [...problems, ...missing],
  };
}
