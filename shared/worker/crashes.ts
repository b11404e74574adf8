// What a worker does with a key whose earlier runs were never heard of again; see protocol/crashes.ts.
import { messageOf } from "../api/errors.js";
import type { Clock } from "../ports/clock.js";
import { type Crashes, crashBackoffMs, describeCrashes, isBlamed } from "../protocol/crashes.js";
import { describeKey, type Key, retryOf } from "../protocol/keys.js";
import { asMemo } from "../protocol/memo.js";
import { subjects } from "../protocol/subjects.js";
import { type LeaseRecord, readLease } from "../records/lease.js";
import { setTimer } from "../records/work.js";
import { reportCrashes } from "../runtime/failure.js";
import { Session } from "../runtime/session.js";
import { scoped } from "../util/signals.js";
import type { WorkerContext } from "./context.js";
import type { InboxItem } from "./inbox.js";
import { takeLease, underLease } from "./run.js";

/** A message that is this much later than the last sign of the run did not cause that run. */
const CHANGED_AFTER_MS = 1500;
/** How long a first retry waits for its turn. Its lease took 5 s to run out, and it must start within 6. */
const FIRST_RETRY_WAIT_MS = 600;
/** How long a retry runs alone before the next may start. */
const ALONE_MS = 3000;

/**
 * If a blamed key may not run yet, sets its timer and resolves to "skip". Telling the primary's owner comes first, and
 * takes the lease, so the key is then to be checked again.
 */
export async function deferIfBlamed(
  context: WorkerContext,
  key: Key,
  record: LeaseRecord,
  items: InboxItem[],
): Promise<"skip" | "leased" | undefined> {
  const { fn, bus, cache, self, log, observer } = context;
  const { subject, seq, crashes } = record;
  if (!isBlamed(crashes)) return undefined;
  const time = crashes.at ?? record.time;
  // A retry that is older than the crash may have caused it.
  if (items.some(({ trigger, delivery }) => retryOf(trigger)?.force && delivery.time > time))
    return undefined;
  const hasChanged = items.some(({ delivery }) => delivery.time > time + CHANGED_AFTER_MS);
  const againAfterMs = Math.ceil(time + crashBackoffMs(crashes, hasChanged) - (await bus.serverTime()));
  // The run for a deleted primary calls no code of the function.
  const primary = await cache.get({ ...key, apiVersion: fn.for.apiVersion, kind: fn.for.kind });
  if (againAfterMs <= 0 || primary?.deleted) return undefined;
  if (crashes.at === undefined) {
    await tellOwner(context, key, record, { ...crashes, at: time });
    return "leased";
  }

  const earlier = await bus.last("TIMERS", subjects.timer(self.subscription, key));
  await setTimer(bus, self.subscription, key, againAfterMs);
  // No lease fences that timer, so it may have replaced the timer of a run that began meanwhile.
  if ((await readLease(bus, subject)).seq !== seq) await setTimer(bus, self.subscription, key, 0);
  if (earlier && earlier.time > time) return "skip";
  log.error({ object: describeKey(key), againAfterMs }, `backed off: ${describeCrashes(crashes)}`);
  observer.backedOff();
  return "skip";
}

async function tellOwner(
  context: WorkerContext,
  key: Key,
  record: LeaseRecord,
  crashes: Crashes,
): Promise<void> {
  const job = await takeLease(context, key, [], {
    record: { ...record, crashes },
    memo: asMemo(record.value),
  });
  if (!job) return;
  await underLease(context, job, (env) =>
    reportCrashes(new Session(context.fn, key, env, job.memo, true), crashes),
  ).catch((error: unknown) =>
    job.log.warn(`its backoff was not reported on the object: ${messageOf(error)}`),
  );
  await job.lease.abandon();
}

/** The messages that were acknowledged during a backoff may have been all that told of a child. The audit finds it. */
export async function afterBackoff({ bus, self }: WorkerContext): Promise<void> {
  await bus.purge("LEASES", subjects.audit(self.subscription));
}

/** Retries crashed keys one after another, so that a second crash counts only against the key that causes it. */
export class CrashRetries {
  /** Resolves once the latest retry has ended, or has had its time alone. */
  #previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly clock: Clock,
    private readonly drain: AbortSignal,
  ) {}

  inTurn<T>(crashes: Crashes, task: () => Promise<T>): Promise<T> {
    const turn = this.#atMost(this.#previous, isBlamed(crashes) ? Infinity : FIRST_RETRY_WAIT_MS);
    const done = turn.then(task);
    this.#previous = turn.then(() => this.#atMost(Promise.allSettled([done]), ALONE_MS));
    return done;
  }

  async #atMost(promise: Promise<unknown>, millis: number): Promise<void> {
    await scoped([this.drain], ({ signal }) => Promise.race([promise, this.clock.sleep(millis, signal)]));
  }
}
