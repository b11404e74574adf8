// `sluice status`: the state of one account. The team may have written anything there, so all is parsed and bounded.
import { messageOf } from "../api/errors.js";
import type { Bus } from "../ports/bus.js";
import { consumersOfAll } from "../protocol/consumers.js";
import { describeCrashes, isBlamed } from "../protocol/crashes.js";
import type { Key } from "../protocol/keys.js";
import { asMemo } from "../protocol/memo.js";
import type { Scope } from "../protocol/scope.js";
import { parseSubject, subjects } from "../protocol/subjects.js";
import { type LeaseRecord, recordOf } from "../records/lease.js";
import { hasWorkers } from "../records/presence.js";
import { backlogOf } from "../records/work.js";
import { oneLine } from "../util/terminal.js";
import { readAccount } from "./account.js";
import { type GrantStatus, grantStatus } from "./grant-status.js";

const MAX_KEYS_READ = 100_000;
const MAX_FAILING_KEYS = 100;

export interface FailingKey {
  namespace: string;
  name: string;
  /** It is not retried until it changes. */
  terminal: boolean;
  failures: number;
  error: string;
}

export interface FunctionStatus {
  name: string;
  scope: Scope;
  subscription: string;
  /** The durable consumers, whose lag a scaler reads. */
  consumers: { stream: string; name: string }[];
  workersAlive: boolean;
  /** Events and work that are not yet acknowledged. */
  backlog: number;
  grants: GrantStatus[];
  failing: { count: number; keys: FailingKey[] };
}

export interface AccountStatus {
  forwarderAlive: boolean;
  functions: FunctionStatus[];
  warnings: string[];
}

export async function readStatus(bus: Bus): Promise<AccountStatus> {
  const { missingStreams, subscriptions, forwarderAlive, problems, storageWarnings } = await readAccount(bus);
  const warnings = [...storageWarnings, ...problems];
  if (missingStreams.length > 0) {
    const warning = `streams are missing (${missingStreams.join(", ")}): no forwarder or worker is using this account`;
    return { forwarderAlive, functions: [], warnings: [warning] };
  }

  const failing = await failingKeys(bus, warnings);
  const functions: FunctionStatus[] = [];
  for (const subscription of subscriptions) {
    const { id, scope, revisions, inForce } = subscription;
    const consumers = consumersOfAll(revisions);
    functions.push({
      name: subscription.function,
      scope,
      subscription: id,
      consumers: consumers.map(({ stream, name }) => ({ stream, name })),
      workersAlive: await hasWorkers(bus, revisions),
      backlog: await backlogOf(bus, consumers),
      grants: grantStatus(subscription, inForce.lists.flat()),
      failing: failing.get(id) ?? { count: 0, keys: [] },
    });
  }
  return { forwarderAlive, functions, warnings };
}

function failureOf({
  crashes,
  value,
}: LeaseRecord): (Omit<FailingKey, keyof Key> & { subscription: string }) | undefined {
  if (isBlamed(crashes)) {
    const { subscription = "", count } = crashes;
    return { subscription, terminal: false, failures: count, error: oneLine(describeCrashes(crashes)) };
  }
  const memo = asMemo(value);
  if (memo?.last.outcome !== "failed" && memo?.last.outcome !== "terminal") return undefined;
  const { subscription, failures, last } = memo;
  return { subscription, terminal: last.outcome === "terminal", failures, error: oneLine(last.error ?? "") };
}

/** By subscription. If they cannot all be read, the rest of the status is still worth having. */
async function failingKeys(bus: Bus, warnings: string[]): Promise<Map<string, FunctionStatus["failing"]>> {
  const found = new Map<string, FunctionStatus["failing"]>();
  // A key that runs during the scan comes by again.
  const seen = new Set<string>();
  const signal = AbortSignal.timeout(10_000);
  try {
    for await (const batch of bus.scan("LEASES", subjects.keysIn("*"), { signal })) {
      for (const message of batch) {
        const { subject } = message;
        if (seen.has(subject)) continue;
        if (seen.add(subject).size > MAX_KEYS_READ) throw new Error(`there are over ${MAX_KEYS_READ} keys`);
        const failed = failureOf(await recordOf(bus, subject, message));
        if (!failed) continue;
        const { subscription, ...failure } = failed;
        const failing = found.get(subscription) ?? { count: 0, keys: [] };
        found.set(subscription, failing);
        if (++failing.count <= MAX_FAILING_KEYS)
          failing.keys.push({ ...parseSubject.key(subject), ...failure });
      }
    }
  } catch (error) {
    warnings.push(`more keys may be failing than are counted: ${messageOf(error)}`);
  }
  return found;
}
