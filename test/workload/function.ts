// The function under test. It uses all of the API: a watch with and without `map`, lists with and without the cache, timers, throws, a finalizer,
// pruning, each kind of owner, conditions, Events, effects, a `setup`, and writes to its own primary.
import type { Context } from "../../shared/index.js";
import {
  childRef,
  ConfigMap,
  FUNCTION,
  INDEX,
  isSoft,
  PASSWORD_PREFIX,
  Secret,
  type Stamp,
  summaryOf,
  TAKEN,
  Widget,
} from "./objects.js";
import { ADOPT, holdsBack, otherWrites } from "./other-writes.js";

/** What a bad object does to its worker. "die" gives no notice, as when the memory runs out. */
export type Harm = "exit" | "die" | "loop";

/** Options of `defineFunction`, with `every` in milliseconds. */
export interface Pacing {
  every?: number;
  backoff?: { first: string; max: string };
  runsPerSecond?: number;
}

/** What differs between a simulated worker and a real one. */
export interface Harness {
  revision: string;
  pacing: Pacing;
  isNarrowed?: boolean;
  random(): number;
  sleep(millis: number, signal: AbortSignal): Promise<void>;
  /** Is told that a run begins. The result is called when it ends. */
  begin(handler: "reconcile" | "finalize", widget: any, ctx: Context): (() => unknown) | void;
  /** Does what `spec.harm` says. */
  harm(widget: any): Promise<unknown>;
  /** Is told of each object that `ctx.get` finds. */
  read?(widget: any, object: any): void;
}

const map = ({ metadata: { labels } }) => (labels?.for ? [{ name: labels.for }] : []);

const WHOLE = { owns: [ConfigMap, Secret], watches: [{ kind: ConfigMap }, { kind: ConfigMap, map }] };

/** The same job, with only the objects that it needs. Notes enter and leave these selectors. */
const NARROWED = {
  owns: [
    { kind: ConfigMap, selector: "child" },
    { kind: ConfigMap, selector: "receipt" },
    { kind: Secret, metadataOnly: true },
  ],
  watches: [
    { kind: ConfigMap, selector: "input" },
    { kind: ConfigMap, selector: "tag", metadataOnly: true },
    { kind: ConfigMap, selector: "for", map },
  ],
};

/** Gives the argument for `defineFunction`. */
export function shop(harness: Harness) {
  const watched = (handler, body) => async (widget, ctx) => {
    const end = harness.begin(handler, widget, ctx);
    ctx.metrics.shop_calls_total.inc({ handler });
    try {
      if (widget.spec.harm) await harness.harm(widget);
      await ctx.effect("work", (signal, outside) => outside.sleep(widget.spec.busyMs, signal));
      return await body(widget, ctx);
    } finally {
      await end?.();
    }
  };

  async function get(widget, ctx, ref) {
    const object = await ctx.get(ref, ref);
    if (object) harness.read?.(widget, object);
    return object;
  }

  async function applyChild(widget, ctx, part) {
    const { name, namespace, ...kind } = childRef(widget.metadata.name, part);
    const annotations: Stamp = {
      by: "function",
      owner: widget.metadata.uid,
      part,
      serial: `${widget.spec.serial}`,
    };
    // A password is made once, and from then on only read back.
    const data =
      part === "secret"
        ? ((await get(widget, ctx, { ...kind, name, namespace }))?.data ?? {
            password: PASSWORD_PREFIX + btoa(`${harness.random()}`),
          })
        : { text: "intact" };
    await ctx.apply(
      { ...kind, metadata: { name, namespace, annotations, labels: { child: "yes" } }, data },
      { owner: isSoft(part) ? "soft" : "controller", existing: part.endsWith("2") ? "refuse" : "adopt" },
    );
  }

  async function reconcile(widget, ctx) {
    const { metadata, spec, status } = widget;
    const { name } = metadata;
    const { serial, items } = spec;
    if (spec.selfDelete) return ctx.delete(widget);
    if (holdsBack(widget, ctx)) return { prune: false, requeueAfter: 100 };
    const isNew = status?.serial !== serial;

    const input = spec.input ? await get(widget, ctx, { ...ConfigMap, name: spec.input }) : undefined;
    const notes = await ctx.list(ConfigMap, { selector: { for: name } });
    const tags = await ctx.list(ConfigMap, {
      cached: true,
      selector: { matchExpressions: [{ key: "tag", operator: "In", values: [name, "nobody"] }] },
      fieldSelector: serial % 3 === 0 ? "metadata.name!=nothing" : "",
    });
    if (items.length > 0 && !items[0].id)
      await ctx.patch(widget, [{ op: "add", path: "/spec/items/0/id", value: "set" }]);
    if (metadata.annotations?.seen !== `${serial}`)
      await ctx.patch(widget, { metadata: { annotations: { seen: `${serial}` } } });
    await Promise.all(spec.parts.map((part) => applyChild(widget, ctx, part)));

    // The condition counts the failures, so that a spec can ask for a certain number of them.
    const ready = status?.conditions?.find(({ type }) => type === "Ready");
    const failures = ready?.reason === `Failed${serial}` ? Number(ready.message) : 0;
    if (isNew && failures < spec.failures) {
      ctx.condition({ type: "Ready", status: false, reason: `Failed${serial}`, message: `${failures + 1}` });
      ctx.event({ type: "Warning", reason: "Failed", message: "the outside system is down" });
      throw new Error("the outside system is down");
    }
    await ctx.apply({ ...ConfigMap, metadata: INDEX, data: { [name]: `${serial}` } }, { owner: "none" });
    if (spec.take) {
      await ctx
        .apply({ ...ConfigMap, metadata: TAKEN, data: { text: name } }, { owner: "soft" })
        .catch((error) => {
          if (error.code !== 422) throw error;
        });
    }

    await otherWrites(widget, ctx);

    ctx.condition({ type: "Ready", status: true, reason: "Done" });
    const ticks = Math.min(spec.ticks, isNew ? 0 : status.ticks + 1);
    return {
      status: {
        serial,
        revision: harness.revision,
        input: input?.data.text ?? "",
        notes: summaryOf(notes),
        tags: summaryOf(tags),
        items: items.length,
        ticks,
        conditions: [],
      },
      // A deadline can have passed by the time that it is returned.
      requeueAfter: ticks < spec.ticks ? [800, -5][ticks % 2] : undefined,
    };
  }

  return {
    name: FUNCTION,
    for: Widget,
    ...(harness.isNarrowed ? NARROWED : WHOLE),
    prune: true,
    condition: "Reconciled",
    adopt: ADOPT,
    setup() {
      if (harness.random() < 0.2) throw new Error("the outside system is down");
      return { sleep: harness.sleep };
    },
    version: harness.revision,
    ...harness.pacing,
    metrics: { shop_calls_total: { type: "counter", help: "Calls.", labels: ["handler"] } },
    reconcile: watched("reconcile", reconcile),
    finalize: watched("finalize", (widget, ctx) =>
      ctx.patch(widget, { metadata: { annotations: { finalized: "yes" } } }).then(() => {}),
    ),
  };
}
