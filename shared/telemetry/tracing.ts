// The `Tracer` port on the OpenTelemetry SDK, which reads the OTEL_* variables. It is loaded only if they ask for traces.
import * as api from "@opentelemetry/api";
import { core, NodeSDK, resources } from "@opentelemetry/sdk-node";
import type { Logger } from "pino";
import type { Clock } from "../ports/clock.js";
import type { Span, SpanOptions, Tracer } from "../ports/tracer.js";
import { FailureLog } from "../loops/supervise.js";
import { scoped } from "../util/signals.js";

/** A collector that is away must not hold up the end of the process. */
const LAST_EXPORT_MS = 4000;

const KINDS = {
  producer: api.SpanKind.PRODUCER,
  consumer: api.SpanKind.CONSUMER,
  client: api.SpanKind.CLIENT,
  internal: api.SpanKind.INTERNAL,
};

export class OtelTracer implements Tracer {
  readonly #sdk: NodeSDK;
  readonly #tracer: api.Tracer;

  /** OTEL_SERVICE_NAME wins over `service`. */
  constructor(
    service: string,
    private readonly clock: Clock,
    log: Logger,
  ) {
    const { defaultResource, resourceFromAttributes, envDetector, hostDetector } = resources;
    this.#sdk = new NodeSDK({
      resource: defaultResource().merge(resourceFromAttributes({ "service.name": service })),
      // The process detector would export the command line, which can hold a NATS password.
      resourceDetectors: [envDetector, hostDetector],
      metricReaders: [],
      logRecordProcessors: [],
    });
    this.#sdk.start();
    const failures = new FailureLog({ clock, log }, "");
    core.setGlobalErrorHandler((error) => {
      const cause = typeof error === "string" ? error : error.message || error.code;
      failures.raise(`traces could not be exported: ${cause}`);
    });
    this.#tracer = api.trace.getTracer("kube-sluice");
  }

  start(name: string, { kind, causes, ageMs, attributes }: SpanOptions): Span {
    const [parent, ...others] = causes.flatMap((cause) => core.parseTraceParent(cause) ?? []);
    const span = this.#tracer.startSpan(
      name,
      {
        kind: KINDS[kind],
        attributes,
        links: others.map((context) => ({ context })),
        startTime: ageMs ? new Date(this.clock.now() - ageMs) : undefined,
      },
      parent ? api.trace.setSpanContext(api.ROOT_CONTEXT, parent) : api.ROOT_CONTEXT,
    );
    const { traceId, spanId, traceFlags } = span.spanContext();
    return {
      context: `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`,
      ids: { trace_id: traceId, span_id: spanId },
      around: (task) => api.context.with(api.trace.setSpan(api.ROOT_CONTEXT, span), task),
      end({ error, attributes: more = {} } = {}) {
        if (error !== undefined) span.setStatus({ code: api.SpanStatusCode.ERROR, message: error });
        span.setAttributes(more).end();
      },
    };
  }

  /** Exports the spans that are left. Never rejects. */
  async close(): Promise<void> {
    await scoped([], ({ signal }) =>
      Promise.race([this.#sdk.shutdown().catch(() => {}), this.clock.sleep(LAST_EXPORT_MS, signal)]),
    );
  }
}
