// Traces, for the commands that stay up. None of their code is loaded unless an OTEL_* variable asks for them.
import type { Logger } from "pino";
import { systemClock } from "../../shared/adapters/clock.js";
import type { OtelTracer } from "../../shared/telemetry/tracing.js";

/** Left to itself, the SDK would always export, to localhost. */
export function wantsTraces(env: NodeJS.ProcessEnv): boolean {
  const valueOf = (name: string): string => env[`OTEL_${name}`]?.trim().toLowerCase() ?? "";
  if (valueOf("SDK_DISABLED") === "true" || valueOf("TRACES_EXPORTER") === "none") return false;
  return ["TRACES_EXPORTER", "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT"].some(valueOf);
}

export async function startTracing(service: string, log: Logger): Promise<OtelTracer | undefined> {
  if (!wantsTraces(process.env)) return undefined;
  const { OtelTracer } = await import("../../shared/telemetry/tracing.js");
  return new OtelTracer(service, systemClock, log);
}
