// Looks after the subscriptions that have no worker. When one needs a worker although no event or timer says so,
// this makes a backlog for a scaler to see. When nobody comes to serve its backlog, this retires it.
import { type LoopContext, supervise } from "../../shared/loops/supervise.js";
import type { Bus } from "../../shared/ports/bus.js";
import { consumersOf, consumersOfAll, workConsumer } from "../../shared/protocol/consumers.js";
import { EMPTY } from "../../shared/protocol/messages.js";
import { subjects } from "../../shared/protocol/subjects.js";
import {
  type MergedSubscription,
  mergeRevisions,
  type Subscription,
} from "../../shared/protocol/subscription.js";
import { ALIVE_MS } from "../../shared/protocol/timings.js";
import type { Connection } from "../../shared/records/connection.js";
import { readSubscriptions } from "../../shared/records/control.js";
import { forgetSubscription } from "../../shared/records/forget.js";
import { callForWorker, isCalledFor, lastHeartbeat, readDue } from "../../shared/records/presence.js";
import { backlogOf } from "../../shared/records/work.js";

const POLL_MS = 2000;
/** However many subscriptions a team has, looking after them takes only a share of the time. */
const REST_PER_WORK = 10;
const MAX_REST_MS = 30_000;
/** Retiring takes a day by default, and counting a backlog takes a request for each consumer. */
const BACKLOG_EVERY_MS = 30_000;

export function followUnserved(
  { bus, streams }: Connection,
  retireAfterMs: number,
  context: LoopContext,
): Promise<void> {
  const { clock, log, signal } = context;
  let known = { controlVersion: "", valid: [] as Subscription[] };
  let checkedAt = -Infinity;
  return supervise(context, async (healthy) => {
    for await (const { controlVersion, identity } of streams.follow(signal)) {
      const started = clock.elapsed();
      if (controlVersion !== known.controlVersion)
        known = { controlVersion, ...(await readSubscriptions(bus)) };
      const checksBacklogs = started - checkedAt >= Math.min(BACKLOG_EVERY_MS, retireAfterMs / 10);
      if (checksBacklogs) checkedAt = started;
      for (const subscription of mergeRevisions(known.valid)) {
        const heartbeat = await lastHeartbeat(bus, subscription.revisions);
        if (signal.aborted || (await bus.serverTime()) - heartbeat < ALIVE_MS) continue;
        if (checksBacklogs && (await unservedFor(bus, subscription, heartbeat)) >= retireAfterMs) {
          await forgetSubscription(bus, subscription);
          log.warn(
            { subscription: subscription.id, unservedSeconds: retireAfterMs / 1000 },
            `retired ${subscription.function}: no worker came to serve its backlog. ` +
              "Its finalizers stay until a worker runs, or `sluice forget --release-finalizers`",
          );
        } else if (await needsWorker(bus, subscription, identity, heartbeat > 0)) {
          await callForWorker(bus, subscription.id);
        }
      }
      healthy();
      const restMs = Math.min(MAX_REST_MS, REST_PER_WORK * (clock.elapsed() - started));
      await clock.sleep(Math.max(restMs, clock.untilTick(POLL_MS)), signal);
    }
  });
}

/** For how long the subscription has had a backlog and no worker. The start is kept in NATS, so that the count goes on through a restart of the forwarder. */
async function unservedFor(
  bus: Bus,
  { id, revisions }: MergedSubscription,
  heartbeat: number,
): Promise<number> {
  const lag = await backlogOf(bus, consumersOfAll(revisions));
  // The call for a worker is no backlog, or every resync would end a function that has nothing to do.
  const waiting = lag > 1 || (lag === 1 && !(await isCalledFor(bus, id)));
  const since = await bus.last("LEASES", subjects.unserved(id));
  if (waiting && since && since.time > heartbeat) return (await bus.serverTime()) - since.time;
  if (waiting) await bus.publish(subjects.unserved(id), EMPTY);
  else if (since) await bus.remove("LEASES", since.seq);
  return 0;
}

/** It is asked again for as long as it holds, so a worker that takes the call and dies is replaced. */
async function needsWorker(
  bus: Bus,
  { id, revisions }: MergedSubscription,
  store: string,
  hasHadWorker: boolean,
): Promise<boolean> {
  const due = await readDue(bus, id);
  // A stream that was made anew has no consumers, and without them there is no backlog to see.
  if (due ? due.store !== store : hasHadWorker)
    for (const revision of revisions) await bus.ensureConsumers(consumersOf(revision));
  const isCurrent = due?.store === store && revisions.every(({ revision }) => revision === due.revision);
  if (isCurrent && due.at > (await bus.serverTime())) return false;
  return (await bus.progressOf(workConsumer(id, "fresh")))?.backlog === 0;
}
