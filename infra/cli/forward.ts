// `sluice forward`: from flags to a running forwarder.
import { followTeamsFile, readTeamsFile } from "../../functions/authorizer/teams/file.js";
import { runForwarder, type TeamSource } from "../../functions/forward.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { connectionOptions, connectNats } from "../../shared/adapters/nats/connect.js";
import { describeScope } from "../../shared/protocol/scope.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { Vitals } from "../../shared/telemetry/vitals.js";
import { startMonitor } from "./monitor.js";
import { untilDone, untilReachable } from "./reachable.js";
import {
  type KubeFlags,
  type LogFlags,
  logOf,
  type MetricsFlags,
  type NatsFlags,
  natsOf,
  type PlatformFlags,
  type ScopeFlags,
  scopeOf,
} from "./settings.js";
import { onTermination } from "./signals.js";
import { startTracing } from "./tracing.js";

export interface ForwardFlags
  extends KubeFlags, ScopeFlags, PlatformFlags, NatsFlags, MetricsFlags, LogFlags {
  teams?: string;
  teamObjects: "on" | "off";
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
  kube.onWarning((text) => log.warn(text));
  const vitals = new Vitals(systemClock);
  (await startMonitor(flags, vitals))?.follow(kube, signal);
  await untilReachable(kube, log, signal);
  const context = { clock: systemClock, log, signal };
  const teamSources: TeamSource[] = [];
  const { teams: file, sluiceNamespace: namespace } = flags;
  if (file) {
    const teams = await readTeamsFile(file, nats);
    teamSources.push((report) => {
      report(teams);
      return followTeamsFile(file, nats, context, report);
    });
  }
  if (flags.teamObjects === "on") {
    const { followTeamObjects } = await import("../../functions/teams/follow.js");
    const { readRoot, natsWith } = await import("../../functions/teams/root.js");
    const root = await untilDone(() => readRoot(kube, namespace), log, signal);
    if (!root) return;
    const platform = { keys: root.keys, namespace, nats: natsWith(root, nats) };
    teamSources.push((report, watches) => followTeamObjects(platform, { watches, signal }, report));
  }
  const scope = scopeOf(flags);
  log.info({ server: kube.server, scope: describeScope(scope) }, "starting");
  const tracer = await startTracing("sluice-forwarder", log);
  await runForwarder({
    ...context,
    kube,
    connect: (settings) => connectNats(settings, "sluice forwarder"),
    observer: vitals,
    tracer,
    nats,
    teamSources,
    scope,
    retireAfterMs: flags.retireAfter,
    history: { ageMs: flags.history, bytes: flags.historyMib * 2 ** 20 },
    watchTimeoutSeconds: Math.round(flags.watchTimeout / 1000),
  });
  await tracer?.close();
  log.info("stopped");
}
