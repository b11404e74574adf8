// A worker's metrics, under the names and labels that controller-runtime gives them.
import { Histogram, type Registry } from "prom-client";
import { hasFailed } from "../protocol/memo.js";
import { scoped } from "../util/signals.js";
import { BUCKETS, counter, gauge, type Labels, type Sample } from "./instruments.js";
import type { FunctionVitals, Meter, Vitals } from "./vitals.js";

const RESULTS = ["success", "error", "requeue_after"];
/** A scrape matters most when NATS is in trouble, so it does not wait long for it. */
const BACKLOG_WAIT_MS = 1000;

const CONTROLLER = ["controller"];
const QUEUE = ["name", "controller"];
const queue = (name: string): Labels => ({ name, controller: name });

type RunMeter = Pick<Meter, "running" | "backedOff" | "waitingForTurn">;

export function runMetrics(registry: Registry, vitals: Vitals): RunMeter {
  const { clock } = vitals;
  const histogram = (name: string, help: string, labelNames: string[]): Histogram =>
    new Histogram({ name, help, labelNames, buckets: BUCKETS, registers: [registry] });
  const perController = (name: string, help: string): ReturnType<typeof counter> =>
    counter(registry, name, help, CONTROLLER);

  const runs = new Set<{ fn: string; at: number }>();
  const agesOf = ({ name }: FunctionVitals): number[] =>
    [...runs].filter(({ fn }) => fn === name).map(({ at }) => (clock.elapsed() - at) / 1000);
  const each = (sample: (served: FunctionVitals) => Sample) => (): Sample[] =>
    [...vitals.functions].map(sample);

  // Registered before the counters, which it starts at zero: `rate` misses the first count of a new series.
  gauge(
    registry,
    "controller_runtime_max_concurrent_reconciles",
    "Slots for runs, as set by --concurrency.",
    CONTROLLER,
    () =>
      [...vitals.functions].map(({ name: controller, concurrency }) => {
        for (const result of RESULTS) total.inc({ controller, result }, 0);
        for (const count of [errors, terminal, cutShort, backOffs]) count.inc({ controller }, 0);
        retries.inc(queue(controller), 0);
        return [{ controller }, concurrency];
      }),
  );
  const total = counter(
    registry,
    "controller_runtime_reconcile_total",
    "Runs, by result: success, error or requeue_after. A skipped echo of a write is no run.",
    ["controller", "result"],
  );
  const errors = perController(
    "controller_runtime_reconcile_errors_total",
    "Runs that failed, including terminal errors and runs cut short.",
  );
  const terminal = perController(
    "controller_runtime_terminal_reconcile_errors_total",
    "Runs that failed and wait for a change.",
  );
  const cutShort = perController(
    "sluice_runs_cut_short_total",
    "Runs ended by a lost lease, a NATS failure or a shutdown.",
  );
  const backOffs = perController(
    "sluice_crash_backoffs_total",
    "Runs put off because the key's runs end their process.",
  );
  const retries = counter(registry, "workqueue_retries_total", "Retries and requeues that were set.", QUEUE);
  const time = histogram(
    "controller_runtime_reconcile_time_seconds",
    "How long runs took, with their writes.",
    CONTROLLER,
  );
  const wait = histogram(
    "workqueue_queue_duration_seconds",
    "How long keys waited in the queue. If changes coalesce, from the last of them.",
    QUEUE,
  );
  const turnWait = histogram(
    "sluice_rate_limit_wait_seconds",
    "How long keys waited for a turn under runsPerSecond.",
    CONTROLLER,
  );

  const waiters = new Set<{ fn: string; at: number }>();
  gauge(
    registry,
    "sluice_rate_limited_keys",
    "Keys that wait in this process for a turn under the function's runsPerSecond. The rest are in the queue.",
    CONTROLLER,
    each(({ name }) => [{ controller: name }, [...waiters].filter(({ fn }) => fn === name).length]),
  );
  gauge(
    registry,
    "controller_runtime_active_workers",
    "Runs under way in this process.",
    CONTROLLER,
    each((served) => [{ controller: served.name }, agesOf(served).length]),
  );
  gauge(
    registry,
    "workqueue_longest_running_processor_seconds",
    "The age of the oldest run under way.",
    QUEUE,
    each((served) => [queue(served.name), Math.max(0, ...agesOf(served))]),
  );
  gauge(
    registry,
    "sluice_setup_failing",
    "1 while the function's setup fails, or has taken over 5 s.",
    CONTROLLER,
    each((served) => [{ controller: served.name }, Number(served.setupProblem() !== undefined)]),
  );
  gauge(
    registry,
    "workqueue_depth",
    "Work that no replica has finished: a key counts once for each cause, and a timer once it is due.",
    QUEUE,
    () => backlogs(vitals, "WORK", queue),
  );
  gauge(registry, "sluice_event_backlog", "Events that no replica has finished with.", CONTROLLER, () =>
    backlogs(vitals, "EVENTS", (controller) => ({ controller })),
  );

  return {
    backedOff: ({ name }) => backOffs.inc({ controller: name }),
    waitingForTurn({ name: controller }) {
      const waiter = { fn: controller, at: clock.elapsed() };
      waiters.add(waiter);
      return () => {
        waiters.delete(waiter);
        turnWait.observe({ controller }, (clock.elapsed() - waiter.at) / 1000);
      };
    },
    running(fn, queuedAt) {
      const controller = fn.name;
      const run = { fn: controller, at: clock.elapsed() };
      fn.serverTime().then(
        (now) =>
          wait.observe(queue(controller), Math.max(0, now - (clock.elapsed() - run.at) - queuedAt) / 1000),
        // The run meets the same failure, and reports it.
        () => {},
      );
      runs.add(run);
      return (last) => {
        if (!runs.delete(run) || last?.paused) return;
        const failed = !last || hasFailed(last);
        const again = last?.againAfterMs !== undefined;
        total.inc({ controller, result: failed ? "error" : again ? "requeue_after" : "success" });
        time.observe({ controller }, (clock.elapsed() - run.at) / 1000);
        if (failed) errors.inc({ controller });
        if (again) retries.inc(queue(controller));
        if (!last) cutShort.inc({ controller });
        else if (last.outcome === "terminal") terminal.inc({ controller });
      };
    },
  };
}

/** A backlog that cannot be read has no sample: a zero would say that all is done. */
function backlogs(
  { functions, clock }: Vitals,
  stream: "EVENTS" | "WORK",
  labels: (fn: string) => Labels,
): Promise<Sample[]> {
  return scoped([], async ({ signal }) => {
    const samples: Sample[] = [];
    const reads = [...functions].map(async (served) =>
      samples.push([labels(served.name), await served.backlog(stream)]),
    );
    await Promise.race([Promise.allSettled(reads), clock.sleep(BACKLOG_WAIT_MS, signal)]);
    return samples;
  });
}
