// Looks after the subscriptions that have no worker. When one needs a worker although no event or timer says so,
// this makes lag for a scaler to see. When nobody comes to serve its backlog, this retires it.
import type { Bus } from "../../shared/adapters/nats/jetstream.js";
import {
  backlogOf,
  consumersOfAll,
  ensureConsumers,
  progressOf,
  workConsumer,
} from "../../shared/protocol/consumers.js";
import { readSubscriptions } from "../../shared/records/control.js";
import { forgetSubscription } from "../../shared/records/forget.js";
import {
  ALIVE_MS,
  callForWorker,
  isCalledFor,
  lastHeartbeat,
  readDue,
} from "../../shared/records/presence.js";
import { ensureStreams } from "../../shared/adapters/nats/streams.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { functionOf, type Subscription, subscriptionId } from "../../shared/protocol/subscription.js";
import type { Logger } from "../../shared/telemetry/log.js";
import { pause, supervise } from "../../shared/loops/supervise.js";

const LOOK_EVERY_MS = 2000;
/** However many subscriptions a team has, looking after them takes only a share of the time. */
const REST_PER_WORK = 10;
const MAX_REST_MS = 30_000;

export function takeCare(bus: Bus, retireAfterMs: number, log: Logger, signal: AbortSignal): Promise<void> {
  let known = { control: "", valid: [] as Subscription[] };
  return supervise({ log, signal }, async (healthy) => {
    const started = performance.now();
    // Planning meets the same faults, and reports them.
    const store = await ensureStreams(bus).catch(() => undefined);
    if (!store) return;
    if (store.control !== known.control)
      known = { control: store.control, ...(await readSubscriptions(bus)) };

    for (const id of new Set(known.valid.map(subscriptionId))) {
      const revisions = known.valid.filter((one) => subscriptionId(one) === id);
      const beat = await lastHeartbeat(bus, revisions);
      if (signal.aborted || (await bus.now()) - beat < ALIVE_MS) continue;
      if ((await unservedFor(bus, id, revisions, beat)) >= retireAfterMs) {
        await forgetSubscription(bus, id, revisions);
        log.warn(
          { subscription: id, unservedSeconds: retireAfterMs / 1000 },
          `retired ${functionOf(id)}: no worker came to serve its backlog. ` +
            "Its finalizers stay until a worker runs, or `sluice forget --release-finalizers`",
        );
      } else if (await needsWorker(bus, id, revisions, store.identity)) {
        await callForWorker(bus, id);
      }
    }
    healthy();
    await pause(LOOK_EVERY_MS + Math.min(MAX_REST_MS, REST_PER_WORK * (performance.now() - started)), signal);
  });
}

/** Its start is kept in NATS, so that the count goes on through a restart of the forwarder. */
async function unservedFor(bus: Bus, id: string, revisions: Subscription[], beat: number): Promise<number> {
  const lag = await backlogOf(bus, consumersOfAll(revisions));
  // The call for a worker is no backlog, or every resync would end a function that has nothing to do.
  const waiting = lag > 1 || (lag === 1 && !(await isCalledFor(bus, id)));
  const since = await bus.last("LEASES", subjects.unserved(id));
  if (waiting && since && since.time > beat) return (await bus.now()) - since.time;
  if (waiting) await bus.publish(subjects.unserved(id), '{"v":1}');
  else if (since) await bus.remove("LEASES", since.seq);
  return 0;
}

/** It is asked again for as long as it holds, so a worker that takes the call and dies is replaced. */
async function needsWorker(bus: Bus, id: string, revisions: Subscription[], store: string): Promise<boolean> {
  const due = await readDue(bus, id);
  // A stream that was made anew has no consumers, and without them there is no lag to see.
  if (due && due.store !== store) for (const revision of revisions) await ensureConsumers(bus, revision);
  const settled = due?.store === store && revisions.every(({ revision }) => revision === due.revision);
  if (settled && due.at > (await bus.now())) return false;
  return (await progressOf(bus, workConsumer(id, "fresh")))?.backlog === 0;
}
