// Metrics and probes, for the commands that stay up. None of their code is loaded unless an address is given.
import type { Listen } from "../../shared/telemetry/http.js";
import { createLogger } from "../../shared/telemetry/log.js";
import type { Monitor } from "../../shared/telemetry/server.js";
import type { Vitals } from "../../shared/telemetry/vitals.js";
import { type LogFlags, logOf, type MetricsFlags } from "./settings.js";

export async function startMonitor(
  flags: MetricsFlags & LogFlags,
  vitals: Vitals,
  listen?: Listen,
): Promise<Monitor | undefined> {
  if (!flags.metricsAddress) return undefined;
  const { serveTelemetry } = await import("../../shared/telemetry/server.js");
  return serveTelemetry(flags.metricsAddress, vitals, await createLogger(logOf(flags)), listen);
}
