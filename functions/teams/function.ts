// The function that reconciles each Team into a NATS account. `sluice teams` runs it, and also:
//
//   login/     answers NATS when a client shows a ServiceAccount token
//   sweep.ts   makes up for what this function could not do
//
// The forwarder serves the Teams whose status has an account (follow.ts).
import { messageOf } from "../../shared/api/errors.js";
import { isDnsLabel } from "../../shared/api/names.js";
import { type Context, defineFunction, type SluiceFunction } from "../../shared/index.js";
import { bytesOf } from "../authorizer/teams/format.js";
import type { Accounts } from "./accounts/accounts.js";
import { teamAccountId } from "./accounts/ids.js";
import { accountOf, Team } from "./kind.js";
import { type Problem, resolveMembers, ServiceAccount } from "./members.js";
import { applyRoles } from "./roles.js";
import { shareStorage } from "./share.js";
import { readUsage } from "./usage.js";

const PROBLEMS_SHOWN = 5;
/** For this long, someone is probably waiting for a new Team to be Ready. */
const YOUNG_MS = 30_000;

export interface Platform {
  accounts: Accounts;
  namespace: string;
  natsUrl: string;
}

const mebibytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)}Mi`;

export function teamFunction({ accounts, namespace, natsUrl }: Platform): SluiceFunction {
  return defineFunction({
    name: "teams",
    for: Team,
    watches: [{ kind: ServiceAccount }],
    // Nothing in NATS wakes a key, nor does a change to another Team.
    every: "15s",
    backoff: { first: "500ms", max: "10s" },

    async reconcile({ metadata: { name, uid = "" } }, ctx) {
      if (!isDnsLabel(name))
        return report(ctx, "Ready", [
          { reason: "BadName", message: 'a name is up to 63 of a-z, 0-9 and "-"' },
        ]);
      const teams = await ctx.list(Team);
      const team = teams.find(({ metadata }) => metadata.uid === uid);
      if (!team) return;

      const { members, problems } = await resolveMembers(ctx, team, teams, namespace);
      report(ctx, "MembersAccepted", problems);
      const capacity = await inNats(ctx, "read capacity", () => accounts.capacity());
      const shares = shareStorage(teams, capacity);
      const storageBytes = shares.get(name)!;
      const lack = storageProblems(team, shares, capacity);
      report(ctx, "StorageGranted", lack);
      if (storageBytes === 0) return report(ctx, "Ready", lack);

      // Nobody logs in before the status has the account. So whatever is in it now is an earlier Team's.
      const isNew = !accountOf(team);
      if (isNew) await inNats(ctx, "empty account", () => accounts.empty(name));
      const account = { id: teamAccountId(name), teamUid: uid, storageBytes, members };
      await inNats(ctx, "admit", () => accounts.admit(name, account));

      // From here on nothing may fail the run, or the forwarder would go on feeding a removed member's kinds.
      const failed = (reason: string) => (error: unknown) =>
        void problems.push({ reason, message: messageOf(error) });
      await applyRoles(ctx, name, namespace, natsUrl).catch(failed("ViewerRefused"));
      // Or the forwarders would race to create them, which on a cluster costs the loser a time-out. If it fails, they do.
      if (isNew)
        await ctx
          .effect("create streams", () => accounts.use(name, (bus) => bus.ensureStreams()))
          .catch(() => {});
      const usage = await ctx
        .effect("read usage", () => accounts.use(name, readUsage))
        .catch(failed("AccountUnreadable"));
      if (usage) report(ctx, "FunctionsFed", usage.refusals);
      problems.push(...(usage?.storageWarnings ?? []).map((message) => ({ reason: "StorageFull", message })));
      const isWaiting = usage?.isServed === false;
      if (isWaiting) problems.push({ reason: "NotServed", message: "no forwarder serves the account" });
      report(ctx, "Ready", [...lack, ...problems, ...(usage?.refusals ?? [])]);
      const isYoung = ctx.now().getTime() - Date.parse(team.metadata.creationTimestamp ?? "") < YOUNG_MS;
      return {
        status: { account, functions: usage?.functions, storageUsed: usage && mebibytes(usage.bytes) },
        requeueAfter: isWaiting ? (isYoung ? "300ms" : "5s") : undefined,
      };
    },

    async finalize({ metadata: { name } }, ctx) {
      await inNats(ctx, "empty account", () => accounts.empty(name));
      await inNats(ctx, "delete account", () => accounts.delete(name));
    },
  });
}

/** An effect whose failure shows in the condition Ready. The run still fails, and is retried. */
function inNats<T>(ctx: Context, name: string, call: () => Promise<T>): Promise<T> {
  return ctx.effect(name, call).catch((error: unknown) => {
    report(ctx, "Ready", [{ reason: "NatsError", message: messageOf(error) }]);
    throw error;
  });
}

function storageProblems({ metadata, spec }: Team, shares: Map<string, number>, capacity: number): Problem[] {
  const [asked, given = 0] = [bytesOf(spec.storage), shares.get(metadata.name)];
  if (asked === undefined)
    return [{ reason: "BadStorage", message: `${spec.storage} is not a size from 1M to 8000Ti` }];
  const others = [...shares.values()].reduce((sum, bytes) => sum + bytes, -given);
  if (given === asked && others + given <= capacity) return [];
  const message =
    `${spec.storage} does not fit: NATS has ${mebibytes(capacity)} for teams, and other Teams have ${mebibytes(others)}` +
    (given > 0 ? `; this one keeps ${mebibytes(given)}` : "");
  return [{ reason: "StorageExceeded", message }];
}

function report(ctx: Context, type: string, problems: Problem[]): void {
  const more = problems.length > PROBLEMS_SHOWN ? [`and ${problems.length - PROBLEMS_SHOWN} more`] : [];
  const messages = [...problems.slice(0, PROBLEMS_SHOWN).map(({ message }) => message), ...more];
  ctx.condition({
    type,
    status: problems.length === 0,
    reason: problems[0]?.reason ?? type,
    message: messages.join("; "),
  });
}
