// Turns a team's timers into work when they are due. TIMERS is the truth, and this process only mirrors it.
import pLimit from "p-limit";
import type { Logger } from "pino";
import type { Bus } from "../../shared/ports/bus.js";
import type { Key } from "../../shared/protocol/keys.js";
import { decodeTimer } from "../../shared/protocol/messages.js";
import { isOverlong, parseSubject, subjects } from "../../shared/protocol/subjects.js";
import { enqueue, LaneChooser } from "../../shared/records/work.js";
import { scoped } from "../../shared/util/signals.js";

const MAX_TIMERS = 500_000;
const FIRING_AT_ONCE = 64;
/** With this many due and not yet turned into work, no more are read. */
const MAX_DUE = 10_000;

/** Runs until `signal` aborts. Throws if NATS fails it: TIMERS still has every timer that has not fired. */
export function fireDueTimers(bus: Bus, log: Logger, signal: AbortSignal): Promise<void> {
  const { clock } = bus;
  return scoped([signal], async (attempt) => {
    /** By subject, what cancels each timer. */
    const pending = new Map<string, () => void>();
    const firing = new Set<Promise<void>>();
    const lanes = new LaneChooser(clock);
    const limit = pLimit(FIRING_AT_ONCE);
    let hasOverflowed = false;

    // The work is stored before the timer goes, and the timer goes by sequence, so a newer timer of the key stays.
    const fire = (seq: number, subscription: string, key?: Key): Promise<void> =>
      limit(async () => {
        if (attempt.signal.aborted) return;
        // A purge, as when its function is forgotten, takes a timer away unannounced.
        if (key && (await bus.last("TIMERS", subjects.timer(subscription, key))))
          await enqueue(bus, subscription, lanes.choose(key.namespace), { key, trigger: { why: "timer" } });
        await bus.remove("TIMERS", seq);
        if (hasOverflowed && pending.size < MAX_TIMERS / 2)
          throw new Error("there is room again for the timers that were left out");
      }).catch((error: unknown) => attempt.abort(error));

    const arm = (subject: string, afterMs: number, act: () => Promise<void>): void => {
      const cancel = clock.after(afterMs, () => {
        pending.delete(subject);
        const fired = act().then(() => void firing.delete(fired));
        firing.add(fired);
      });
      pending.set(subject, cancel);
    };

    try {
      for await (const batch of bus.scan("TIMERS", subjects.all("TIMERS"), {
        signal: attempt.signal,
        follow: true,
      })) {
        const now = await bus.serverTime();
        const removals: Promise<void>[] = [];
        for (const { subject, seq, time, text } of batch) {
          pending.get(subject)?.();
          pending.delete(subject);
          const subscription = parseSubject.subscription(subject);
          const timer = isOverlong(subject) ? undefined : decodeTimer(text);
          if (timer?.afterMs === undefined || subject !== subjects.timer(subscription, timer.key)) {
            removals.push(fire(seq, subscription));
          } else if (pending.size < MAX_TIMERS) {
            arm(subject, time + timer.afterMs - now, () => fire(seq, subscription, timer.key));
          } else if (!hasOverflowed) {
            hasOverflowed = true;
            log.warn(
              `more than ${MAX_TIMERS} timers are pending; the rest wait until half of these have fired`,
            );
          }
        }
        await Promise.all(removals);
        if (firing.size > MAX_DUE) await Promise.all(firing);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      for (const cancel of pending.values()) cancel();
    }
  });
}
