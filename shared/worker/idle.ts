// What lets a function do without workers: a record of when it next needs one, and a measure of how long it has
// been idle. That is read from the consumers, as a scaler reads it, and so covers the work of every replica.
import { consumersOf, progressOf } from "../protocol/consumers.js";
import { writeDue } from "../records/presence.js";
import { pause, supervise } from "../loops/supervise.js";
import type { Assignment } from "./context.js";
import type { Standing } from "./membership.js";
import { orphansDueAt } from "./periodic/orphans.js";
import { sweepDueAt } from "./periodic/resync.js";

const LOOK_EVERY_MS = { min: 100, max: 2000 };
/** A look that is this late was held up by NATS or by a pause of this process, and proves nothing. */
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

interface Options {
  /** Undefined until the worker has registered, and done the chores of its start. */
  standing: () => Standing | undefined;
  idleness: Idleness | undefined;
  resyncMs: number;
  signal: AbortSignal;
}

export function followIdleness(assignment: Assignment, options: Options): Promise<void> {
  const { fn, bus, self, log } = assignment;
  const { idleness, resyncMs, signal } = options;
  const { min, max } = LOOK_EVERY_MS;
  const everyMs = Math.max(min, Math.min(max, (idleness?.settings.afterMs ?? Infinity) / 10));

  // Membership meets the same faults, and reports them.
  return supervise({ log: log.child({}, { level: "silent" }), signal, maxDelayMs: 1000 }, async (healthy) => {
    let quiet: { mark: string; since: number; seen: number } | undefined;
    try {
      while (!signal.aborted) {
        const standing = options.standing();
        if (standing) {
          const at = Math.min(
            await sweepDueAt(assignment, standing, resyncMs),
            await orphansDueAt(assignment, resyncMs),
          );
          await writeDue(bus, self.subscription, {
            v: 1,
            at,
            revision: self.revision,
            store: standing.store,
          });
          const mark = idleness && (await markOfRest(assignment, at));
          const now = performance.now();
          const unbroken = quiet && quiet.mark === mark && now - quiet.seen < everyMs + LATE_MS;
          quiet = mark ? { mark, since: quiet && unbroken ? quiet.since : now, seen: now } : undefined;
          idleness?.report(fn.name, now - (quiet?.since ?? now));
          healthy();
        }
        await pause(standing ? everyMs : min, signal);
      }
    } finally {
      idleness?.report(fn.name, 0);
    }
  });
}

/** Undefined while there is anything to do. Otherwise text that stays the same until something is done. */
async function markOfRest(
  { bus, subscription, grants }: Assignment,
  dueAt: number,
): Promise<string | undefined> {
  const { lists } = grants.table;
  if (dueAt <= (await bus.now()) || lists.flat().some(({ state }) => state === "syncing")) return undefined;
  const progress = await Promise.all(consumersOf(subscription).map((consumer) => progressOf(bus, consumer)));
  if (progress.some((one) => one?.backlog !== 0)) return undefined;
  return JSON.stringify([dueAt, progress.map((one) => one?.delivered)]);
}
