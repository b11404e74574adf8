// What the commands all start from: an account's subscriptions, with their grants.
import type { Bus } from "../ports/bus.js";
import { type Grant, GrantTable } from "../protocol/grants.js";
import { describeKey, type Key } from "../protocol/keys.js";
import { isOverlong, parseSubject, subjects } from "../protocol/subjects.js";
import { type MergedSubscription, mergeRevisions } from "../protocol/subscription.js";
import { readGrants, readSubscriptions } from "../records/control.js";
import { readLease } from "../records/lease.js";
import { readStorage } from "./storage.js";

const MAX_FORWARDERS = 100;
/** A team can store more subjects than fit in memory. */
const MAX_KEYS = 500_000;

export interface RecordedSubscription extends MergedSubscription {
  /** What every forwarder has recorded. */
  recorded: GrantTable;
}

export interface GrantedSubscription extends RecordedSubscription {
  /** What those that are alive have. */
  inForce: GrantTable;
}

export interface AccountView {
  /** If any are missing, there is nothing else to read. */
  missingStreams: string[];
  subscriptions: GrantedSubscription[];
  forwarderAlive: boolean;
  /** What was left out, and why. */
  problems: string[];
  /** That the account is full, or nearly so. */
  storageWarnings: string[];
}

export async function readAccount(bus: Bus): Promise<AccountView> {
  const streams = await bus.streamNames();
  const missingStreams = ["EVENTS", "WORK", "LEASES", "CONTROL"].filter((name) => !streams.includes(name));
  if (missingStreams.length > 0)
    return { missingStreams, subscriptions: [], forwarderAlive: false, problems: [], storageWarnings: [] };

  const { valid, problems } = await readSubscriptions(bus);
  const found = await bus.subjects("LEASES", subjects.forwarder("*"), MAX_FORWARDERS);
  const leases = await Promise.all(found.slice(0, MAX_FORWARDERS).map((subject) => readLease(bus, subject)));
  const alive = leases
    .filter(({ heldFor }) => heldFor > 0)
    .map(({ subject }) => parseSubject.forwarder(subject));
  const records = await readGrants(bus);
  const { refusal, warnings: storageWarnings } = await readStorage(bus, alive.length > 0);
  // A forwarder cannot record that the account is full.
  const asItStands = (grant: Grant): Grant =>
    refusal && grant.state === "synced"
      ? { ...grant, state: "syncing", stale: true, reason: refusal }
      : grant;
  const subscriptions = mergeRevisions(valid).map((subscription) => {
    const own = records.filter((record) => record.subscription === subscription.id);
    const led = own.filter(({ forwarder }) => alive.includes(forwarder));
    return {
      ...subscription,
      recorded: new GrantTable(own.map(({ grants }) => grants)),
      inForce: new GrantTable(led.map(({ grants }) => grants.map(asItStands))),
    };
  });
  return { missingStreams, subscriptions, forwarderAlive: alive.length > 0, problems, storageWarnings };
}

/** The subscription's keys, in one namespace or in all. Of a function with a selector, only those that have run. */
export async function keysOf(bus: Bus, subscription: RecordedSubscription, within = "*"): Promise<Key[]> {
  const { function: fn, kinds, revisions } = subscription;
  const takesAll = revisions.every(({ selector }) => !selector);
  const found = [
    ...(await bus.subjects("LEASES", subjects.keysIn(fn, within), MAX_KEYS)),
    ...(takesAll ? await bus.subjects("EVENTS", subjects.events(kinds[0]!, within), MAX_KEYS) : []),
  ];
  const keys = found
    .filter((subject) => !parseSubject.isAside(subject) && !isOverlong(subject))
    .map((subject) => parseSubject.key(subject))
    .filter(({ namespace }) => serves(subscription, namespace));
  return [...new Map(keys.map((key) => [describeKey(key), key])).values()];
}

/** Whether its primaries in `namespace` are granted. "" is cluster scope. */
export function serves({ kinds, recorded }: RecordedSubscription, namespace: string): boolean {
  return recorded.allows(kinds[0]!, namespace);
}

/** Less to read than `readAccount`. */
export async function readRecorded(bus: Bus): Promise<RecordedSubscription[]> {
  const [{ valid }, records] = await Promise.all([readSubscriptions(bus), readGrants(bus)]);
  return mergeRevisions(valid).map((subscription) => ({
    ...subscription,
    recorded: new GrantTable(
      records.flatMap((one) => (one.subscription === subscription.id ? [one.grants] : [])),
    ),
  }));
}
