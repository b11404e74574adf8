// Revocation: takes out of a team's account whatever no grant covers. It writes no tombstones, since workers would take
// those for deletions.
import { kindId, type KindRef } from "../../shared/api/objects.js";
import type { Bus } from "../../shared/ports/bus.js";
import { type Grant, GrantTable } from "../../shared/protocol/grants.js";
import { parseSubject, type StreamName, subjects } from "../../shared/protocol/subjects.js";
import { distinctKinds, functionOf } from "../../shared/protocol/subscription.js";
import { type GrantsRecord, readGrants } from "../../shared/records/control.js";

/** How many subjects are looked at. A team can store more than fit in memory. */
const MAX_SUBJECTS = 1_000_000;

/** What is to stay. */
interface Remaining {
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
    namespaces = [
      ...new Set((await bus.subjects(stream, filter("*"), MAX_SUBJECTS)).map(parseSubject.namespace)),
    ];
  }
  for (const namespace of namespaces) if (!keep(namespace)) await bus.purge(stream, filter(namespace));
}

export async function purgeLost(
  bus: Bus,
  subscription: string,
  primary: Grant["kind"] | undefined,
  lost: Grant[],
  { records, isFed }: Remaining,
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
    const inHistory = (name: string): string => subjects.inHistory(subjects.events(kind, name));
    await bus.history?.afterCopies(() => purgeUnless(bus, "HISTORY", inHistory, namespaces, keep));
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
    // After the leases, since a run that still holds its lease may leave a record.
    const runs = (name: string): string => subjects.runs(fn, kind, name);
    await bus.history?.afterCopies(() =>
      purgeUnless(bus, "HISTORY", runs, namespaces, (name) => ofFunction.allows(kind, name)),
    );
  }
}

/** Looks through all of EVENTS and HISTORY, in case an earlier forwarder stopped between losing a grant and purging it. */
export async function purgeStrays(bus: Bus, forwarder: string, known: GrantsRecord[]): Promise<void> {
  await purgeStraysOf(bus, "EVENTS", forwarder, known);
  await bus.history?.afterCopies(() => purgeStraysOf(bus, "HISTORY", forwarder, known));
}

async function purgeStraysOf(
  bus: Bus,
  stream: "EVENTS" | "HISTORY",
  forwarder: string,
  known: GrantsRecord[],
): Promise<void> {
  const found = await bus.subjects(stream, subjects.allObjects(stream), MAX_SUBJECTS);
  // A forwarder of another scope records a grant before it publishes under it, so its grants are read second.
  const others = (await readGrants(bus)).filter((record) => record.forwarder !== forwarder);
  const records = [...known, ...others];
  const table = new GrantTable(records.map(({ grants }) => grants));
  const kinds = distinctKinds(records.flatMap(({ grants }) => grants.map(({ kind }) => kind)));
  for (const filter of new Set(found.map(parseSubject.siblings))) {
    const namespace = parseSubject.namespace(filter);
    const kind = kinds.find((one) => subjects.events(one, namespace) === subjects.inEvents(filter));
    if (!kind || !table.allows(kind, namespace)) await bus.purge(stream, filter);
  }
}
