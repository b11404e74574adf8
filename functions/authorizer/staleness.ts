// Marks the grants whose objects are not being kept fresh. Such a grant is stored as "syncing" with a reason: it stays
// granted, so nothing is purged and no work is dropped, and every release can read it.
import type { Grant, SingleGrant } from "../../shared/protocol/grants.js";

/** With a watch for each namespace, each has words of its own. A subscription's grants must fit in one message. */
const MAX_REASONS = 20;
const OTHER_REASON = "its list or watch is failing too; the forwarder's log says why";

export function withTrouble(grant: SingleGrant, reason: string | undefined): SingleGrant {
  if (reason === undefined) return grant;
  if (grant.state === "synced") return { ...grant, state: "syncing", reason, stale: true };
  return grant.state === "syncing" ? { ...grant, reason } : grant;
}

/** The grant as it was before its trouble, and will be after it. */
export function withoutTrouble(grant: Grant): Grant {
  const { kind, namespaces, state, stale } = grant;
  return state === "syncing" ? { kind, namespaces, state: stale ? "synced" : "syncing" } : grant;
}

export function withFewReasons(grants: SingleGrant[]): SingleGrant[] {
  const kept = new Set<string>();
  return grants.map((grant) => {
    if (grant.state !== "syncing" || grant.reason === undefined) return grant;
    if (kept.size < MAX_REASONS) kept.add(grant.reason);
    return kept.has(grant.reason) ? grant : { ...grant, reason: OTHER_REASON };
  });
}
