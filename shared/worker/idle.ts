// Scale to zero. This records when a function next needs a worker, and measures how long it has been idle.
// Idleness is read from the consumers, as a scaler reads it, and so covers the work of every replica.
import { supervise } from "../loops/supervise.js";
import { consumersOf } from "../protocol/consumers.js";
import { writeDue } from "../records/presence.js";
import type { WorkerContext } from "./context.js";
import type { PeriodicRunner } from "./periodic/runner.js";

const POLL_MS = { min: 100, max: 2000 };
/** A poll that is this late was held up by NATS or by a pause of this process, and proves nothing. */
const LATE_MS = 2000;

export interface IdleExit {
  afterMs: number;
  exit: () => void;
}

/** Calls `exit` once every function of a worker is idle. */
export class Idleness {
  readonly #idle = new Set<string>();

  constructor(
    readonly settings: IdleExit,
    private readonly functions: number,
  ) {}

  report(fn: string, quietMs: number): void {
    if (quietMs >= this.settings.afterMs) this.#idle.add(fn);
    else this.#idle.delete(fn);
    if (this.#idle.size === this.functions) this.settings.exit();
  }
}

export function followIdleness(
  context: WorkerContext,
  periodic: PeriodicRunner,
  idleness: Idleness | undefined,
): Promise<void> {
  const { fn, bus, self, clock, drain: signal } = context;
  const { min, max } = POLL_MS;
  const everyMs = Math.max(min, Math.min(max, (idleness?.settings.afterMs ?? Infinity) / 10));

  // The heartbeat meets the same failures, and reports them.
  const log = context.log.child({}, { level: "silent" });
  return supervise({ clock, log, signal, maxDelayMs: 1000 }, async (healthy) => {
    let quiet: { stamp: string; since: number; seen: number } | undefined;
    try {
      while (!signal.aborted) {
        const due = await periodic.due({ fresh: idleness !== undefined });
        if (due) {
          await writeDue(bus, self.subscription, due);
          const stamp = idleness && (await idleStamp(context, due.at));
          const now = clock.elapsed();
          const isUnbroken = quiet && quiet.stamp === stamp && now - quiet.seen < everyMs + LATE_MS;
          quiet = stamp ? { stamp, since: quiet && isUnbroken ? quiet.since : now, seen: now } : undefined;
          idleness?.report(fn.name, now - (quiet?.since ?? now));
          healthy();
        }
        await clock.sleep(due ? clock.untilTick(everyMs) : min, signal);
      }
    } finally {
      idleness?.report(fn.name, 0);
    }
  });
}

/** Undefined while there is anything to do. Otherwise text that stays the same until something is done. */
async function idleStamp(
  { bus, subscription, grants }: WorkerContext,
  dueAt: number,
): Promise<string | undefined> {
  const { lists } = grants.table;
  if (dueAt <= (await bus.serverTime()) || lists.flat().some(({ state }) => state === "syncing"))
    return undefined;
  const progress = await Promise.all(consumersOf(subscription).map((consumer) => bus.progressOf(consumer)));
  if (progress.some((one) => one?.backlog !== 0)) return undefined;
  return JSON.stringify([dueAt, progress.map((one) => one?.delivered)]);
}
