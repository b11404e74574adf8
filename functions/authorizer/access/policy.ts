// Splits the namespaces that a team asks for into those that it is granted, and those that it is not.
import { groupOf, type KindRef, type Resource } from "../../../shared/api/objects.js";
import type { Decision } from "../../../shared/protocol/grants.js";
import { nameOf, type ServiceAccount } from "../../../shared/protocol/identity.js";
import type { Namespaces } from "../../../shared/protocol/scope.js";
import type { NamespaceIndex } from "../plan/namespaces.js";
import type { Rbac } from "./rbac.js";
import type { Verdicts } from "./verdicts.js";

export interface AccessRequest {
  kind: KindRef;
  resource: Resource;
  /** [""] for a cluster-scoped kind. */
  namespaces: Namespaces;
  /** The worker named these namespaces itself. */
  named: boolean;
}

export interface AccessPolicy {
  decide(request: AccessRequest): Decision[];
  /** How many verdicts the decisions of this round have rested on. */
  consulted: number;
  /** Called after each round of decisions. */
  endRound(): void;
}

/** For a single team, which is the forwarder's own identity: what that may not watch, its watch reports. */
export const allowAll: AccessPolicy = {
  decide: ({ kind, namespaces }) =>
    (namespaces === "*" ? ["*"] : namespaces).map((namespace) => ({ kind, namespace, state: "allowed" })),
  consulted: 0,
  endRound() {},
};

/** The team is granted what any of its members may list and watch. */
export function reviewedPolicy(
  membersNow: () => ServiceAccount[],
  verdicts: Verdicts,
  rbac: Rbac,
  index: NamespaceIndex,
): AccessPolicy {
  /** What was forbidden in the last round stays so while a new member is reviewed, and other grants go on. */
  let [wasForbidden, isForbidden] = [new Set<string>(), new Set<string>()];
  return {
    consulted: 0,

    endRound() {
      this.consulted = 0;
      [wasForbidden, isForbidden] = [isForbidden, new Set()];
      verdicts.forgetUnasked();
    },

    decide(request) {
      const { kind, namespaces, named } = request;
      const what = { group: groupOf(kind), resource: request.resource.plural };
      const members = membersNow();
      const review = (namespace: string, asked = members): Decision => {
        this.consulted++;
        const refusals = [];
        for (const account of asked) {
          const verdict = verdicts.get({ account, ...what, namespace });
          if (verdict?.allowed) return { kind, namespace, state: "allowed" };
          if (verdict) refusals.push(verdict);
        }
        const id = `${what.group} ${what.resource} ${namespace}`;
        if (refusals.length < asked.length && !wasForbidden.has(id))
          return { kind, namespace, state: "unknown", reason: verdicts.trouble };
        isForbidden.add(id);
        const reason =
          refusals.find(({ reason }) => reason)?.reason ?? missingRule(members, what, namespace === "");
        return { kind, namespace, state: "forbidden", reason };
      };
      const reason = rbac.trouble ?? verdicts.trouble ?? index.trouble;
      const unknown: Decision[] = [{ kind, namespace: "*", state: "unknown", reason }];
      if (rbac.coverage === "unknown") return unknown;

      // One answer for the whole cluster saves one for each namespace.
      const everywhere = review("");
      if (everywhere.state === "unknown") return unknown;
      if (everywhere.state === "allowed") return allowAll.decide(request);
      if (!request.resource.namespaced) return [everywhere];

      // Where RoleBindings can be seen, a member with none in a namespace needs no review, unless that was named.
      const bound = boundMembers(members, rbac);
      if (namespaces !== "*") {
        const unbound = { kind, state: "forbidden" as const, reason: missingRule(members, what, false) };
        return namespaces.map((namespace) =>
          named || !bound || bound.has(namespace)
            ? review(namespace, named ? members : bound?.get(namespace))
            : { ...unbound, namespace },
        );
      }
      const candidates = bound ? [...bound.keys()].sort() : index.matching("");
      if (candidates === "unknown") return unknown;
      if (!Array.isArray(candidates))
        return [
          {
            kind,
            namespace: "*",
            state: "forbidden",
            reason: `${everywhere.reason}, and ${candidates.reason}`,
          },
        ];
      return [
        ...candidates
          .map((namespace) => review(namespace, bound?.get(namespace)))
          .filter(({ state }) => state !== "forbidden"),
        { ...everywhere, namespace: "*" },
      ];
    },
  };
}

/** By namespace, the members that a RoleBinding there names. Undefined if RoleBindings cannot all be seen. */
function boundMembers(members: ServiceAccount[], rbac: Rbac): Map<string, ServiceAccount[]> | undefined {
  const bound = new Map<string, ServiceAccount[]>();
  for (const member of members) {
    const namespaces = rbac.boundIn(member);
    if (!namespaces) return undefined;
    for (const namespace of namespaces) bound.set(namespace, [...(bound.get(namespace) ?? []), member]);
  }
  return bound;
}

function missingRule(
  [first, ...others]: ServiceAccount[],
  { group, resource }: { group: string; resource: string },
  clusterWide: boolean,
): string {
  const who = first && others.length === 0 ? `ServiceAccount ${nameOf(first)}` : "every member of the team";
  const rule = `apiGroups: ["${group}"], resources: ["${resource}"], verbs: ["list", "watch"]`;
  return `${who} lacks {${rule}}${clusterWide ? " cluster-wide" : ""}`;
}
