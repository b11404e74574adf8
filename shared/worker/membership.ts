// Registers a worker in NATS, and registers it again whatever was wiped or deleted: its subscription, its consumers
// and its heartbeat. The heartbeats tell a new revision when a rolling update is over.
import { supervise } from "../loops/supervise.js";
import type { Contact } from "../ports/observer.js";
import { consumersOf } from "../protocol/consumers.js";
import { subjects } from "../protocol/subjects.js";
import type { Subscription } from "../protocol/subscription.js";
import type { StreamKeeper } from "../records/connection.js";
import { readSubscriptions, writeSubscription } from "../records/control.js";
import { hasWorkers, reportSetup } from "../records/presence.js";
import { demandResync } from "../records/resync.js";
import { removeDeadReplicas, writeReplica } from "../records/replicas.js";
import type { WorkerContext } from "./context.js";

const FORWARDER_EXPECTED_MS = 10_000;

export interface Membership {
  /** The identity of the streams. It changes when NATS has lost one. */
  streamsId: string;
  /** No other revision of the subscription has a worker. */
  isAlone: boolean;
  /** The other revisions, once `isAlone`. */
  departed: Subscription[];
}

/** Calls `report` after every heartbeat, until `signal` aborts. */
export async function keepMembership(
  {
    fn,
    bus,
    subscription,
    self,
    grants,
    pause,
    heartbeat,
    throughput,
    clock,
    log,
    setup,
    watchdog,
  }: WorkerContext,
  streams: StreamKeeper,
  nats: Contact,
  signal: AbortSignal,
  report: (membership: Membership) => void,
): Promise<void> {
  streams.checkOnChange(subjects.grants(self.subscription, "*"), signal);
  streams.checkOnChange(subjects.pause(fn.name), signal);
  watchdog?.keepHeartbeat(heartbeat.subject, signal);
  let warnAt = clock.elapsed() + FORWARDER_EXPECTED_MS;

  let revisions: Subscription[] = [];
  await supervise({ clock, log, signal, maxDelayMs: 1000, fault: nats }, async (healthy) => {
    let lastRead: string | undefined;
    for await (const { identity, controlVersion } of streams.follow(signal)) {
      await heartbeat.beat(async () => {
        if (setup.problem) await reportSetup(bus, self.subscription, setup.problem);
        await bus.ensureConsumers(consumersOf(subscription));
        if (controlVersion !== lastRead) {
          revisions = (await readSubscriptions(bus, self.subscription)).valid;
          if (!revisions.some(({ revision }) => revision === self.revision))
            await writeSubscription(bus, subscription);
          await Promise.all([grants.refresh(), pause.refresh()]);
          if (lastRead === undefined) await removeDeadReplicas(bus, self.subscription);
          lastRead = controlVersion;
        }
      });
      const replica = { revision: self.revision, pause: pause.record?.id, ...throughput.sample() };
      // It is only for show, so nothing waits for it.
      writeReplica(bus, self.subscription, replica).catch(() => {});
      const others = revisions.filter(({ revision }) => revision !== self.revision);
      const isAlone = others.length === 0 || !(await hasWorkers(bus, others));
      healthy();
      nats.answered();
      report({ streamsId: identity, isAlone, departed: isAlone ? others : [] });
      if (grants.table.lists.length === 0 && clock.elapsed() > warnAt) {
        log.warn(
          "no forwarder has answered this subscription: is `sluice forward` running for this NATS account?",
        );
        warnAt = Infinity;
      }
    }
  });
  // This may be a rollback to the first release, which would not make up for the events that selectors have dropped here.
  if (subscription.selectors && revisions.some(({ selectors }) => !selectors))
    await demandResync(bus, self.subscription).catch(() => {});
  bus.purge("LEASES", subjects.replica(self.subscription, bus.id)).catch(() => {});
}

/** Removes a departed revision, with the consumers of kinds that only it had. */
export async function removeRevision(
  { bus, self, subscription }: WorkerContext,
  departed: Subscription,
): Promise<void> {
  const kept = new Set(consumersOf(subscription).map(({ name }) => name));
  for (const consumer of consumersOf(departed))
    if (!kept.has(consumer.name)) await bus.deleteConsumer(consumer);
  await bus.purge("LEASES", subjects.heartbeat(self.subscription, departed.revision));
  await bus.purge("CONTROL", subjects.subscription(self.subscription, departed.revision));
}
