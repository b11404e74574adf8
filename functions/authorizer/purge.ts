// Takes out of a team's account whatever no grant covers. It writes no tombstones: not visible is not gone.
import { kindId, type KindRef } from "../../shared/api/objects.js";
import { type Bus, CODES, type StreamName, tolerating } from "../../shared/adapters/nats/jetstream.js";
import { type GrantsRecord, readGrants } from "../../shared/records/control.js";
import { awaitCopies, inHistory } from "../../shared/adapters/nats/history.js";
import { kindTokens, namespaceOfToken, subjects } from "../../shared/protocol/subjects.js";
import { type Grant, GrantTable } from "../../shared/protocol/grants.js";
import { functionOf } from "../../shared/protocol/subscription.js";

/** How many subjects are looked at. A team can store more than fit in memory. */
const MAX_SUBJECTS = 1_000_000;

/** What is to stay. */
interface Holdings {
  /** The grants now in force, of every forwarder. */
  records: GrantsRecord[];
  /** A feed of all namespaces also fills those that a conflict has taken from its function. */
  isFed: (kind: KindRef, namespace: string) => boolean;
}

/** Purges each of `namespaces` that `keep` does not want; for "*", each that has a message. */
async function purgeUnless(
  bus: Bus,
  stream: StreamName,
  filter: (namespace: string) => string,
  namespaces: string[],
  keep: (namespace: string) => boolean,
): Promise<void> {
  if (namespaces.includes("*")) {
    // The namespace is the one token in which two namespaces' filters differ.
    const place = filter("")
      .split(".")
      .findIndex((token, index) => token !== filter("*").split(".")[index]);
    const found = await bus.subjects(stream, filter("*"), MAX_SUBJECTS);
    namespaces = [...new Set(found.map((subject) => namespaceOfToken(subject.split(".")[place] ?? "")))];
  }
  for (const namespace of namespaces) if (!keep(namespace)) await bus.purge(stream, filter(namespace));
}

/** An account need not have HISTORY. */
const unlessMissing = tolerating(CODES.streamMissing);

export async function purgeLost(
  bus: Bus,
  subscription: string,
  primary: Grant["kind"] | undefined,
  lost: Grant[],
  { records, isFed }: Holdings,
): Promise<void> {
  if (lost.length === 0) return;
  const table = (wanted: (record: GrantsRecord) => boolean): GrantTable =>
    new GrantTable(records.filter(wanted).map(({ grants }) => grants));
  const fn = functionOf(subscription);
  const ofTeam = table(() => true);
  const ofFunction = table((record) => functionOf(record.subscription) === fn);
  const ofSubscription = table((record) => record.subscription === subscription);

  for (const { kind, namespaces } of lost) {
    const keep = (name: string): boolean => ofTeam.allows(kind, name) || isFed(kind, name);
    await purgeUnless(bus, "EVENTS", (name) => subjects.events(kind, name), namespaces, keep);
    await awaitCopies(bus);
    await purgeUnless(
      bus,
      "HISTORY",
      (name) => inHistory(subjects.events(kind, name)),
      namespaces,
      keep,
    ).catch(unlessMissing);
    if (!primary || kindId(kind) !== kindId(primary)) continue;
    const queues: [StreamName, (namespace: string) => string, GrantTable][] = [
      ["WORK", (name) => subjects.workIn(subscription, "*", name), ofSubscription],
      ["TIMERS", (name) => subjects.timersIn(subscription, name), ofSubscription],
      // With its lease gone, a run that is under way aborts. With its memo gone, the key runs if it is granted again.
      ["LEASES", (name) => subjects.keysIn(fn, name), ofFunction],
      ["READERS", (name) => subjects.readersIn(fn, name), ofFunction],
    ];
    for (const [stream, filter, grants] of queues)
      await purgeUnless(bus, stream, filter, namespaces, (name) => grants.allows(kind, name));
  }
}

/** Looks through all of EVENTS and HISTORY, in case an earlier forwarder stopped between losing a grant and purging it. */
export async function purgeStrays(bus: Bus, forwarder: string, known: GrantsRecord[]): Promise<void> {
  await purgeStraysOf(bus, "EVENTS", forwarder, known);
  await purgeStraysOf(bus, "HISTORY", forwarder, known).catch(unlessMissing);
}

async function purgeStraysOf(
  bus: Bus,
  stream: StreamName,
  forwarder: string,
  known: GrantsRecord[],
): Promise<void> {
  const found = await bus.subjects(stream, `${stream.toLowerCase()}.*.*.*.*`, MAX_SUBJECTS);
  // A forwarder of another scope records a grant before it publishes under it, so its grants are read second.
  const others = (await readGrants(bus)).filter((record) => record.forwarder !== forwarder);
  const records = [...known, ...others];
  const table = new GrantTable(records.map(({ grants }) => grants));
  const kinds = new Map(
    records.flatMap(({ grants }) => grants.map(({ kind }) => [kindTokens(kind), kind] as const)),
  );
  for (const prefix of new Set(found.map((subject) => subject.slice(0, subject.lastIndexOf("."))))) {
    const [, namespace = "", ...tokens] = prefix.split(".");
    const kind = kinds.get(tokens.join("."));
    if (!kind || !table.allows(kind, namespaceOfToken(namespace))) await bus.purge(stream, `${prefix}.*`);
  }
}
