// Spans, as in OpenTelemetry. While tracing is off there is no tracer at all, and so no cost.
import { kindId, type KindRef, type ObjectRef } from "../api/objects.js";

export type Attributes = Record<string, string | number | boolean | undefined>;

export interface SpanOptions {
  kind: "producer" | "consumer" | "client" | "internal";
  /** The `context` of other spans. The first is the parent, and the others are linked. With none, a trace begins. */
  causes: string[];
  /** The span began this long ago. */
  ageMs?: number;
  attributes: Attributes;
}

export interface Span {
  /** A W3C `traceparent`, which can travel to another process. */
  readonly context: string;
  /** Fields that tie a log line to this span. */
  readonly ids: { trace_id: string; span_id: string };
  /** Makes it the parent of the spans that a function's own libraries start in `task`. */
  around<T>(task: () => T): T;
  /** `error` must hold no Secret value. */
  end(result?: { error?: string | undefined; attributes?: Attributes }): void;
}

export interface Tracer {
  start(name: string, options: SpanOptions): Span;
}

/** An object, or the objects of a list. */
export type Target = KindRef & Partial<ObjectRef>;

export function objectAttributes(target: Target): Attributes {
  return {
    "k8s.namespace.name": target.namespace || undefined,
    "sluice.object.kind": kindId(target),
    "sluice.object.name": target.name,
  };
}
