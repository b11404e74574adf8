// `sluice forward`: from flags to a running forwarder.
import { runForwarder } from "../../functions/forward.js";
import { connectionOptions } from "../../shared/adapters/nats/connect.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { createLogger } from "../../shared/telemetry/log.js";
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
} from "./settings.js";
import { onTermination } from "./signals.js";

export interface ForwardFlags extends KubeFlags, ScopeFlags, NatsFlags, MetricsFlags, LogFlags {
  teams?: string;
  watchTimeout: number;
  retireAfter: number;
  history: number;
  historyMib: number;
}

export async function forward(flags: ForwardFlags): Promise<void> {
  const signal = onTermination().first;
  const nats = natsOf(flags);
  connectionOptions(nats);
  const kube = await connectKube(flags);
  const log = await createLogger(logOf(flags));
  (await startMonitor(flags))?.follow(kube, signal);
  await untilReachable(kube, log, signal);
  await runForwarder({
    kube,
    nats,
    teamsFile: flags.teams || undefined,
    scope: scopeOf(flags),
    retireAfterMs: flags.retireAfter,
    history: { ageMs: flags.history, bytes: flags.historyMib * 2 ** 20 },
    watchTimeoutSeconds: Math.round(flags.watchTimeout / 1000),
    log,
    signal,
  });
  log.info("stopped");
}
