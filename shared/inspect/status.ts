// Reads the state of one account. The team may have written anything there, so all is parsed and bounded.
import { unescape } from "node:querystring";
import { z } from "zod";
import { messageOf } from "../api/errors.js";
import type { Bus } from "../adapters/nats/jetstream.js";
import { backlogOf, consumersOfAll } from "../protocol/consumers.js";
import { readGrants, readSubscriptions } from "../records/control.js";
import { readLease } from "../records/lease.js";
import { ALIVE_MS, lastHeartbeat } from "../records/presence.js";
import { scan } from "../adapters/nats/scan.js";
import { namespaceOfToken, subjects } from "../protocol/subjects.js";
import { asMemo } from "../protocol/memo.js";
import type { Scope } from "../protocol/scope.js";
import { demandsOf, subscriptionId } from "../protocol/subscription.js";
import { parseAs } from "../util/json.js";
import { oneLine } from "../util/terminal.js";
import { type GrantStatus, grantStatus } from "./grant-status.js";

const MAX_FORWARDERS = 100;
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

export async function missingStreams(bus: Bus): Promise<string[]> {
  const { streams } = await bus.api<{ streams: string[] | null }>("STREAM.NAMES");
  return ["EVENTS", "WORK", "LEASES", "CONTROL"].filter((name) => !streams?.includes(name));
}

export async function readStatus(bus: Bus): Promise<AccountStatus> {
  const missing = await missingStreams(bus);
  if (missing.length > 0) {
    const warning = `streams are missing (${missing.join(", ")}): no forwarder or worker is using this account`;
    return { forwarderAlive: false, functions: [], warnings: [warning] };
  }

  const { valid, problems: warnings } = await readSubscriptions(bus);
  const failing = await failingKeys(bus, warnings);
  const forwarders = await liveForwarders(bus);
  const records = (await readGrants(bus)).filter(({ forwarder }) =>
    forwarders.has(subjects.forwarder(forwarder)),
  );
  const functions: FunctionStatus[] = [];
  for (const demand of demandsOf(valid)) {
    const revisions = valid.filter((subscription) => subscriptionId(subscription) === demand.id);
    const grants = records.flatMap((record) => (record.subscription === demand.id ? record.grants : []));
    const keys = failing.get(demand.id) ?? { count: 0, keys: [] };
    const consumers = consumersOfAll(revisions);
    functions.push({
      name: demand.function,
      scope: demand.scope,
      subscription: demand.id,
      consumers: consumers.map(({ stream, name }) => ({ stream, name })),
      workersAlive: (await bus.now()) - (await lastHeartbeat(bus, revisions)) < ALIVE_MS,
      backlog: await backlogOf(bus, consumers),
      grants: grantStatus(demand, grants),
      failing: keys,
    });
  }
  return { forwarderAlive: forwarders.size > 0, functions, warnings };
}

/** The subjects of their leases. */
export async function liveForwarders(bus: Bus): Promise<Set<string>> {
  const found = await bus.subjects("LEASES", subjects.forwarder("*"), MAX_FORWARDERS);
  const leases = await Promise.all(found.slice(0, MAX_FORWARDERS).map((subject) => readLease(bus, subject)));
  return new Set(leases.filter(({ heldFor }) => heldFor > 0).map(({ subject }) => subject));
}

const KeyRecord = z.object({ value: z.unknown() });

/** By subscription. If they cannot all be read, the rest of the status is still worth having. */
async function failingKeys(bus: Bus, warnings: string[]): Promise<Map<string, FunctionStatus["failing"]>> {
  const found = new Map<string, FunctionStatus["failing"]>();
  // A key that runs during the scan comes by again.
  const seen = new Set<string>();
  const signal = AbortSignal.timeout(10_000);
  try {
    for await (const batch of scan(bus, "LEASES", subjects.keysIn("*"), { signal })) {
      for (const { subject, text } of batch) {
        if (seen.has(subject)) continue;
        if (seen.add(subject).size > MAX_KEYS_READ) throw new Error(`there are over ${MAX_KEYS_READ} keys`);
        const memo = asMemo(parseAs(KeyRecord, text)?.value);
        if (memo?.last.outcome !== "failed" && memo?.last.outcome !== "terminal") continue;
        const failing = found.get(memo.subscription) ?? { count: 0, keys: [] };
        found.set(memo.subscription, failing);
        if (++failing.count > MAX_FAILING_KEYS) continue;
        const [namespace = "", name = ""] = subject.split(".").slice(3);
        failing.keys.push({
          namespace: namespaceOfToken(namespace),
          name: unescape(name.replaceAll("_", ".").replaceAll("=", "%")),
          terminal: memo.last.outcome === "terminal",
          failures: memo.failures,
          error: oneLine(memo.last.error ?? ""),
        });
      }
    }
  } catch (error) {
    warnings.push(`more keys may be failing than are counted: ${messageOf(error)}`);
  }
  return found;
}
