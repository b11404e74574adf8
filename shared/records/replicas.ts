// What each replica says of itself with its heartbeat. Only people and metrics read it: no guarantee rests on it.
import { z } from "zod";
import type { Bus } from "../ports/bus.js";
import { encodeMessage } from "../protocol/messages.js";
import { isOverlong, subjects } from "../protocol/subjects.js";
import { ALIVE_MS } from "../protocol/timings.js";
import { parseAs } from "../util/json.js";

const MAX_REPLICAS = 1000;

const Replica = z.object({
  revision: z.string().max(64),
  /** The id of the pause record that it obeys. */
  pause: z.string().optional(),
  runsPerSecond: z.number(),
  errorsPerSecond: z.number(),
});
export type Replica = z.infer<typeof Replica>;

export async function writeReplica(bus: Bus, subscription: string, replica: Replica): Promise<void> {
  await bus.publish(subjects.replica(subscription, bus.id), encodeMessage(replica));
}

async function readRecords(
  bus: Bus,
  subscription: string,
): Promise<{ seq: number; text: string; isAlive: boolean }[]> {
  const found = await bus.subjects("LEASES", subjects.replicasOf(subscription), MAX_REPLICAS);
  const readable = found.slice(0, MAX_REPLICAS).filter((subject) => !isOverlong(subject));
  const messages = await Promise.all(readable.map((subject) => bus.last("LEASES", subject)));
  const now = await bus.serverTime();
  return messages.flatMap((one) => (one ? { ...one, isAlive: one.time + ALIVE_MS > now } : []));
}

/** Those that are alive. Workers of an older Sluice write no record. */
export async function readReplicas(bus: Bus, subscription: string): Promise<Replica[]> {
  const records = await readRecords(bus, subscription);
  return records.flatMap(({ text, isAlive }) => (isAlive && parseAs(Replica, text)) || []);
}

/** Removes the records that replicas left when they died. */
export async function removeDeadReplicas(bus: Bus, subscription: string): Promise<void> {
  for (const { seq, isAlive } of await readRecords(bus, subscription))
    if (!isAlive) await bus.remove("LEASES", seq);
}
