// A replay's worker: from changes to keys, and from keys to runs, one at a time and on a virtual clock.
import { messageOf } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type KubeObject, objectId, type ObjectRef, refOf } from "../api/objects.js";
import type { Readers } from "../ports/cache.js";
import { travelling } from "../protocol/envelope.js";
import type { Key, Trigger } from "../protocol/keys.js";
import type { Memo } from "../protocol/memo.js";
import { anyNeedsRun } from "../runtime/needs-run.js";
import { rateLimitDelay } from "../runtime/next-run.js";
import { Router } from "../runtime/router.js";
import { MemoryApi } from "./cluster/api.js";
import { masked } from "./cluster/secrets.js";
import type { Store } from "./cluster/store.js";
import { type Ran, Runner, type RunOptions, SELF } from "./runner.js";
import { Aftermath, MAX_CHAIN, MAX_TIMERS_BETWEEN, maxKeys } from "./settling.js";
import type { RunStep, Step } from "./steps.js";
import { Timers } from "./timers.js";

export interface SchedulerOptions extends RunOptions {
  /** Narrows the keys that run. */
  only?: (fn: SluiceFunction, key: Key) => boolean;
}

interface Job {
  id: string;
  fn: SluiceFunction;
  key: Key;
  primary: ObjectRef;
  memo?: Memo;
  triggers: Trigger[];
  /** How many runs have led to these triggers, and the last one's key. */
  chain: number;
  wokenBy?: Job;
  /** Its timers that have fired on the way to the time `until`. */
  fired?: { until: number; count: number };
  aftermath?: Aftermath;
  /** It has been reported, and now only the input wakes it. */
  unsettled?: boolean;
}

const relations = ({ metadata }: KubeObject): string =>
  JSON.stringify([metadata.labels, metadata.annotations, metadata.ownerReferences]);

export class Scheduler {
  now = 0;
  /** How many events have been read. */
  event = 0;
  /** The input has ended. */
  ended = false;
  readonly #routers: (readonly [SluiceFunction, Router])[];
  readonly #runner: Runner;
  readonly #jobs = new Map<string, Job>();
  readonly #waiting = new Set<Job>();
  /** One iterator for good: a new one would step over every job that has been served. */
  readonly #queue = this.#waiting.values();
  readonly #timers = new Timers<Job>();
  readonly #readers = new Map<string, Set<Job>>();
  readonly #steps: Step[] = [];
  #running: Job | undefined;
  #jobLimit = maxKeys(0);

  constructor(
    functions: SluiceFunction[],
    private readonly store: Store,
    private readonly options: SchedulerOptions,
  ) {
    this.#runner = new Runner(store, options);
    this.#routers = functions.map((fn) => [
      fn,
      new Router(fn, (error, object) =>
        this.#warn(`${fn.name}: map failed on ${objectId(refOf(object))}: ${messageOf(error)}`),
      ),
    ]);
  }

  changed(before: KubeObject | undefined, after: KubeObject | undefined): void {
    const object = travelling((after ?? before)!);
    const former = before && after && relations(before) !== relations(after) ? [before.metadata] : [];
    for (const [fn, router] of this.#routers) {
      const { namespaced } = this.store.kinds.resource(fn.for);
      for (const { key, trigger } of router.route({ object, deleted: !after, former }, namespaced))
        if (this.options.only?.(fn, key) !== false) this.#wake(this.#job(fn, key), trigger);
    }
    if (this.#readers.size === 0) return;
    const source = refOf(object);
    for (const job of this.#readers.get(objectId(source)) ?? [])
      this.#wake(job, { why: "change", source, role: "read" });
  }

  /** Whether `next` has anything to do. */
  isDue(until: number): boolean {
    return this.#steps.length + this.#waiting.size > 0 || (this.#timers.first?.at ?? Infinity) < until;
  }

  /** The next step before the time `until`. Undefined if there is none. */
  async next(until: number): Promise<Step | undefined> {
    while (this.#steps.length === 0 && this.isDue(until)) {
      if (this.#waiting.size > 0) await this.#serve(this.#queue.next().value!);
      else this.#fire(until);
      if (this.#waiting.size === 0) this.store.sweep();
    }
    return this.#steps.shift();
  }

  #job(fn: SluiceFunction, key: Key): Job {
    const id = `${fn.name} ${key.namespace}/${key.name}`;
    let job = this.#jobs.get(id);
    if (!job) {
      const primary = { apiVersion: fn.for.apiVersion, kind: fn.for.kind, ...key };
      this.#jobs.set(id, (job = { id, fn, key, primary, triggers: [], chain: 0 }));
    }
    if (!this.#running) this.#jobLimit = maxKeys(this.#jobs.size);
    return job;
  }

  #wake(job: Job, trigger: Trigger): void {
    const by = this.#running;
    if (by && job.unsettled) return;
    if (job.triggers.push(trigger) === 1) job.chain = by ? by.chain + 1 : 0;
    // A key's own writes seldom make it run, so another key is the likelier cause.
    if (!job.wokenBy || job.wokenBy === job) job.wokenBy = by;
    this.#waiting.add(job);
  }

  #fire(until: number): void {
    const { owner: job, at } = this.#timers.first!;
    this.now = Math.max(this.now, at);
    this.#timers.clear(job);
    if (job.fired?.until !== until) job.fired = { until, count: 0 };
    if (++job.fired.count <= MAX_TIMERS_BETWEEN) return this.#wake(job, { why: "timer" });
    this.#warn(
      `${job.id} ran ${MAX_TIMERS_BETWEEN} times with no new event; its timers are skipped until the next`,
    );
    this.#timers.set(job, until);
  }

  async #serve(job: Job): Promise<void> {
    const { store } = this;
    const { triggers, primary, wokenBy } = job;
    this.#waiting.delete(job);
    job.triggers = [];
    job.wokenBy = undefined;
    // As a live worker drops the keys that it has no grant for.
    if (!store.slot(primary) && !store.kinds.covers(primary, primary.namespace)) return this.#forget(job);

    const api = new MemoryApi(store, undefined);
    const pending = triggers.map((trigger) => ({
      trigger,
      cached: trigger.why === "change" ? store.cached(trigger.source) : undefined,
    }));

    if (!(await anyNeedsRun(pending, { memo: job.memo, self: SELF, now: this.now }, (ref) => api.get(ref)))) {
      if (!job.memo) this.#forget(job);
    } else if (wokenBy && this.#jobs.size > this.#jobLimit) {
      this.#giveUp(wokenBy, "its writes keep making new objects to reconcile");
    } else if (wokenBy && job.chain >= MAX_CHAIN) {
      const trigger = triggers.at(-1);
      const what = trigger?.why === "change" ? objectId(trigger.source) : "what it watches";
      const who = wokenBy === job ? "its own run" : wokenBy.id;
      this.#giveUp(job, `${MAX_CHAIN} runs in a row each woke the next; last, ${who} changed ${what}`);
    } else {
      this.#running = job;
      const ran = await this.#runner.run(
        { fn: job.fn, key: job.key, memo: job.memo, triggers },
        this.now,
        this.#readersOf(job),
      );
      this.#running = undefined;
      this.#commit(job, ran, triggers[0]?.why === "timer");
    }
  }

  #commit(job: Job, { report, writes, logs, effects, notCaptured }: Ran, byTimer: boolean): void {
    const { why, outcome, error, againAfterMs } = report.last;
    const { now: at, event } = this;
    const step: RunStep = {
      type: "run",
      at,
      function: job.fn.name,
      key: job.key,
      why,
      event,
      writes: writes.map(masked),
      logs,
      outcome,
    };
    if (effects) step.effects = effects;
    if (error !== undefined) step.error = error;
    // Each retry would cost the whole time-out again, in real time.
    const hung = error?.startsWith("the run timed out");
    if (notCaptured) step.notCaptured = true;
    else if (againAfterMs !== undefined && !hung) step.againAfterMs = againAfterMs;
    this.#steps.push(step);

    if (!report.memo || outcome === "gone") return this.#forget(job);
    job.memo = report.memo;
    if (report.given) this.store.claim(job.primary, report.given);
    this.#timers.clear(job);
    if (hung) this.#giveUp(job, "its run timed out, and a replay does not retry that");
    if (step.againAfterMs === undefined) return;
    const verdict = this.ended ? (job.aftermath ??= new Aftermath()).judge(step, byTimer) : "goes on";
    if (verdict === "goes on")
      this.#timers.set(job, at + Math.max(step.againAfterMs, rateLimitDelay(job.memo, at)));
    else if (verdict !== "rests") this.#giveUp(job, verdict.unsettled);
  }

  #readersOf(job: Job): Readers {
    return {
      add: (ref) => {
        this.#readers.set(objectId(ref), (this.#readers.get(objectId(ref)) ?? new Set<Job>()).add(job));
        return Promise.resolve();
      },
      remove: (ref) => Promise.resolve(this.#unregister(job, ref)),
    };
  }

  #unregister(job: Job, ref: ObjectRef): void {
    const readers = this.#readers.get(objectId(ref));
    if (readers?.delete(job) && readers.size === 0) this.#readers.delete(objectId(ref));
  }

  #forget(job: Job): void {
    for (const { ref, read } of job.memo?.objects ?? []) if (read) this.#unregister(job, ref);
    job.memo = undefined;
    this.#timers.clear(job);
    if (!this.#waiting.has(job)) this.#jobs.delete(job.id);
  }

  #giveUp(job: Job, reason: string): void {
    if (!job.unsettled)
      this.#steps.push({ type: "unsettled", at: this.now, function: job.fn.name, key: job.key, reason });
    job.unsettled = true;
    this.#timers.clear(job);
  }

  #warn(message: string): void {
    this.#steps.push({ type: "warning", at: this.now, message });
  }
}
