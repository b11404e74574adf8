// Barriers, after which "nothing ran" means something. They wait for no length of time: each step is a fact that a
// server reports, so a slow machine makes them slower and never wrong.
import { isDeepStrictEqual } from "node:util";
import { kindId, sameKind } from "../../shared/api/objects.js";
import { compileFilter } from "../../shared/protocol/filters.js";
import type { Client } from "./client.js";
import type { natsClient } from "./system.js";

type Nats = Awaited<ReturnType<typeof natsClient>>;

/** Throws unless every message has been acknowledged and no run or periodic task holds a lease. */
export async function assertDrained(nats: Nats): Promise<void> {
  const { manager } = nats;
  const lastSequences = () =>
    Promise.all(["EVENTS", "WORK"].map(async (name) => (await manager.streams.info(name)).state.last_seq));
  const before = await lastSequences();
  // In the order in which work flows, and each stage acknowledges only what the next one has.
  for (const stream of ["EVENTS", "WORK"]) {
    for (const { config, delivered, ...info } of await manager.consumers.list(stream).next()) {
      if (!config.durable_name) continue;
      // A consumer counts a new message a moment after its stream has stored it.
      const newest = await manager.streams
        .getMessage(stream, { last_by_subj: config.filter_subject! })
        .catch((error) => (error.api_error?.code === 404 ? undefined : Promise.reject(error)));
      if (info.num_pending + info.num_ack_pending > 0 || (newest?.seq ?? 0) > delivered.stream_seq)
        throw new Error(`${config.durable_name} has messages of ${stream} to handle`);
    }
  }
  // A run's own write can replace the message that the run holds, and a periodic task holds none.
  for (const filter of ["key", "sweep", "resumed", "orphans", "audit"].map((owner) => `leases.${owner}.>`))
    if ((await stored(nats, "LEASES", filter)).some(({ holder }) => holder))
      throw new Error(`a lease in ${filter} is held`);
  if (!isDeepStrictEqual(await lastSequences(), before)) throw new Error("more messages have come");
}

/**
 * Throws unless EVENTS has the latest write to every granted object that is wanted, all of that is handled, and the handling has
 * written nothing more. The latest writes are the sentinels: an object made for the purpose would wake functions.
 * Of a grant for all namespaces only `home` counts, since other tests write to the rest.
 */
export async function assertIdle(nats: Nats, client: Client, home: string): Promise<void> {
  const idsIn = async (filter) => (await nats.subjects("CONTROL", filter)).map((name) => name.split(".")[2]);
  const [asked, answered] = await Promise.all(["control.subscription.>", "control.grants.>"].map(idsIn));
  const grants = (await stored(nats, "CONTROL", "control.grants.>")).flatMap(({ grants }) => grants);
  if (asked.some((id) => !answered.includes(id)) || grants.some(({ state }) => state === "syncing"))
    throw new Error("the forwarder has yet to list");
  const places = new Map<string, { kind: any; namespace: string }>();
  for (const { kind, namespaces } of grants.filter(({ state }) => state === "synced"))
    for (const namespace of namespaces.map((name) => (name === "*" ? home : name)))
      places.set(placeOf(kind, namespace), { kind, namespace });
  const revisions = await stored(nats, "CONTROL", "control.subscription.>");
  function isWanted(object) {
    const takers = revisions.filter(({ kinds }) => kinds.some((kind) => sameKind(kind, object)));
    const wants = takers.flatMap(({ filters }) => filters?.[kindId(object)] ?? { selector: "" });
    return compileFilter(wants, false)?.wanted(object) !== "nothing";
  }
  async function inCluster() {
    const lists = [...places.values()].map(({ kind, namespace }) => client.list(kind, namespace));
    return versionsOf((await Promise.all(lists)).flat().filter(isWanted));
  }

  const written = await inCluster();
  const forwarded = versionsOf(
    (await stored(nats, "EVENTS", "events.*.*.*.*"))
      .filter(
        ({ type, left, object }) =>
          type === "upsert" && !left && places.has(placeOf(object, object.metadata.namespace)),
      )
      .map(({ object }) => object),
  );
  if (!isDeepStrictEqual(forwarded, written)) throw new Error(`EVENTS has ${forwarded}, and not ${written}`);
  await assertDrained(nats);
  if (!isDeepStrictEqual(await inCluster(), written)) throw new Error("more has been written");
}

const placeOf = ({ apiVersion, kind }, namespace = "") =>
  `${apiVersion.replace(/[^/]*$/, "")}${kind} ${namespace}`;

const versionsOf = (objects: any[]) =>
  objects.map(({ kind, metadata }) => `${kind} ${metadata.name}@${metadata.resourceVersion}`).sort();

async function stored({ subjects, last }: Nats, stream: string, filter: string): Promise<any[]> {
  return Promise.all((await subjects(stream, filter)).map((subject) => last(stream, subject)));
}
