// Serves /metrics, /healthz and /readyz. The probes answer from memory, so no server's trouble can make them hang.
import { collectDefaultMetrics, Registry } from "prom-client";
import type { Logger } from "pino";
import { systemClock } from "../adapters/clock.js";
import type { KubeClient } from "../adapters/kube/client.js";
import { messageOf, UsageError } from "../api/errors.js";
import { oneLine } from "../util/terminal.js";
import { functionMetrics } from "./function-metrics.js";
import { examine, type Finding } from "./health.js";
import { type Address, type Answer, listenHere } from "./http.js";
import { ownMetrics } from "./own-metrics.js";
import { runMetrics } from "./run-metrics.js";
import { stateMetrics } from "./state-metrics.js";
import { LastContact, type Vitals } from "./vitals.js";

const PING_EVERY_MS = 2000;
const PING_TIMEOUT_MS = 3000;
/** One lost ping is forgiven. */
const API_PATIENCE_MS = 8000;
const MAX_FINDINGS = 50;
const GRAVEST_FIRST: Finding["level"][] = ["stuck", "unready", "degraded"];

export interface Monitor {
  /** Keeps asking whether the API server is there. The process is draining once `drain` aborts. */
  follow(kube: KubeClient, drain: AbortSignal): void;
}

/** Serves until the process ends. Throws UsageError if the address cannot be bound. */
export async function serveTelemetry(
  address: Address,
  vitals: Vitals,
  log: Logger,
  listen = listenHere,
): Promise<Monitor> {
  const api = new LastContact(vitals.clock, API_PATIENCE_MS);
  let draining: AbortSignal | undefined;
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  functionMetrics(registry, vitals);
  vitals.meter = {
    ...runMetrics(registry, vitals),
    ...stateMetrics(registry, vitals, api),
    ...ownMetrics(registry, log),
  };

  function probe(failsAt: Finding["level"][]): Answer {
    const findings = examine(vitals, { api, draining: draining?.aborted ?? false });
    const lines = GRAVEST_FIRST.flatMap((level) =>
      findings.filter((finding) => finding.level === level).map(({ text }) => `[${level}] ${text}`),
    );
    const failed = findings.some(({ level }) => failsAt.includes(level));
    const more = lines.length > MAX_FINDINGS ? [`and ${lines.length - MAX_FINDINGS} more`] : [];
    const body = [failed ? "failed" : "ok", ...lines.slice(0, MAX_FINDINGS).map(oneLine), ...more];
    return { status: failed ? 503 : 200, body: `${body.join("\n")}\n` };
  }

  async function answer(path: string): Promise<Answer> {
    if (path === "/healthz") return probe(["stuck"]);
    if (path === "/readyz") return probe(["stuck", "unready"]);
    if (path === "/metrics")
      return { status: 200, body: await registry.metrics(), type: registry.contentType };
    return { status: 404, body: "try /metrics, /healthz or /readyz\n" };
  }

  const orError = (path: string): Promise<Answer> =>
    answer(path).catch((error: unknown) => ({ status: 500, body: `${messageOf(error)}\n` }));
  const bound = await listen(address, orError).catch((error: unknown) => {
    throw new UsageError(`bad --metrics-address (SLUICE_METRICS_ADDRESS): ${messageOf(error)}`, {
      cause: error,
    });
  });
  log.info({ address: bound }, "metrics and probes are up");

  return {
    follow(kube, drain) {
      draining = drain;
      void keepPinging(kube, api);
    },
  };
}

/** A converged worker and a standby forwarder make no requests of their own to judge by. */
async function keepPinging(kube: KubeClient, api: LastContact): Promise<void> {
  for (;;) {
    const timeout = AbortSignal.timeout(PING_TIMEOUT_MS);
    try {
      await kube.ping(timeout);
      api.clear();
      api.answered();
    } catch (error) {
      api.raise(timeout.aborted ? new Error(`${kube.server} did not answer in time`) : error);
    }
    await systemClock.sleep(PING_EVERY_MS);
  }
}
