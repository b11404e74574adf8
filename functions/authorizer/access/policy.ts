// Splits the namespaces that a team asks for into those that it is granted, and those that it is not.
import { groupOf, type KindRef, type Resource } from "../../../shared/api/objects.js";
import type { Decision } from "../../../shared/protocol/grants.js";
import type { ServiceAccount } from "../../../shared/protocol/identity.js";
import type { Namespaces } from "../../../shared/protocol/scope.js";
import type { NamespaceIndex } from "../plan/namespaces.js";
import type { Rbac } from "./rbac.js";
import { missingRule, type Verdicts } from "./verdicts.js";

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

export function reviewedPolicy(
  account: ServiceAccount,
  verdicts: Verdicts,
  rbac: Rbac,
  index: NamespaceIndex,
): AccessPolicy {
  return {
    consulted: 0,

    endRound() {
      this.consulted = 0;
      verdicts.forgetUnasked();
    },

    decide(request) {
      const { kind, namespaces, named } = request;
      const what = { group: groupOf(kind), resource: request.resource.plural };
      const review = (namespace: string): Decision => {
        this.consulted++;
        const verdict = verdicts.get({ ...what, namespace });
        if (!verdict) return { kind, namespace, state: "unknown", reason: verdicts.trouble };
        return verdict.allowed
          ? { kind, namespace, state: "allowed" }
          : { kind, namespace, state: "forbidden", reason: verdict.reason };
      };
      const reason = rbac.trouble ?? verdicts.trouble ?? index.trouble;
      const unknown: Decision[] = [{ kind, namespace: "*", state: "unknown", reason }];
      if (rbac.coverage === "unknown") return unknown;

      // One answer for the whole cluster saves one for each namespace.
      const everywhere = review("");
      if (everywhere.state === "unknown") return unknown;
      if (everywhere.state === "allowed") return allowAll.decide(request);
      if (!request.resource.namespaced) return [everywhere];

      // Where RoleBindings can be seen, a namespace with none for the account needs no review, unless it was named.
      const bound = rbac.boundIn(account);
      if (namespaces !== "*") {
        const unbound = { kind, state: "forbidden" as const, reason: missingRule(account, what, false) };
        return namespaces.map((namespace) =>
          named || !bound || bound.has(namespace) ? review(namespace) : { ...unbound, namespace },
        );
      }
      const candidates = bound ? [...bound].sort() : index.matching("");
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
        ...candidates.map(review).filter(({ state }) => state !== "forbidden"),
        { ...everywhere, namespace: "*" },
      ];
    },
  };
}
