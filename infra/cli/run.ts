// `sluice run`: from function files and flags to a running worker.
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { connectionOptions, connectNats } from "../../shared/adapters/nats/connect.js";
import { keepRemovingLeftovers } from "../../shared/admission/leftovers.js";
import type { WebhookSettings } from "../../shared/admission/place.js";
import { hasAdmission } from "../../shared/api/admission.js";
import { convertedKinds } from "../../shared/api/conversion.js";
import { UsageError } from "../../shared/api/errors.js";
import { type Loaded, loadFunctions } from "../../shared/loader/load.js";
import type { Clock } from "../../shared/ports/clock.js";
import { subscriptionOf } from "../../shared/protocol/subscription.js";
import { createLogger, formatOf } from "../../shared/telemetry/log.js";
import type { Monitor } from "../../shared/telemetry/server.js";
import { Vitals } from "../../shared/telemetry/vitals.js";
import { aborted } from "../../shared/util/signals.js";
import { ThreadWatchdog } from "../../shared/watchdog/watchdog.js";
import { runWorker } from "../../shared/worker/worker.js";
import { type FindNats, natsFinder } from "./find-nats.js";
import { startMonitor } from "./monitor.js";
import { untilReachable } from "./reachable.js";
import {
  type KubeFlags,
  type LogFlags,
  logOf,
  type MetricsFlags,
  type NatsFlags,
  natsOf,
  type ScopeFlags,
  scopeOf,
  type TeamFlags,
} from "./settings.js";
import { onTermination } from "./signals.js";
import { startTracing } from "./tracing.js";

export interface RunFlags
  extends KubeFlags, ScopeFlags, NatsFlags, TeamFlags, WebhookSettings, MetricsFlags, LogFlags {
  concurrency: number;
  resync: number;
  drainTimeout: number;
  blockTimeout: number;
  idleExit?: number;
  runRecords?: "on" | "off";
  withForwarder?: "on" | "off";
}

export async function run(files: string[], flags: RunFlags): Promise<void> {
  connectionOptions(natsOf(flags));
  if (flags.withForwarder === "on" && (flags.team || flags.idleExit))
    throw new UsageError(
      `--with-forwarder (SLUICE_WITH_FORWARDER) cannot be used with ${flags.team ? "--team, which the platform's forwarder serves" : "--idle-exit, since nothing would watch"}`,
    );
  const findNats = natsFinder(flags, "member");
  const vitals = new Vitals(systemClock);
  const watchdog = watchdogFor(flags);
  const monitor = await startMonitor(flags, vitals, watchdog.listen);
  await work(await loadFunctions(files), flags, { vitals, watchdog, monitor, findNats });
}

function watchdogFor(flags: RunFlags): ThreadWatchdog {
  return new ThreadWatchdog({ log: { ...logOf(flags), format: formatOf(logOf(flags)) } });
}

/** Runs functions that are already loaded, until a signal ends it. */
export async function work(
  { functions: loaded, standalone }: Omit<Loaded, "sources">,
  flags: RunFlags,
  {
    vitals = new Vitals(systemClock),
    watchdog = watchdogFor(flags),
    monitor,
    onAdmitting,
    clock = systemClock,
    findNats = natsFinder(flags, "member"),
  }: {
    vitals?: Vitals;
    watchdog?: ThreadWatchdog;
    monitor?: Monitor | undefined;
    onAdmitting?: () => void;
    clock?: Clock;
    findNats?: FindNats;
  },
): Promise<void> {
  const functions = loaded.map(({ fn, revision }) => ({
    fn,
    subscription: subscriptionOf(fn, revision, scopeOf(flags)),
  }));
  const hooked = [...loaded.map(({ fn }) => fn).filter(hasAdmission), ...standalone];
  const converting = loaded.map(({ fn }) => fn).filter((fn) => convertedKinds([fn]).length > 0);
  const [serving] = [...hooked, ...converting];
  if (serving && flags.idleExit)
    throw new UsageError(
      `--idle-exit (SLUICE_IDLE_EXIT) cannot be used: the webhooks of ${serving.name} must always be served`,
    );
  if (flags.withForwarder === "on" && functions.length === 0)
    throw new UsageError("--with-forwarder (SLUICE_WITH_FORWARDER) needs a function that has a reconcile");
  monitor ??= await startMonitor(flags, vitals, watchdog.listen);
  const api = await connectKube(flags);
  const log = await createLogger(logOf(flags));
  api.onWarning((text) => log.warn(text));
  watchdog.start(flags.blockTimeout, log);

  const { first, second } = onTermination();
  const idle = new AbortController();
  const ended = new AbortController();
  const drain = AbortSignal.any([first, idle.signal, ended.signal]);
  const halt = new AbortController();
  void aborted(drain).then(async () => {
    if (ended.signal.aborted) return;
    log.info(idle.signal.aborted ? "idle, so draining" : "draining");
    await clock.sleep(flags.drainTimeout, second);
    halt.abort(drain.reason);
  });
  monitor?.follow(api, drain);
  await untilReachable(api, log, drain);
  const names = hooked.map(({ name }) => name);
  void keepRemovingLeftovers({ api, log, hooked: names, scope: scopeOf(flags), signal: drain }, flags);
  let stopAdmission: (() => Promise<void>) | undefined;
  if (serving) {
    const { serveAdmission } = await import("../../shared/admission/admission.js");
    stopAdmission = await serveAdmission({
      name: serving.name,
      functions: hooked,
      converted: convertedKinds(converting),
      scope: scopeOf(flags),
      settings: flags,
      api,
      log,
      vitals,
      drain,
      halt: halt.signal,
      onReady: onAdmitting,
    });
  }
  if (functions.length === 0) {
    // Hooks need no events, so NATS is never called.
    vitals.start();
    await aborted(drain);
    await stopAdmission?.();
    return log.info("stopped");
  }
  const tracer = await startTracing(functions[0]!.fn.name, log);
  const shared = { observer: vitals, tracer, clock, log };
  const forwarding =
    flags.withForwarder === "on" &&
    import("./own-forwarder.js").then(({ runOwnForwarder }) =>
      runOwnForwarder({ ...shared, kube: api, nats: natsOf(flags), scope: scopeOf(flags), signal: drain }),
    );
  const working = runWorker({
    ...shared,
    functions,
    api,
    async connect() {
      const nats = await findNats();
      watchdog.useNats(nats);
      return connectNats(nats, "sluice worker");
    },
    watchdog,
    concurrency: flags.concurrency,
    resyncMs: flags.resync,
    runRecords: flags.runRecords !== "off",
    idleExit: flags.idleExit
      ? { afterMs: flags.idleExit, exit: () => idle.abort(new Error("the worker is idle")) }
      : undefined,
    drain,
    halt: halt.signal,
  });
  await Promise.all([working, forwarding]).catch(async (error: unknown) => {
    halt.abort(error);
    ended.abort(error);
    await Promise.allSettled([forwarding]);
    await stopAdmission?.();
    throw error;
  });
  // Last, since the runs that were draining may have written objects that the hooks judge.
  await stopAdmission?.();
  await tracer?.close();
  log.info("stopped");
}
