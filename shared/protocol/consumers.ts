// The durable consumers of a subscription: one on EVENTS for each kind, and one on WORK for each lane.
// With a consumer to itself, a kind that new code adds is delivered from the start, and never to older code.
import { groupOf, type KindRef } from "../api/objects.js";
import { digest } from "../util/hash.js";
import { subjects } from "./subjects.js";
import { type Subscription, subscriptionId } from "./subscription.js";

/**
 * Each lane is a queue of its own, and workers serve them evenly. "fresh" has changes in quiet namespaces, "busy"
 * those in namespaces that are changing fast, and "bulk" whatever a list, a resync or an event with very many keys found.
 */
export const LANES = ["fresh", "busy", "bulk"] as const;
export type Lane = (typeof LANES)[number];

export interface ConsumerSpec {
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
