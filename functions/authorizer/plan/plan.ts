// Decides what each of a team's subscriptions is to be granted, from what is known now. It makes no request and
// waits for nothing: what is not known yet is "unknown", and is decided in a later round.
import type { KindRef } from "../../../shared/api/objects.js";
import type { Decision } from "../../../shared/protocol/grants.js";
import type { Namespaces, Scope } from "../../../shared/protocol/scope.js";
import type { MergedSubscription } from "../../../shared/protocol/subscription.js";
import type { AccessPolicy } from "../access/policy.js";
import { claimId, type Claims, type TeamClaims } from "./claims.js";
import type { Kinds } from "./kinds.js";
import type { NamespaceIndex, Resolved } from "./namespaces.js";

const MAX_KINDS = 128;
/** Subscriptions times kinds times namespaces. */
const MAX_DECISIONS = 50_000;
/** A subscription's grants are one message, and NATS takes 1 MiB. */
const MAX_NAME_BYTES = 1_000_000;

export interface Planned {
  subscription: MergedSubscription;
  decisions: Decision[];
}

export interface PlanInputs {
  team: string;
  kinds: Kinds;
  namespaces: NamespaceIndex;
  policy: AccessPolicy;
  claims: Claims;
}

export function allowedBy(plan: Planned[]): Decision[] {
  return plan.flatMap(({ decisions }) => decisions.filter(({ state }) => state === "allowed"));
}

/** One subscription's decisions, by kind. A kind whose namespaces no longer fit its record is forbidden. */
function fitting(byKind: Decision[][]): Decision[][] {
  let room = MAX_NAME_BYTES;
  return byKind.map((decisions) => {
    const known = decisions.filter(({ state }) => state !== "unknown");
    const bytes = known.reduce((sum, { namespace }) => sum + namespace.length + '"",'.length, 0);
    if (bytes <= room || decisions.length === 1) {
      room -= bytes;
      return decisions;
    }
    const reason = "the function's namespaces, named once for each kind, take over 1 MB: narrow its scope";
    return decisions.slice(0, 1).map(({ kind }) => ({ kind, namespace: "*", state: "forbidden", reason }));
  });
}

export function plan(
  subscriptions: MergedSubscription[],
  { team, kinds, namespaces: index, policy, claims }: PlanInputs,
): Planned[] {
  const kindsSeen = new Set<string>();
  const claimed: TeamClaims = new Map();
  let left = MAX_DECISIONS;
  let complete = true;

  const scopes = new Map<Scope, Resolved<Namespaces>>();

  function namespacesOf(scope: Scope): Resolved<Namespaces> {
    const namespaces = scopes.get(scope) ?? index.resolve(scope);
    // Each term of a selector is tried on every namespace.
    if (!scopes.has(scope)) left -= 10 * (scope.selector?.split(",").length ?? 0);
    scopes.set(scope, namespaces);
    return namespaces;
  }

  function decide({ scope }: MergedSubscription, kind: KindRef): Decision[] {
    const all = (rest: Omit<Decision, "kind" | "namespace">): Decision[] => [
      { kind, namespace: "*", ...rest },
    ];
    const id = `${kind.apiVersion} ${kind.kind}`;
    if (!kindsSeen.has(id) && kindsSeen.size >= MAX_KINDS)
      return all({ state: "forbidden", reason: `the team asks for more than ${MAX_KINDS} kinds` });
    kindsSeen.add(id);

    const resource = kinds.get(kind);
    if (resource === "unknown") return all({ state: "unknown", reason: kinds.troubleOf(kind) });
    if ("state" in resource) return all(resource);
    const tooMany = all({
      state: "forbidden",
      reason: `the team asks for more than ${MAX_DECISIONS} grants`,
    });
    if (left <= 0 || policy.consulted >= MAX_DECISIONS) return tooMany;
    const namespaces = resource.namespaced ? namespacesOf(scope) : [""];
    if (namespaces === "unknown") return all({ state: "unknown", reason: index.trouble });
    if (namespaces !== "*" && "state" in namespaces) return all(namespaces);
    const decisions = policy.decide({ kind, resource, namespaces, named: scope.namespaces !== undefined });
    left -= Math.max(decisions.length, scope.namespaces?.length ?? 0);
    return decisions;
  }

  const planned = subscriptions.map((subscription) => {
    const [primary = [], ...others] = fitting(subscription.kinds.map((kind) => decide(subscription, kind)));
    for (const { kind, namespace, state } of primary) {
      const id = claimId(subscription.function, kind);
      if (state === "allowed") claimed.set(id, (claimed.get(id) ?? new Set()).add(namespace));
      if (state === "unknown") complete = false;
    }
    return {
      subscription,
      decisions: [claims.withoutConflicts(team, subscription.function, primary), ...others].flat(),
    };
  });
  kinds.endRound();
  policy.endRound();
  claims.report(team, claimed, complete);
  return planned;
}
