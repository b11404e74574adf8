// The durable consumers of a subscription: one on EVENTS for each kind, and one on WORK for each lane.
// With a consumer to itself, a kind that new code adds is delivered from the start, and never to older code.
import { groupOf, type KindRef } from "../api/objects.js";
import { type Subscription, subscriptionId } from "./subscription.js";
import { digest } from "../util/hash.js";
import { type Bus, CODES, tolerating } from "../adapters/nats/jetstream.js";
import { subjects } from "./subjects.js";
import { type Lane, LANES } from "../records/work.js";

/** A message that its holder has not spoken of for this long goes to another replica. */
const ACK_WAIT_NANOS = 4e9;
const MAX_ACK_PENDING = 50_000;

interface ConsumerSpec {
  stream: "EVENTS" | "WORK";
  name: string;
  filter: string;
}

export function eventConsumer(id: string, kind: KindRef): ConsumerSpec {
  const name = `${id}_${kind.kind}_${digest(groupOf(kind)).slice(0, 6)}`;
  return { stream: "EVENTS", name, filter: subjects.events(kind, "*") };
}

export function workConsumer(id: string, lane: Lane): ConsumerSpec {
  return { stream: "WORK", name: `${id}_${lane}`, filter: subjects.workIn(id, lane) };
}

export function consumersOf(subscription: Subscription): ConsumerSpec[] {
  const id = subscriptionId(subscription);
  return [
    ...subscription.kinds.map((kind) => eventConsumer(id, kind)),
    ...LANES.map((lane) => workConsumer(id, lane)),
  ];
}

/** Those of any of a subscription's revisions, each once. */
export function consumersOfAll(revisions: Subscription[]): ConsumerSpec[] {
  return [...new Map(revisions.flatMap(consumersOf).map((consumer) => [consumer.name, consumer])).values()];
}

export async function ensureConsumers(bus: Bus, subscription: Subscription): Promise<void> {
  const names = async (stream: string): Promise<string[]> =>
    (await bus.api<{ consumers: string[] | null }>(`CONSUMER.NAMES.${stream}`)).consumers ?? [];
  const existing = { EVENTS: await names("EVENTS"), WORK: await names("WORK") };
  for (const { stream, name, filter } of consumersOf(subscription)) {
    if (existing[stream].includes(name)) continue;
    await bus.api(`CONSUMER.CREATE.${stream}.${name}.${filter}`, {
      stream_name: stream,
      config: {
        durable_name: name,
        filter_subject: filter,
        ack_policy: "explicit",
        ack_wait: ACK_WAIT_NANOS,
        max_ack_pending: MAX_ACK_PENDING,
      },
    });
  }
}

export async function deleteConsumer(bus: Bus, { stream, name }: ConsumerSpec): Promise<void> {
  await bus.api(`CONSUMER.DELETE.${stream}.${name}`).catch(tolerating(CODES.consumerMissing));
}

interface ConsumerInfo {
  num_pending: number;
  num_ack_pending: number;
  ack_floor: { stream_seq: number };
  delivered: { consumer_seq: number };
}

export interface Progress {
  /** Messages not yet acknowledged. */
  backlog: number;
  /** Every message up to this sequence is acknowledged. Infinite when there is no backlog. */
  floor: number;
  /** How many deliveries it has made. */
  delivered: number;
}

/** Undefined if there is no such consumer. */
export async function progressOf(bus: Bus, { stream, name }: ConsumerSpec): Promise<Progress | undefined> {
  const info = await bus
    .api<ConsumerInfo>(`CONSUMER.INFO.${stream}.${name}`)
    .catch(tolerating(CODES.consumerMissing));
  if (!info) return undefined;
  const backlog = info.num_pending + info.num_ack_pending;
  return {
    backlog,
    floor: backlog === 0 ? Infinity : info.ack_floor.stream_seq,
    delivered: info.delivered.consumer_seq,
  };
}

export async function backlogOf(bus: Bus, consumers: ConsumerSpec[]): Promise<number> {
  const progress = await Promise.all(consumers.map((consumer) => progressOf(bus, consumer)));
  return progress.reduce((sum, one) => sum + (one?.backlog ?? 0), 0);
}
