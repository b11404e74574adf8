// The spans of one run: its wait in the queue, the run itself, and each of its API calls and effects.
import { ApiError } from "../api/errors.js";
import { kindId, refOf } from "../api/objects.js";
import type { KubeApi } from "../ports/kube.js";
import { type Attributes, objectAttributes, type Span, type Target, type Tracer } from "../ports/tracer.js";
import type { Key } from "../protocol/keys.js";
import type { Memo } from "../protocol/memo.js";
import type { WorkerContext } from "./context.js";
import type { InboxItem } from "./inbox.js";

const MAX_CAUSES = 32;

export class RunTrace {
  readonly run: Span;

  /** `now` is by NATS's clock. Of several changes, the first one's trace goes on, and the others are linked to it. */
  constructor(
    private readonly tracer: Tracer,
    { fn, self }: WorkerContext,
    key: Key,
    items: InboxItem[],
    now: number,
  ) {
    const attributes = { "sluice.function": fn.name, ...objectAttributes({ ...fn.for, ...key }) };
    const causes = items.flatMap(({ trigger }) => (trigger.why === "change" && trigger.trace) || []);
    const queuedAt = items.reduce((at, { delivery }) => Math.min(at, delivery.time), now);
    const queue = tracer.start(`queue ${fn.name}`, {
      kind: "consumer",
      causes: causes.slice(0, MAX_CAUSES),
      ageMs: now - queuedAt,
      attributes,
    });
    queue.end();
    this.run = tracer.start(`run ${fn.name}`, {
      kind: "internal",
      causes: [queue.context],
      attributes: { ...attributes, "sluice.revision": self.revision },
    });
  }

  /** Without `last`, the run was cut short. */
  end(last?: Memo["last"]): void {
    const attributes = { "sluice.why": last?.why, "sluice.outcome": last?.paused ? "paused" : last?.outcome };
    this.run.end({ error: last ? last.error : "the run was cut short", attributes });
  }

  /** `name` must hold no Secret value. */
  effect<T>(name: string, perform: () => Promise<T>): Promise<T> {
    return this.#call(`effect ${name}`, {}, perform);
  }

  /** `api`, with a span for each request about objects. */
  around(api: KubeApi): KubeApi {
    const call = <T>(verb: string, ref: Target, send: () => Promise<T>, subresource?: string): Promise<T> =>
      this.#call(
        `${verb} ${kindId(ref)}${subresource ? `/${subresource}` : ""}`,
        objectAttributes(ref),
        send,
      );
    return {
      resource: (...given) => api.resource(...given),
      statusSchema: (...given) => api.statusSchema(...given),
      get: (ref, signal) => call("get", ref, () => api.get(ref, signal)),
      list: (kind, how) => call("list", { ...kind, namespace: how.namespace }, () => api.list(kind, how)),
      create: (object, how) => call("create", refOf(object), () => api.create(object, how)),
      apply: (object, how) => call("apply", refOf(object), () => api.apply(object, how), how.subresource),
      patch: (ref, patch, how) => call("patch", ref, () => api.patch(ref, patch, how), how.subresource),
      delete: (ref, how) => call("delete", ref, () => api.delete(ref, how)),
      evict: (pod, how) => call("evict", pod, () => api.evict(pod, how)),
    };
  }

  async #call<T>(name: string, attributes: Attributes, perform: () => Promise<T>): Promise<T> {
    const span = this.tracer.start(name, { kind: "client", causes: [this.run.context], attributes });
    try {
      const answer = await span.around(perform);
      span.end();
      return answer;
    } catch (error) {
      // A message may quote a Secret value. The run's own span has it masked.
      span.end({ error: error instanceof ApiError ? `${error.code} ${error.reason}` : "failed" });
      throw error;
    }
  }
}
