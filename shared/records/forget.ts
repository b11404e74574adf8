// Takes a subscription out of NATS. Its grants and events are the forwarder's, which drops them once it is gone.
import type { Bus } from "../ports/bus.js";
import { consumersOfAll } from "../protocol/consumers.js";
import { parseSubject, subjects } from "../protocol/subjects.js";
import { functionOf, type MergedSubscription } from "../protocol/subscription.js";

/**
 * The subscription's own record goes last, so that an attempt that is cut short can be repeated. The record of its
 * resync goes after its work, so that a worker that starts meanwhile enqueues every key again.
 */
export async function forgetSubscription(bus: Bus, { id, revisions }: MergedSubscription): Promise<void> {
  await bus.purge("TIMERS", subjects.timersIn(id));
  for (const consumer of consumersOfAll(revisions)) await bus.deleteConsumer(consumer);
  await bus.purge("WORK", subjects.workIn(id, "*"));

  // A function's scopes share its memos, readers and run records. If one remains, the forwarder purges what that is not granted.
  const fn = functionOf(id);
  const ids = (await bus.subjects("CONTROL", subjects.subscription("*", "*"))).map(parseSubject.subscription);
  if (!ids.some((other) => other !== id && functionOf(other) === fn)) {
    await bus.purge("LEASES", subjects.keysIn(fn));
    await bus.purge("LEASES", subjects.rate(fn));
    await bus.purge("READERS", subjects.allReaders(fn));
    await bus.history?.afterCopies(() => bus.purge("HISTORY", subjects.allRuns(fn)));
  }

  await bus.purge("LEASES", subjects.recordsOf(id));
  await bus.purge("LEASES", subjects.heartbeat(id, "*"));
  await bus.purge("LEASES", subjects.replicasOf(id));
  await bus.purge("CONTROL", subjects.subscription(id, "*"));
}
