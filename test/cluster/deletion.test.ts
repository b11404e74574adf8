// Finalizers, pruning, and primaries that go away.
import { rmSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import {
  admin,
  apiProxy,
  ConfigMap,
  ECHO,
  eventually,
  functionFile,
  gates,
  laggingWatch,
  needsGarbageCollector,
  system,
} from "../support/index.js";

const FINALIZER = "kube-sluice.dev/tidy";
const gone = (object) => eventually(async () => expect(await admin.find(object)).toBeUndefined());
const finalizersAre = (object, finalizers) =>
  eventually(async () => expect((await admin.get(object)).metadata.finalizers).toEqual(finalizers));

describe("a finalizer", () => {
  const tidy = (finalize) => `
    export default defineFunction({
      name: "tidy",
      for: Widget,
      selector: "!ignored",
      async reconcile({ spec }, ctx) {
        if (spec.wait) await gate(ctx, spec.wait);
        return { status: { done: true } };
      },
      ${finalize}
    });`;
  const FINALIZE = `
    finalize({ metadata, spec }, ctx) {
      if (spec.fail) throw new Error("cannot clean up");
      if (spec.later) return { status: { leaving: true }, requeueAfter: "50ms" };
      ctx.log.info("cleaned " + metadata.name);
    },`;
  let sys, worker, gate, proxy;
  beforeAll(async () => {
    [sys, gate, proxy] = await Promise.all([system(), gates(), apiProxy()]);
    sys.forwarder();
    worker = sys.worker(gate.source + tidy(FINALIZE), { KUBECONFIG: proxy.kubeconfig });
  });

  async function held(name, spec = {}) {
    const widget = await sys.widget(name, spec);
    await finalizersAre(widget, [FINALIZER]);
    await eventually(() => sys.runs(name).length > 0);
    return widget;
  }

  it("goes once finalize has run, and leaves the others in place", async () => {
    const widget = await sys.widget("shared", {}, { finalizers: ["example.com/other"] });
    await finalizersAre(widget, ["example.com/other", FINALIZER]);
    await admin.delete(widget);
    await finalizersAre(widget, ["example.com/other"]);
    await sys.idle();
    expect(worker.logsMatching("cleaned shared")).toHaveLength(1);
  });

  it.each(["fail", "later"])("stays while finalize says %s, which is called again", async (name) => {
    const widget = await held(name, { [name]: true });
    await admin.delete(widget);
    await eventually(() => sys.runs(name).length >= 4);
    await finalizersAre(widget, [FINALIZER]);
    await admin.patch(widget, { spec: { [name]: false } });
    await gone(widget);
    await worker.waitForLog(`cleaned ${name}`);
  });

  it("is honoured on an object that has left the selector", async () => {
    const widget = await held("strayed");
    await admin.patch(widget, { metadata: { labels: { ignored: "yes" } } });
    await sys.idle();
    await admin.delete(widget);
    await gone(widget);
    await worker.waitForLog("cleaned strayed");
  });

  it("is honoured when the deletion first shows in the answer to the run's own write", async () => {
    const widget = await sys.widget("racing", { wait: "racing" });
    await worker.waitForLog("at gate racing");
    await admin.delete(widget);
    gate.open("racing");
    await gone(widget);
    await worker.waitForLog("cleaned racing");
  });

  it.each([500, "cut"])(
    "is added in the end, though the API server's first answers are: %s",
    async (fault) => {
      const name = `fault-${fault}`;
      const heal = proxy.intercept(
        (call) => call.path.includes(name) && (fault === 500 ? call.respond(500) : call.cut()),
      );
      const widget = await sys.widget(name);
      await eventually(() => sys.runs(name).length >= 2);
      heal();
      await finalizersAre(widget, [FINALIZER]);
    },
  );

  it("is released by a function that has lost its finalize, from live and from deleted objects", async () => {
    const [live, deleted] = await Promise.all([held("live"), held("deleted")]);
    await worker.stop();
    await admin.delete(deleted);
    const successor = sys.worker(gate.source + tidy(""));
    await gone(deleted);
    await finalizersAre(live, undefined);
    await successor.waitForLog(({ msg, object }) => msg === "reconciled" && object.endsWith("/live"));
  });
});

it("does not bring back the children of a deleted primary, from a stale cache or from queued work", async (test) => {
  needsGarbageCollector(test);
  const [sys, lag, proxy] = await Promise.all([system(), laggingWatch("widgets"), apiProxy()]);
  const file = functionFile(ECHO);
  sys.forwarder({ KUBECONFIG: lag.kubeconfig });
  const worker = sys.worker(file, { KUBECONFIG: proxy.kubeconfig });
  const [stale, queued] = await Promise.all(
    ["stale", "queued"].map((name) => sys.widget(name, { text: "one" })),
  );
  await eventually(() => sys.runs().length === 2 && lag.watching());
  await sys.idle();
  proxy.clear();

  lag.hold();
  await admin.delete(stale);
  await gone({ ...ConfigMap, name: "stale", namespace: sys.ns });
  await eventually(() => proxy.requests("GET", "/widgets/stale").length > 0);
  await sys.drained();
  lag.resume();

  await worker.stop();
  await sys.widget("queued", { text: "two" });
  await admin.delete(queued);
  await gone({ ...ConfigMap, name: "queued", namespace: sys.ns });
  await sys.worker(file, { KUBECONFIG: proxy.kubeconfig }).waitForLog("serving");
  await sys.idle();
  expect(proxy.writes().map(({ path }) => path)).toEqual([]);
});

it("prunes the children that a successful run no longer applies, also after NATS is wiped", async () => {
  const [sys, proxy] = await Promise.all([system(), apiProxy()]);
  const file = functionFile(`
    export default defineFunction({
      name: "pruner",
      for: Widget,
      owns: [ConfigMap],
      prune: true,
      async reconcile({ spec }, ctx) {
        await ctx.list(ConfigMap);
        for (const name of spec.names) await ctx.apply({ ...ConfigMap, metadata: { name } });
        if (spec.fail) throw new TerminalError("half done");
      },
    });`);
  const names = async () =>
    (await admin.list(ConfigMap, sys.ns)).map(({ metadata }) => metadata.name).join(" ");
  const namesAre = (expected) => eventually(async () => expect(await names()).toBe(expected));
  const { forwarder, worker } = await sys.start(file);
  const { apiVersion, kind, metadata } = await sys.widget("parent", { names: ["a", "b", "c"] });
  const ownerReferences = [{ apiVersion, kind, name: "parent", uid: metadata.uid, controller: true }];
  await admin.create({ ...ConfigMap, metadata: { name: "foreign", namespace: sys.ns, ownerReferences } });
  await namesAre("a b c foreign");

  await sys.widget("parent", { names: [], fail: true });
  await worker.waitForLog("half done");
  expect(await names()).toBe("a b c foreign");
  await sys.widget("parent", { names: ["a", "b"] });
  await namesAre("a b foreign");

  await Promise.all([forwarder.stop("SIGKILL"), worker.stop("SIGKILL"), sys.nats.stop()]);
  rmSync(sys.nats.storeDir, { recursive: true });
  await sys.widget("parent", { names: ["a"] });
  await sys.nats.start();
  // The primary runs, and reads its children, before any event has named them.
  const next = sys.worker(file);
  proxy.intercept((call) => call.path.endsWith("/configmaps") && next.waitForLog("reconciled"));
  sys.forwarder({ KUBECONFIG: proxy.kubeconfig });
  await namesAre("a foreign");
});
