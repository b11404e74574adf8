// Turns a team's timers into work when they are due.
import type { Bus } from "../../shared/adapters/nats/jetstream.js";
import { scan } from "../../shared/adapters/nats/scan.js";
import { isOverlong, subjects } from "../../shared/protocol/subjects.js";
import { decodeTimer } from "../../shared/protocol/messages.js";
import { LaneChooser, publishWork } from "../../shared/records/work.js";
import type { Key } from "../../shared/runtime/router.js";
import type { Logger } from "../../shared/telemetry/log.js";
import { scoped } from "../../shared/loops/supervise.js";
import { Outbox } from "../watch-forwarder/publish/outbox.js";

const MAX_TIMERS = 500_000;
/** With this many due and not yet turned into work, no more are read. */
const MAX_FIRING = 10_000;
/** `setTimeout` cannot wait much longer. */
const LONGEST_WAIT_MS = 2 ** 31 - 1;

/** Runs until `signal` aborts. Throws if NATS fails it: TIMERS still has every timer that has not fired. */
export function schedule(bus: Bus, log: Logger, signal: AbortSignal): Promise<void> {
  return scoped([signal], async (session) => {
    const pending = new Map<string, NodeJS.Timeout>();
    const lanes = new LaneChooser();
    const outbox = new Outbox((error) => session.abort(error));
    const firing = new Set<Promise<void>>();
    let overflowed = false;

    // The work is stored before the timer goes, and the timer goes by sequence, so a newer one of the key stays.
    const fire = (seq: number, subscription: string, key?: Key): Promise<void> =>
      outbox.send(async () => {
        if (session.signal.aborted) return;
        // A purge, as when its function is forgotten, takes a timer away unannounced.
        if (key && (await bus.last("TIMERS", subjects.timer(subscription, key))))
          await publishWork(bus, subscription, lanes.choose(key.namespace), {
            key,
            trigger: { why: "timer" },
          });
        await bus.remove("TIMERS", seq);
        if (overflowed && pending.size < MAX_TIMERS / 2)
          throw new Error("there is room again for the timers that were left out");
      });

    const arm = (subject: string, due: number, act: () => Promise<void>): void => {
      const wake = (): void => {
        if (due - performance.now() > 1) return arm(subject, due, act);
        pending.delete(subject);
        const fired = act().then(() => void firing.delete(fired));
        firing.add(fired);
      };
      pending.set(subject, setTimeout(wake, Math.max(0, Math.min(due - performance.now(), LONGEST_WAIT_MS))));
    };

    try {
      for await (const batch of scan(bus, "TIMERS", "timers.>", { signal: session.signal, follow: true })) {
        const offset = performance.now() - (await bus.now());
        const removals: Promise<void>[] = [];
        for (const { subject, seq, time, text } of batch) {
          clearTimeout(pending.get(subject));
          pending.delete(subject);
          const subscription = subject.split(".")[1] ?? "";
          const timer = isOverlong(subject) ? undefined : decodeTimer(text);
          if (timer?.afterMs === undefined || subject !== subjects.timer(subscription, timer.key)) {
            removals.push(fire(seq, subscription));
          } else if (pending.size < MAX_TIMERS) {
            arm(subject, time + timer.afterMs + offset, () => fire(seq, subscription, timer.key));
          } else if (!overflowed) {
            overflowed = true;
            log.warn(
              `more than ${MAX_TIMERS} timers are pending; the rest wait until half of these have fired`,
            );
          }
        }
        await Promise.all(removals);
        if (firing.size > MAX_FIRING) await Promise.all(firing);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      for (const timeout of pending.values()) clearTimeout(timeout);
    }
  });
}
