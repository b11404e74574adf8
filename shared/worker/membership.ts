// Keeps a worker's place in NATS, whatever was wiped or deleted: streams, consumers, subscription and heartbeat.
import { consumersOf, deleteConsumer, ensureConsumers } from "../protocol/consumers.js";
import { readSubscriptions, writeSubscription } from "../records/control.js";
import { ALIVE_MS, lastHeartbeat } from "../records/presence.js";
import { ensureStreams } from "../adapters/nats/streams.js";
import { subjects } from "../protocol/subjects.js";
import type { Subscription } from "../protocol/subscription.js";
import { Bell, supervise } from "../loops/supervise.js";
import type { Assignment } from "./context.js";

const BEAT_MS = 2000;
const FORWARDER_EXPECTED_MS = 10_000;

export interface Standing {
  /** The identity of the streams. */
  store: string;
  /** Other revisions of the function whose workers have all left; empty while any of them is still running. */
  departed: Subscription[];
  alone: boolean;
}

/** Calls `report` after every heartbeat, until `signal` aborts. */
export async function keepMembership(
  assignment: Assignment,
  signal: AbortSignal,
  report: (standing: Standing) => void,
): Promise<void> {
  const { bus, subscription, self, grants, log } = assignment;
  const { nats } = assignment.served.account;
  const bell = new Bell();
  bus.listen(`changed.${subjects.grants(self.subscription, "*")}`, signal, bell.ring);
  let warnAt = performance.now() + FORWARDER_EXPECTED_MS;

  await supervise({ log, signal, maxDelayMs: 1000, fault: nats }, async (healthy) => {
    let control: string | undefined;
    let revisions: Subscription[] = [];
    while (!signal.aborted) {
      const store = await ensureStreams(bus);
      // First, or another revision could find this one's subscription and take it for departed.
      await bus.publish(subjects.heartbeat(self.subscription, self.revision), '{"v":1}');
      await ensureConsumers(bus, subscription);
      if (store.control !== control) {
        revisions = (await readSubscriptions(bus, self.subscription)).valid;
        if (!revisions.some(({ revision }) => revision === self.revision))
          await writeSubscription(bus, subscription);
        await grants.refresh();
        control = store.control;
      }
      const others = revisions.filter(({ revision }) => revision !== self.revision);
      const alone = others.length === 0 || (await lastHeartbeat(bus, others)) + ALIVE_MS <= (await bus.now());
      healthy();
      nats.beat();
      report({ store: store.identity, departed: alone ? others : [], alone });
      if (grants.table.lists.length === 0 && performance.now() > warnAt) {
        log.warn(
          "no forwarder has answered this subscription: is `sluice forward` running for this NATS account?",
        );
        warnAt = Infinity;
      }
      await bell.wait(BEAT_MS, signal);
    }
  });
}

/** Removes a departed revision, with the consumers of kinds that only it knew. */
export async function retire({ bus, self, subscription }: Assignment, departed: Subscription): Promise<void> {
  const kept = new Set(consumersOf(subscription).map(({ name }) => name));
  for (const consumer of consumersOf(departed))
    if (!kept.has(consumer.name)) await deleteConsumer(bus, consumer);
  await bus.purge("LEASES", subjects.heartbeat(self.subscription, departed.revision));
  await bus.purge("CONTROL", subjects.subscription(self.subscription, departed.revision));
}
