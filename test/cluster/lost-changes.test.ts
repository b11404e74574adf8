// A run is skipped only if the run before it has seen the change, or made it.
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import {
  admin,
  apiProxy,
  ConfigMap,
  eventually,
  functionFile,
  gates,
  ROOT,
  system,
  Widget,
} from "../support/index.js";

const gone = (object) => eventually(async () => expect(await admin.find(object)).toBeUndefined());
const hasStatus = (object, status) =>
  eventually(async () => expect((await admin.get(object)).status).toMatchObject(status));

describe("a run's own write", () => {
  const CODE = `
    const named = (name, rest) => ({ ...ConfigMap, metadata: { name }, ...rest });
    const cases = {
      suicide: (widget, ctx) => ctx.delete(widget),
      async indexed(widget, ctx) {
        await gate(ctx, "indexed");
        await ctx.patch(widget, [{ op: "add", path: "/spec/items/0/id", value: "set" }]);
        return { status: { items: widget.spec.items.length } };
      },
      async defaulting(widget, ctx) {
        if (!widget.spec.size) await ctx.patch(widget, { spec: { size: 3 } });
        return { status: { size: widget.spec.size } };
      },
      async counting(widget, ctx) {
        await ctx.patch(widget, { spec: { count: (widget.spec.count ?? 0) + 1 } });
        return { status: {} };
      },
      async listed(_, ctx) {
        const [found] = await ctx.list(ConfigMap, { selector: "for=listed" });
        await gate(ctx, "listed");
        await ctx.patch(found, { metadata: { annotations: { visited: "yes" } } });
        return { status: { text: found.data.text } };
      },
      async unlisted(_, ctx) {
        const found = await ctx.list(ConfigMap, { selector: "for=unlisted" });
        await gate(ctx, "unlisted");
        await ctx.get(ConfigMap, { name: "unlisted" });
        return { status: { count: found.length } };
      },
      async removed(_, ctx) {
        const before = await ctx.get(ConfigMap, { name: "removed" });
        if (before?.data.theirs) await gate(ctx, "removed");
        await ctx.apply(named("removed", { data: { ours: String(!!before?.data.theirs) } }));
        return { status: { theirs: before?.data.theirs ?? "none" } };
      },
      async together({ spec: { text } }, ctx) {
        const [before] = await Promise.all([ctx.get(Secret, { name: "together" }), ctx.apply({ ...Secret, metadata: { name: "together" }, stringData: { text } })]);
        return { status: { before: atob(before?.data.text ?? "") } };
      },
      async bound(_, ctx) {
        await ctx.apply(named("bound", { data: { text: "intact" } }), { owner: "soft" });
        return { status: {} };
      },
      overdue: ({ spec, status: { runs = 0 } = {} }) => ({ status: { runs: runs + 1 }, requeueAfter: spec.waits[runs] }),
    };
    export default defineFunction({
      name: "cases",
      for: Widget,
      owns: [ConfigMap, Secret],
      watches: [{ kind: ConfigMap, map: ({ metadata: { labels } }) => (labels?.for ? [{ name: labels.for }] : []) }],
      reconcile: (widget, ctx) => cases[widget.metadata.name](widget, ctx),
      finalize() {},
    });`;
  let sys, worker, gate, proxy;
  beforeAll(async () => {
    [sys, gate, proxy] = await Promise.all([system(), gates(), apiProxy()]);
    sys.forwarder();
    worker = sys.worker(gate.source + CODE, { KUBECONFIG: proxy.kubeconfig });
  });
  const map = (name, data, labels = {}) => ({
    ...ConfigMap,
    metadata: { name, namespace: sys.ns, labels },
    data,
  });

  /** Makes `change` while the case of this name waits between its read and its write. */
  async function during(name, change) {
    await worker.waitForLog(`at gate ${name}`);
    await change();
    gate.open(name);
  }

  it("that deletes its primary leads to finalize", async () => {
    await gone(await sys.widget("suicide"));
    await eventually(() =>
      expect(sys.runs("suicide").map(({ msg }) => msg)).toEqual(["reconciled", "finalized"]),
    );
  });

  it("to an item of a list does not hide an item that a user appends", async () => {
    const widget = await sys.widget("indexed", { items: [{ id: "unset" }] });
    await during("indexed", () => admin.patch(widget, [{ op: "add", path: "/spec/items/-", value: {} }]));
    await hasStatus(widget, { items: 2 });
  });

  it("to its spec is seen by one more run, and observedGeneration catches up", async () => {
    await hasStatus(await sys.widget("defaulting"), { size: 3, observedGeneration: 2 });
    await hasStatus(await sys.widget("counting"), { observedGeneration: 3 });
    await sys.idle();
    expect([sys.runs("defaulting").length, sys.runs("counting").length]).toEqual([2, 2]);
  });

  it("to what it has listed does not hide a change since the list", async () => {
    const listed = await admin.create(map("listed", { text: "one" }, { for: "listed" }));
    const widget = await sys.widget("listed");
    await during("listed", () => admin.patch(listed, { data: { text: "two" } }));
    await hasStatus(widget, { text: "two" });
  });

  it("or read does not hide that an object has entered a list", async () => {
    const widget = await sys.widget("unlisted");
    await during("unlisted", () => admin.create(map("unlisted", {}, { for: "unlisted" })));
    await hasStatus(widget, { count: 1 });
  });

  it("to a child does not hide that someone has removed a field", async () => {
    const widget = await sys.widget("removed");
    await hasStatus(widget, { theirs: "none" });
    const child = await admin.patch(map("removed", {}), { data: { theirs: "1" } });
    await during("removed", () => admin.patch(child, { data: { theirs: null } }));
    await eventually(() => sys.runs("removed").length >= 3);
    await hasStatus(widget, { theirs: "none" });
    expect((await admin.get(child)).data).toEqual({ ours: "false" });
  });

  it("stands against an older read that is answered later", async () => {
    await hasStatus(await sys.widget("together", { text: "one" }), { before: "" });
    await sys.idle();
    const heal = proxy.intercept((call) => {
      if (call.method !== "GET" || !call.path.endsWith("/secrets/together")) return;
      call.beforeAnswer = () => new Promise((resolve) => setTimeout(resolve, 1000));
      heal();
    });
    await hasStatus(await sys.widget("together", { text: "two" }), { observedGeneration: 2 });
    await sys.idle();
    expect(sys.runs("together")).toHaveLength(2);
  });

  it("that binds a child's mark does not hide an edit made just before", async () => {
    const child = { ...ConfigMap, name: "bound", namespace: sys.ns };
    const heal = proxy.intercept(async ({ path, body }) => {
      if (!path.endsWith("/bound") || !body.includes("owner-binding")) return;
      heal();
      await admin.patch(child, { data: { text: "edited" } });
    });
    await hasStatus(await sys.widget("bound"), { observedGeneration: 1 });
    await eventually(async () => expect((await admin.get(child)).data).toEqual({ text: "intact" }));
  });

  it("that asks for a time in the past runs again now", async () => {
    await hasStatus(await sys.widget("overdue", { waits: [-5000, "-1m30s"] }), { runs: 3 });
  });
});

it("guarantee 12: a key that last ran on a clock an hour fast is not held up, and runs once", async () => {
  const sys = await system();
  const file = functionFile(`
    export default defineFunction({
      name: "clocks",
      for: Widget,
      reconcile: ({ spec }) => ({ status: spec, requeueAfter: "30m" }),
    });`);
  const NODE_OPTIONS = `--import=${join(ROOT, "test/support/skewed-clock.mjs")}`;
  const forwarder = sys.forwarder();
  const skewed = sys.worker(file, { NODE_OPTIONS, SKEW_MS: "3600000" });
  const [changed, idle] = await Promise.all(
    ["changed", "idle"].map((name) => sys.widget(name, { text: "one" })),
  );
  await eventually(() => sys.runs().length === 2);
  await Promise.all([skewed.stop(), forwarder.stop()]);

  // A list finds both changed. The timer of the one whose status alone has changed is not overdue.
  await admin.patch(idle, { status: { note: "hi" } }, "status");
  await sys.widget("changed", { text: "two" });
  sys.forwarder();
  sys.worker(file);
  await hasStatus(changed, { text: "two" });
  await sys.idle();
  expect(sys.runs("idle")).toHaveLength(1);
});

it("map gets the whole object in its own version, also when that is deleted", async () => {
  const [sys, proxy] = await Promise.all([system(), apiProxy()]);
  const watcher = (version) => `
    const Scaler = { apiVersion: "autoscaling/${version}", kind: "HorizontalPodAutoscaler" };
    const keyOf = { v1: (spec) => spec.targetCPUUtilizationPercentage, v2: (spec) => spec.metrics[0].resource.target.averageUtilization };
    export default defineFunction({
      name: "${version}",
      for: Widget,
      selector: "version=${version}",
      watches: [
        { kind: Scaler, map: ({ spec }) => [{ name: "${version}-" + keyOf.${version}(spec) }] },
        { kind: ConfigMap, map: ({ data }) => [{ name: data.for }] },
      ],
      async reconcile(_, ctx) {
        return { status: { scalers: (await ctx.list(Scaler)).length, maps: (await ctx.list(ConfigMap)).length } };
      },
    });`;
  await sys.start(watcher("v1"));
  sys.worker(watcher("v2"), { KUBECONFIG: proxy.kubeconfig });
  const widgets = await Promise.all(
    ["v1", "v2"].map((version) => sys.widget(`${version}-50`, {}, { labels: { version } })),
  );
  const bystander = await sys.widget("v2-60", {}, { labels: { version: "v2" } });
  const allHave = (status) => Promise.all(widgets.map((widget) => hasStatus(widget, status)));
  await allHave({ scalers: 0 });
  await hasStatus(bystander, { scalers: 0 });

  const scaler = {
    apiVersion: "autoscaling/v1",
    kind: "HorizontalPodAutoscaler",
    metadata: { name: "scaler", namespace: sys.ns },
    spec: { scaleTargetRef: { ...Widget, name: "a" }, maxReplicas: 2, targetCPUUtilizationPercentage: 50 },
  };
  await admin.create(scaler);
  await allHave({ scalers: 1 });
  await admin.delete(scaler);
  await allHave({ scalers: 0 });

  const data = { for: "v2-50", filler: '"'.repeat(600_000) };
  const large = await admin.create({ ...ConfigMap, metadata: { name: "large", namespace: sys.ns }, data });
  await hasStatus(widgets[1], { maps: 1 });
  expect(sys.runs("v2-60")).toHaveLength(1);

  // Once the API server has forgotten the object's last state, every key runs.
  proxy.intercept((call) => call.query.has("resourceVersionMatch") && call.respond(410));
  await admin.delete(large);
  await hasStatus(widgets[1], { maps: 0 });
  expect(sys.workers.flatMap((worker) => worker.logsMatching("map failed"))).toEqual([]);
});
