// The requests that a worker spares itself, and that none of them costs a change.
import { afterEach, expect, it, vi } from "vitest";
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import { Slots } from "../../shared/worker/slots.js";
import { ConfigMap, ECHO, HOME, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

afterEach(() => void vi.restoreAllMocks());

async function change(sys, name, text) {
  await sys.widget(name, { text });
  await sys.until(() => sys.find(Widget, name).status?.text === text, SECOND);
}

it(
  "a lone replica does not read the memo for a change of a key that it has run",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker(ECHO);
    await sys.widget("a", { text: "first" });
    await sys.pass(5 * SECOND);
    const reads = vi.spyOn(MemoryBus.prototype, "last").mock.calls;
    await change(sys, "a", "second");
    await sys.pass(SECOND);
    expect(reads.filter(([stream, subject]) => stream === "LEASES" && subject.endsWith(".a"))).toEqual([]);
    expect(sys.runs("a")).toHaveLength(2);
  }),
);

it.each(["first", "third"])(
  "a replica that remembers the first state runs once for a change to the %s, after another has run the second",
  onVirtualTime(async (sys, text) => {
    sys.forwarder();
    const remembering = sys.worker(ECHO);
    await sys.pass(5 * SECOND);
    await change(sys, "a", "first");
    await sys.pass(SECOND);
    remembering.clock.freeze();
    const other = sys.worker(ECHO);
    await sys.pass(5 * SECOND);
    await change(sys, "a", "second");
    await sys.pass(SECOND);
    await sys.stop(other);
    remembering.clock.thaw();
    await sys.pass(5 * SECOND);

    await change(sys, "a", text);
    await sys.pass(5 * SECOND);
    expect(sys.find(ConfigMap, "a").data).toEqual({ text });
    expect(sys.runs("a")).toHaveLength(3);
  }),
);

it(
  "a run that has waited for a slot does not reconcile the state of its event, if that was undone meanwhile",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    const quiet = { ...ECHO, reconcile: (widget, ctx) => ECHO.reconcile(widget, ctx).then(() => {}) };
    for (let replica = 0; replica < 2; replica++) sys.worker(quiet);
    await sys.widget("a", { text: "first" });
    await sys.pass(5 * SECOND);
    const { take } = Slots.prototype;
    vi.spyOn(Slots.prototype, "take").mockImplementationOnce(async function (namespace) {
      await sys.pass(SECOND);
      return take.call(this, namespace);
    });
    for (const text of ["second", "first"]) {
      await sys.widget("a", { text });
      await sys.pass(100);
    }
    await sys.pass(10 * SECOND);
    expect(sys.find(ConfigMap, "a").data).toEqual({ text: "first" });
  }),
);

it(
  "an echo wakes the first key that lists its kind",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker({
      ...ECHO,
      async reconcile(widget, ctx) {
        if (!widget.spec.lists) return ECHO.reconcile(widget, ctx);
        return { status: { text: (await ctx.list(ConfigMap)).map(({ data }) => data.text).join() } };
      },
    });
    await sys.pass(5 * SECOND);
    await change(sys, "a", "first");
    await sys.widget("lister", { lists: true });
    await sys.until(() => sys.find(Widget, "lister").status?.text === "first", SECOND);
    await change(sys, "a", "second");
    await sys.until(() => sys.find(Widget, "lister").status.text === "second", SECOND);
  }),
);

it.each([
  ["its primary", Widget, { spec: { text: "second" } }, ["first", "second"]],
  ["a child", ConfigMap, { data: { text: "edited" } }, ["first", "first"]],
])(
  "a change of %s that the check finds at the API server, ahead of its event, takes one run",
  onVirtualTime(async (sys, _, kind: any, edit, expected) => {
    const forwarder = sys.forwarder();
    const ref = { ...kind, namespace: HOME, name: "a" };
    const texts = [];
    const worker = sys.worker({
      ...ECHO,
      async reconcile(widget, ctx) {
        await ctx.list(ConfigMap, { cached: true });
        if (texts.push(widget.spec.text) > 1) return ECHO.reconcile(widget, ctx);
        // The cache gets the state before this run's last write, so the check of that event asks the API server.
        await ctx.apply({ ...ConfigMap, metadata: { name: "a" }, data: { text: "draft" } });
        await ctx.patch(widget, { metadata: { labels: { seen: "yes" } } });
        await sys.pass(100);
        forwarder.laggingKind = kind.kind;
        worker.intercept = async (request) => {
          if (request.verb !== "get" || request.kind !== kind.kind || sys.runs("a").length === 0) return;
          worker.intercept = () => {};
          forwarder.laggingKind = undefined;
          await sys.pass(100);
          forwarder.laggingKind = kind.kind;
          await sys.cluster.patch(ref, edit, { manager: "test" });
        };
        return ECHO.reconcile(widget, ctx);
      },
    });
    await sys.pass(5 * SECOND);
    await sys.widget("a", { text: "first" });
    await sys.pass(2 * SECOND);
    forwarder.laggingKind = undefined;
    await sys.pass(5 * SECOND);
    expect(texts).toEqual(expected);
    expect(sys.find(ConfigMap, "a").data).toEqual({ text: expected[1] });
  }),
);
