// What a subscription is granted, and what it asked for that no running forwarder has answered.
import { kindId } from "../api/objects.js";
import {
  type Grant,
  type GrantState,
  shownState,
  unservedNamespaces,
  whyUndecided,
} from "../protocol/grants.js";
import type { MergedSubscription } from "../protocol/subscription.js";

export interface GrantStatus {
  kinds: string[];
  /** As in a grant: names, "*" for all others, or "" for cluster scope. */
  namespaces: string[];
  state: GrantState | "stale" | "unserved";
  reason?: string | undefined;
}

/** Faults come first, and kinds that fare alike share an entry. */
export function grantStatus({ kinds, scope }: MergedSubscription, grants: Grant[]): GrantStatus[] {
  const rows: GrantStatus[] = grants
    .filter(({ namespaces }) => namespaces.length > 0)
    .map((grant) => ({
      kinds: [kindId(grant.kind)],
      namespaces: grant.namespaces,
      state: shownState(grant),
      reason: grant.reason,
    }));
  for (const kind of kinds) {
    const namespaces = unservedNamespaces(kind, scope, grants);
    const reason =
      whyUndecided(kind, grants) ??
      `served by no forwarder${scope.selector ? ", or the selector matches nothing" : ""}`;
    if (namespaces.length > 0) rows.push({ kinds: [kindId(kind)], namespaces, state: "unserved", reason });
  }

  const merged = new Map<string, GrantStatus>();
  for (const row of rows) {
    const id = JSON.stringify([row.state, row.reason, row.namespaces]);
    merged.set(id, { ...row, kinds: [...new Set([...(merged.get(id)?.kinds ?? []), ...row.kinds])] });
  }
  const order = ["unserved", "conflict", "kind-missing", "forbidden", "stale", "syncing", "synced"];
  return [...merged.values()].sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
}
