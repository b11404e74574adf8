// A replay: the input's records in, and what the functions make of them out. It does no I/O, and reads no clock.
import type { SluiceFunction } from "../api/function.js";
import { kindId, type KubeObject, refOf, sameKind } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { finalizerOf } from "../protocol/marks.js";
import type { Recorded } from "./capture/records.js";
import { Kinds } from "./cluster/kinds.js";
import { Store } from "./cluster/store.js";
import { Lookahead, type Records } from "./lookahead.js";
import { RunOrder } from "./recorded/order.js";
import { Scheduler, type SchedulerOptions } from "./scheduler.js";
import { AFTERMATH_MS } from "./settling.js";
import type { EventStep, Step } from "./steps.js";

export interface ReplayOptions extends SchedulerOptions {
  /** Stops once this event's runs are done. 0 is the snapshot. */
  until?: number;
}

/** Its result is the objects as the replay leaves them, Secrets with their values. */
export async function* replay(
  records: Records,
  functions: SluiceFunction[],
  options: ReplayOptions = {},
): AsyncGenerator<Step, KubeObject[]> {
  const input = new Lookahead();
  const store: Store = new Store(new Kinds(functions), {
    now: () => scheduler.now,
    changed: (before, after) => scheduler.changed(before, after),
    upcoming: (id) => input.upcoming(id, scheduler.now),
    upcomingIds: () => input.ids(),
    finalizes: (finalizer, { metadata: { namespace = "", name, labels }, ...kind }) =>
      functions.some(
        (fn) =>
          (finalizer === finalizerOf(fn.name) ||
            (fn.adopt?.finalizers.includes(finalizer) && compileSelector(fn.selector)(labels))) &&
          sameKind(fn.for, kind) &&
          options.only?.(fn, { namespace, name }) !== false,
      ),
  });
  const order = new RunOrder(input, store);
  const scheduler = new Scheduler(functions, store, order, options);
  const plan = ({ run, at }: Recorded): void => {
    const fn = functions.find(({ name, for: kind }) => name === run.function && sameKind(kind, run.kind));
    if (fn && options.only?.(fn, run.key) !== false) order.plan(run, at);
  };
  let idle = functions;
  let started = false;

  for await (const items of input.read(records, plan)) {
    for (const item of order.arrange(items)) {
      const { record } = item;
      // A snapshot is stored whole before anything runs.
      const setsUp = record.type === "snapshot" || record.type === "covered";
      started ||= !setsUp;
      const stops = started && scheduler.event === options.until;
      const until = stops ? scheduler.now : record.at;
      if (started && (!setsUp || record.at > scheduler.now))
        for (let step; scheduler.isDue(until) && (step = await scheduler.next(until));) yield step;
      if (stops) return store.objects();
      const at = (scheduler.now = Math.max(scheduler.now, record.at));
      input.pass(item);

      if (record.type === "covered") store.cover(record);
      else if (record.type === "gap")
        yield { type: "warning", at, message: `events may be missing here: ${record.reason}` };
      else if (record.type === "run") {
        await scheduler.runAsRecorded(record.run);
        for (let step; scheduler.isDue(at) && (step = await scheduler.next(at));) yield step;
      } else if (record.type !== "end") {
        if (idle.length > 0) idle = idle.filter((fn) => !sameKind(fn.for, record.object));
        if (record.type !== "snapshot") {
          const ref = refOf(record.object);
          const known = item.taken ? item.taken === "modified" : store.slot(ref)?.captured;
          const change = record.type === "delete" ? "deleted" : known ? "modified" : "added";
          const step: EventStep = { type: "event", at, number: ++scheduler.event, change, ref };
          if (item.taken && !item.isForeign) step.echo = true;
          yield step;
        }
        if (!item.taken) store.ingest(record);
        // The runs come before the next record is asked for, which may be a damaged one.
        const { now } = scheduler;
        if (!setsUp) for (let step; scheduler.isDue(now) && (step = await scheduler.next(now));) yield step;
        if (!scheduler.isDue(now)) store.sweep();
      }
    }
  }

  scheduler.ended = true;
  const end = scheduler.now + (scheduler.event === options.until ? 0 : AFTERMATH_MS);
  for (let step; (step = await scheduler.next(end));) yield step;
  for (const { name, for: kind } of idle) {
    if (store.objects(kind).length === 0)
      yield {
        type: "warning",
        at: scheduler.now,
        message: `the input has no ${kindId(kind)}, so ${name} had nothing to reconcile`,
      };
  }
  return store.objects();
}
