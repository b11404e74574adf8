// A worker process, like controller-runtime's manager. For each function it starts the reconcile loop (loop.ts), a
// heartbeat (membership.ts) and the periodic tasks.
import { setMaxListeners } from "node:events";
import { messageOf } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { kindId, objectId, refOf } from "../api/objects.js";
import { Wakeup } from "../loops/wakeup.js";
import type { Bus } from "../ports/bus.js";
import type { AccountObserver, Observer, ServedFunction } from "../ports/observer.js";
import { consumersOf } from "../protocol/consumers.js";
import { unservedNamespaces } from "../protocol/grants.js";
import { describeScope } from "../protocol/scope.js";
import { type Subscription, subscriptionId } from "../protocol/subscription.js";
import { HEARTBEAT_MS } from "../protocol/timings.js";
import { StreamKeeper, withBus } from "../records/connection.js";
import { retryLimiter } from "../runtime/next-run.js";
import { Router } from "../runtime/router.js";
import { aborted, scoped } from "../util/signals.js";
import { workerCache } from "./cache.js";
import type { WorkerContext } from "./context.js";
import { WorkerGrants } from "./grants.js";
import { Heartbeat } from "./heartbeat.js";
import { followIdleness, type IdleExit, Idleness } from "./idle.js";
import { WorkerLoop } from "./loop.js";
import { keepMembership } from "./membership.js";
import { OwnRecords } from "./own-records.js";
import { WorkerPause } from "./pause.js";
import { audit } from "./periodic/audit.js";
import { collectOrphans } from "./periodic/orphans.js";
import { catchUp } from "./periodic/resume.js";
import { resync } from "./periodic/resync.js";
import { PeriodicRunner } from "./periodic/runner.js";
import { Setup } from "./setup.js";
import { Throughput } from "./throughput.js";

export interface WorkerOptions extends Pick<
  WorkerContext,
  "api" | "clock" | "log" | "watchdog" | "tracer" | "runRecords" | "drain" | "halt"
> {
  functions: { fn: SluiceFunction; subscription: Subscription }[];
  connect: () => Promise<Bus>;
  observer: Observer;
  /** Runs at once, for each function. */
  concurrency: number;
  resyncMs: number;
  idleExit?: IdleExit | undefined;
}

/** Resolves when the worker has drained. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const { functions, clock, log, observer } = options;
  const account = observer.account({ team: "" }, options.halt);
  observer.start();
  const setups = functions.map(
    ({ fn }) => new Setup(fn, { clock, log: log.child({ function: fn.name }), signal: options.drain }),
  );
  await withBus(options.connect, { clock, log, signal: options.drain, fault: account.nats }, (bus, drain) =>
    scoped([], async (connected) => {
      setMaxListeners(0, drain, options.halt);
      const streams = new StreamKeeper(bus);
      void streams.run({ clock, log, signal: connected.signal }, HEARTBEAT_MS, account.nats);
      const idleness = options.idleExit && new Idleness(options.idleExit, functions.length);
      await Promise.all(
        functions.map((served, index) =>
          serve(
            { ...served, setup: setups[index]! },
            { ...options, drain },
            { bus, streams, account, idleness },
          ),
        ),
      );
    }),
  );
  await Promise.all(setups.map((setup) => setup.close()));
}

interface Shared {
  bus: Bus;
  streams: StreamKeeper;
  account: AccountObserver;
  idleness: Idleness | undefined;
}

async function serve(
  { fn, subscription, setup }: Pick<WorkerContext, "fn" | "subscription" | "setup">,
  { api, clock, watchdog, drain, halt, concurrency, resyncMs, ...options }: WorkerOptions,
  { bus, streams, account, idleness }: Shared,
): Promise<void> {
  const log = options.log.child({ function: fn.name });
  const self = { subscription: subscriptionId(subscription), revision: subscription.revision };
  const grants = new WorkerGrants(bus, self.subscription, log);
  const router = new Router(fn, (error, object) =>
    log.error({ err: error }, `map failed on ${objectId(refOf(object))}: ${messageOf(error)}`),
  );
  const served: ServedFunction = {
    name: fn.name,
    metrics: fn.metrics,
    concurrency,
    setupProblem: () => setup.problem,
    grants: () => (grants.table.lists.length > 0 ? grants.table.lists.flat() : undefined),
    // Only a forwarder knows whether a selector matches any namespace.
    unserved: () =>
      subscription.scope.selector && grants.table.lists.length > 0
        ? 0
        : subscription.kinds.flatMap((kind) =>
            unservedNamespaces(kind, subscription.scope, grants.table.lists.flat()),
          ).length,
    serverTime: () => bus.serverTime(),
    async backlog(stream) {
      const consumers = consumersOf(subscription).filter((consumer) => consumer.stream === stream);
      const progress = await Promise.all(consumers.map((consumer) => bus.progressOf(consumer)));
      if (progress.includes(undefined)) throw new Error(`a consumer of ${stream} is missing`);
      return progress.reduce((sum, one) => sum + one!.backlog, 0);
    },
  };

  await scoped([], async (serving) => {
    const observer = account.serving(served, serving.signal);
    const context = {
      fn,
      subscription,
      self,
      router,
      grants,
      pause: new WorkerPause(bus, fn.name, log),
      heartbeat: new Heartbeat(bus, subscription),
      ownRecords: new OwnRecords(bus, serving.signal),
      throughput: new Throughput(clock),
      setup,
      retryDelay: retryLimiter(clock),
      api,
      bus,
      cache: workerCache(bus, grants),
      clock,
      log,
      observer,
      watchdog,
      tracer: options.tracer,
      runRecords: options.runRecords,
      drain,
      halt,
    };
    const periodic = new PeriodicRunner(context, resyncMs, [resync, catchUp, collectOrphans, audit]);
    const registered = new Wakeup(clock);
    // The heartbeat goes on through the drain, so that a newer revision knows that this one can still run a key.
    const heartbeats = keepMembership(context, streams, account.nats, serving.signal, (membership) => {
      context.ownRecords.noteStore(membership.streamsId);
      periodic.onHeartbeat(membership);
      registered.wake();
    });
    await registered.sleep(Infinity, drain);
    // Meanwhile the keys go to the replicas that are set up.
    await Promise.race([setup.ended, aborted(drain)]);
    if (!drain.aborted)
      log.info(
        { kind: kindId(fn.for), scope: describeScope(subscription.scope), revision: self.revision },
        "serving",
      );
    await Promise.all([
      periodic.run(),
      followIdleness(context, periodic, idleness),
      new WorkerLoop(context, concurrency).serve(),
    ]);
    serving.abort();
    await heartbeats;
  });
}
