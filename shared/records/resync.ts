// Makes up for events or work that had to be deleted before a subscription had seen them.
import type { Bus } from "../ports/bus.js";
import { encodeMessage } from "../protocol/messages.js";
import { subjects } from "../protocol/subjects.js";

/**
 * Has the workers do what they do after NATS has lost a stream: run every key that has a primary or a memo, and search
 * for orphans. The record says that the last resync was on another store. A resync under way loses its lease to it.
 */
export async function demandResync(bus: Bus, subscription: string): Promise<void> {
  await bus.purge("LEASES", subjects.orphans(subscription));
  // Without this record, a subscription that is scaled to zero is given a worker.
  await bus.purge("LEASES", subjects.due(subscription));
  const value = { revision: "", store: "", resyncedAt: 0 };
  await bus.publish(subjects.resync(subscription), encodeMessage({ value }));
}
