// A worker serves each of its functions with a few loops: membership, sweeps, orphans, routing and execution.
import { setMaxListeners } from "node:events";
import { type NatsSettings, withBus } from "../adapters/nats/connect.js";
import type { Bus } from "../adapters/nats/jetstream.js";
import type { SluiceFunction } from "../api/function.js";
import { kindId } from "../api/objects.js";
import { Bell, scoped, supervise } from "../loops/supervise.js";
import type { KubeApi, KubePast } from "../ports/kube.js";
import { describeScope } from "../protocol/scope.js";
import { type Subscription, subscriptionId } from "../protocol/subscription.js";
import type { Logger } from "../telemetry/log.js";
import { Account, show, vitals } from "../telemetry/vitals.js";
import type { Assignment } from "./context.js";
import { Echoes } from "./echoes.js";
import { GrantView } from "./grants.js";
import { followIdleness, type IdleExit, Idleness } from "./idle.js";
import { Executor, type Shutdown } from "./loop.js";
import { keepMembership, type Standing } from "./membership.js";
import { auditIfDue } from "./periodic/audit.js";
import { collectOrphansIfDue } from "./periodic/orphans.js";
import { sweepIfDue, type SweepOptions } from "./periodic/resync.js";
import { routeEvents } from "./route.js";
import { servedOf } from "./served.js";

export interface WorkerOptions extends Shutdown {
  functions: { fn: SluiceFunction; subscription: Subscription }[];
  api: KubeApi & KubePast;
  nats: NatsSettings;
  /** Runs at once, for each function. */
  concurrency: number;
  resyncMs: number;
  idleExit?: IdleExit | undefined;
  log: Logger;
}

/** Resolves when the worker has drained. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const account = show(vitals.accounts, new Account(), options.halt);
  vitals.started = true;
  await withBus(
    options.nats,
    { log: options.log, signal: options.drain, name: "sluice worker", fault: account.nats },
    async (bus, drain) => {
      const idleness = options.idleExit && new Idleness(options.idleExit, options.functions.length);
      await Promise.all(
        options.functions.map(({ fn, subscription }) =>
          serve(assign(fn, subscription, bus, account, options), { ...options, drain }, idleness),
        ),
      );
    },
  );
}

function assign(
  fn: SluiceFunction,
  subscription: Subscription,
  bus: Bus,
  account: Account,
  options: WorkerOptions,
): Assignment {
  const log = options.log.child({ function: fn.name });
  const self = { subscription: subscriptionId(subscription), revision: subscription.revision };
  const grants = new GrantView(bus, self.subscription, log);
  return {
    fn,
    subscription,
    self,
    bus,
    api: options.api,
    grants,
    served: servedOf({ fn, bus, subscription, grants }, account, options.concurrency),
    echoes: new Echoes(),
    log,
  };
}

async function serve(assignment: Assignment, options: WorkerOptions, idleness?: Idleness): Promise<void> {
  const { fn, self, subscription, log } = assignment;
  const { drain, halt, resyncMs } = options;
  setMaxListeners(0, drain, halt);
  await scoped([], async (serving) => {
    show(vitals.functions, assignment.served, serving.signal);
    const [first, ...beats] = [new Bell(), new Bell(), new Bell(), new Bell()] as const;
    let standing: Standing | undefined;
    // The heartbeat goes on through the drain: a newer revision must not sweep while this one can still run a key.
    const membership = keepMembership(assignment, serving.signal, (latest) => {
      standing = latest;
      for (const bell of [first, ...beats]) bell.ring();
    });
    await first.wait(Infinity, drain);
    if (!drain.aborted) {
      log.info(
        { kind: kindId(fn.for), scope: describeScope(subscription.scope), revision: self.revision },
        "serving",
      );
    }

    const executor = new Executor(assignment, options.concurrency, options);
    const starting = new Set(beats);
    // A chore is considered after every heartbeat, and resolves to false if another replica is at it.
    const repeat = (beat: Bell, chore: (options: SweepOptions) => Promise<boolean>): Promise<void> => {
      return supervise({ log, signal: drain }, async (healthy) => {
        if (await chore({ resyncMs, starting: starting.has(beat), signal: drain })) starting.delete(beat);
        healthy();
        await beat.wait(Infinity, drain);
      });
    };
    await Promise.all([
      repeat(beats[0], async (chore) => standing !== undefined && sweepIfDue(assignment, standing, chore)),
      repeat(beats[1], (chore) => collectOrphansIfDue(assignment, chore)),
      repeat(beats[2], () => auditIfDue(assignment, drain)),
      followIdleness(assignment, {
        standing: () => (starting.size === 0 ? standing : undefined),
        idleness,
        resyncMs,
        signal: drain,
      }),
      routeEvents(assignment, executor.offer, drain),
      executor.serve(),
    ]);
    serving.abort();
    await membership;
  });
}
