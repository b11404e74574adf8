// A replay's worker: from changes to keys, and from keys to runs, one at a time and on a virtual clock.
import { messageOf } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type KubeObject, objectId, type ObjectRef, refOf } from "../api/objects.js";
import { travelling } from "../protocol/envelope.js";
import type { Key, Trigger } from "../protocol/keys.js";
import { type Memo, timerOf } from "../protocol/memo.js";
import { EXCHANGE, type RunRecord } from "../protocol/run-record.js";
import { anyNeedsRun } from "../runtime/needs-run.js";
import { rateLimitDelay } from "../runtime/next-run.js";
import { Router } from "../runtime/router.js";
import { MemoryApi } from "./cluster/api.js";
import { masked } from "./cluster/secrets.js";
import type { Store } from "./cluster/store.js";
import { ReaderTable } from "./readers.js";
import { jobId, type RunOrder } from "./recorded/order.js";
import { hasTimedOut } from "./recorded/playback.js";
import { divergence, lackingStates } from "./recorded/verdict.js";
import { type Ran, Runner, type RunOptions, SELF } from "./runner.js";
import { Aftermath, MAX_CHAIN, MAX_TIMERS_BETWEEN, maxKeys } from "./settling.js";
import type { RunStep, Step } from "./steps.js";
import { Timers } from "./timers.js";

/** A woken key waits this long for a recorded run, and longer only for a run that had the same cause. */
const WAIT_FOR_RECORD_MS = 10_000;

export interface SchedulerOptions extends RunOptions {
  /** Narrows the keys that run. */
  only?: (fn: SluiceFunction, key: Key) => boolean;
  /** By function. A run is held to its record only if both are of one revision. */
  revisions?: Record<string, string>;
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
  /** The record of its last run that had one, and whether it has done just the same since. */
  recorded?: { run: RunRecord; agrees: boolean };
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
  readonly #readers = new ReaderTable<Job>();
  readonly #steps: Step[] = [];
  readonly #warnedOf = new Set<string>();
  #running: Job | undefined;
  #jobLimit = maxKeys(0);

  constructor(
    functions: SluiceFunction[],
    private readonly store: Store,
    private readonly order: RunOrder,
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
        if (this.options.only?.(fn, key) !== false) this.#tell(this.#job(fn, key), trigger, after);
    }
    const states = [before, after].filter((state) => state !== undefined);
    for (const job of this.#readers.wokenBy(states))
      if (this.#routers.some(([fn, router]) => fn === job.fn && router.reachesReaders(states)))
        this.#tell(job, { why: "change", source: refOf(object), role: "read" }, after);
  }

  /** Runs a key because the live worker did, whether or not anything has woken it here. */
  async runAsRecorded(run: RunRecord): Promise<void> {
    const [fn] = this.#routers.find(([{ name }]) => name === run.function)!;
    const job = this.#job(fn, run.key);
    const { triggers } = job;
    Object.assign(job, { triggers: [], wokenBy: undefined, chain: 0, unsettled: false });
    this.#waiting.delete(job);
    await this.#run(job, triggers, run);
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
    const id = jobId(fn.name, key);
    let job = this.#jobs.get(id);
    if (!job) {
      const primary = { apiVersion: fn.for.apiVersion, kind: fn.for.kind, ...key };
      this.#jobs.set(id, (job = { id, fn, key, primary, triggers: [], chain: 0 }));
    }
    if (!this.#running) this.#jobLimit = maxKeys(this.#jobs.size);
    return job;
  }

  /** The store may not know a state for the echo of a write, but the record does. */
  #tell(job: Job, trigger: Trigger, state: KubeObject | undefined): void {
    const { run, agrees } = job.recorded ?? {};
    const wrote = agrees && state && run?.versions[objectId(refOf(state))]?.wrote;
    if (!wrote || !wrote.includes(state.metadata.resourceVersion)) this.#wake(job, trigger);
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
    if (this.#waitsForRecord(job)) return;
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
      await this.#run(job, triggers, undefined);
    }
  }

  /** Whether a woken key is left to a recorded run. It keeps its triggers until then. */
  #waitsForRecord({ id, fn, triggers }: Job): boolean {
    // The snapshot woke no key in the cluster, so no record could answer the effects of such a run.
    if (this.event === 0 && this.order.holdsEffects(fn.name)) return true;
    const next = this.order.next(id);
    if (!next) return false;
    const isCause = (one: Trigger): boolean =>
      one.why === "change" && next.run.causes.includes(objectId(one.source));
    return next.start - this.now <= WAIT_FOR_RECORD_MS || (this.event > 0 && triggers.some(isCause));
  }

  async #run(job: Job, triggers: Trigger[], record: RunRecord | undefined): Promise<void> {
    const { fn, key, memo } = job;
    const nearby = [job.recorded?.run, this.order.next(job.id)?.run].filter((run) => run !== undefined);
    const holdsEffects = this.order.holdsEffects(fn.name);
    const script =
      record || nearby.length > 0 || holdsEffects
        ? { record, nearby, holdsEffects, order: this.order }
        : undefined;
    const lacking = record ? lackingStates(record, this.store) : [];
    if (record) job.recorded = { run: record, agrees: true };
    this.#running = job;
    const ran = await this.#runner.run({ fn, key, memo, triggers }, this.now, this.#readers.of(job), script);
    this.#running = undefined;
    const step = this.#report(job, ran);
    if (record) this.#compare(job, step, record, ran.played!, lacking);
    else if (job.recorded) job.recorded.agrees = false;
    this.#commit(job, ran.report, step, triggers[0]?.why === "timer");
  }

  #compare(
    job: Job,
    step: RunStep,
    run: RunRecord,
    played: NonNullable<Ran["played"]>,
    lacking: string[],
  ): void {
    const { revision, durationMs } = run;
    const differs = divergence(run, played.account);
    job.recorded = { run, agrees: !differs };
    step.why = run.why;
    step.recorded = { revision, durationMs, failures: played.failures };
    if (!differs) step.againAfterMs = run.againAfterMs;
    const own = this.options.revisions?.[run.function];
    if (own === undefined) return;
    if (own !== revision) return this.#warnOfOldReplies(run);
    if (differs) step.diverges = { ...differs, recorded: [...lacking, ...differs.recorded] };
    else step.matches = true;
  }

  /** A change to an external function's program would otherwise seem to change nothing. */
  #warnOfOldReplies({ function: fn, calls }: RunRecord): void {
    if (this.#warnedOf.has(fn) || !calls.some(({ target }) => target === EXCHANGE)) return;
    this.#warnedOf.add(fn);
    this.#warn(
      `${fn} has changed since the recording, but its program is not run: the recorded replies answer`,
    );
  }

  #report(job: Job, { report, writes, logs, effects, notCaptured }: Ran): RunStep {
    const { why, outcome, error, againAfterMs, intervalMs } = report.last;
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
    if (notCaptured) step.notCaptured = true;
    else if (againAfterMs !== undefined && !hasTimedOut(error)) step.againAfterMs = againAfterMs;
    if (intervalMs !== undefined) step.intervalMs = intervalMs;
    this.#steps.push(step);
    return step;
  }

  #commit(job: Job, report: Ran["report"], step: RunStep, byTimer: boolean): void {
    if (!report.memo || step.outcome === "gone") return this.#forget(job);
    job.memo = report.memo;
    if (report.given) this.store.claim(job.primary, report.given);
    this.#timers.clear(job);
    // The records say when the live worker ran it again.
    if (job.recorded?.agrees) return;
    if (hasTimedOut(step.error)) this.#giveUp(job, "its run timed out, and a replay does not retry that");
    // Only a record could answer the effects of a run at the interval.
    const afterMs = this.order.holdsEffects(job.fn.name) ? step.againAfterMs : timerOf(step);
    if (afterMs === undefined) return;
    const verdict = this.ended ? (job.aftermath ??= new Aftermath()).judge(step, byTimer) : "goes on";
    if (verdict === "goes on")
      this.#timers.set(job, step.at + Math.max(afterMs, rateLimitDelay(job.memo, step.at)));
    else if (verdict !== "rests") this.#giveUp(job, verdict.unsettled);
  }

  #forget(job: Job): void {
    this.#readers.forget(job, job.memo);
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
