// Each part is killed in turn. The tests share one system on a control plane of its own, but no objects.
import { rmSync } from "node:fs";
import { beforeAll, expect, it } from "vitest";
import { apiProxy, cleanup, ConfigMap, consistently, eventsOf, eventually } from "../support/index.js";
import { functionFile, privateControlPlane, system } from "../support/index.js";

const SOURCE = `
export default defineFunction({
  name: "echo",
  for: Widget,
  owns: [ConfigMap],
  async reconcile({ metadata: { name }, spec: { text, slow, again } }, ctx) {
    ctx.log.info("began " + text);
    await sleep(slow ?? 0);
    await ctx.apply({ ...ConfigMap, metadata: { name }, data: { text } });
    return { requeueAfter: again };
  },
});`;

let plane, proxy, sys, events, file, forwarder, worker, spareForwarder, spareWorker;
const child = (name) => ({ ...ConfigMap, name, namespace: sys.ns });
const reconciled = (name, text) =>
  eventually(async () => expect((await plane.admin.get(child(name))).data).toEqual({ text }), 60_000);

beforeAll(async () => {
  plane = await privateControlPlane();
  proxy = await apiProxy(plane);
  sys = await system({ KUBECONFIG: proxy.kubeconfig }, plane.admin);
  events = await eventsOf(sys.nats.url);
  file = functionFile(SOURCE);
  ({ forwarder, worker } = await sys.start(file));
  // Made here, they outlive the test that first needs them.
  [spareForwarder, spareWorker] = [sys.forwarder(), sys.worker(file)];
  await Promise.all([spareForwarder.waitForLog("standing by"), spareWorker.waitForLog("serving")]);
});

it("guarantee 1: the last change is reconciled after a worker and the forwarder are killed", async () => {
  await sys.widget("interrupted", { text: "midway", slow: 1000 });
  const running = await eventually(
    () => [worker, spareWorker].find((each) => each.logsMatching("began midway").length > 0) ?? null,
  );
  await Promise.all([running.stop("SIGKILL"), forwarder.stop("SIGKILL")]);
  await sys.widget("unwatched", { text: "in the gap" });
  await reconciled("interrupted", "midway");
  await reconciled("unwatched", "in the gap");
});

it("guarantee 1: the last change is reconciled after NATS is killed", async () => {
  await sys.widget("nats", { text: "before" });
  await sys.nats.stop();
  await sys.widget("nats", { text: "during" });
  await sys.nats.start();
  await reconciled("nats", "during");
});

it("guarantee 1: the last change is reconciled after the API server and etcd are killed", async () => {
  await sys.widget("api", { text: "cut off", slow: 500 });
  await eventually(() => sys.workers.some((each) => each.logsMatching("began cut off").length > 0));
  const stored = await plane.admin.create({ ...ConfigMap, metadata: { name: "a", namespace: "default" } });
  await plane.apiServer.stop();
  await plane.etcd.restart();
  await plane.apiServer.start();
  // The control plane keeps its address and its data.
  expect(await plane.admin.get(stored)).toEqual(stored);
  await sys.widget("after", { text: "restart" });
  await reconciled("api", "cut off");
  await reconciled("after", "restart");
  expect(events.buried()).toEqual([]);
});

it("guarantee 10: with NATS's store wiped all rebuilds, pending requeues too", async () => {
  for (const name of ["changed", "drifted"]) await sys.widget(name, { text: "before" });
  for (const name of ["changed", "drifted"]) await reconciled(name, "before");
  await sys.widget("periodic", { text: "tick", again: "300ms" });
  await sys.widget("hourly", { text: "tock", again: "1h" });
  await eventually(async () => expect(await events.subjects("TIMERS", "timers.*.*.hourly")).toHaveLength(1));
  const before = await events.subjects("EVENTS", "events.*.*.Widget.*");

  await sys.nats.stop();
  rmSync(sys.nats.storeDir, { recursive: true });
  await plane.admin.delete(child("drifted"));
  await sys.widget("changed", { text: "wiped" });
  const ticks = sys.runs("periodic").length;
  await sys.nats.start();

  await reconciled("changed", "wiped");
  await reconciled("drifted", "before");
  await eventually(() => sys.runs("periodic").length > ticks + 3);
  await eventually(async () => expect(await events.subjects("TIMERS", "timers.*.*.hourly")).toHaveLength(1));
  expect(await events.subjects("EVENTS", "events.*.*.Widget.*")).toEqual(before);
});

it("stops reading a list while NATS is frozen, and finishes once it thaws", async () => {
  const data = { filler: "x".repeat(200_000) };
  const names = Array.from({ length: 150 }, (_, n) => `bulk-${n}`);
  const stopHiding = proxy.intercept((call) => (call.mapEvent = () => undefined));
  for (const call of proxy.requests()) call.mapEvent = () => undefined;
  for (const name of names)
    await plane.admin.create({ ...ConfigMap, metadata: { name, namespace: sys.ns }, data });

  const thaw = () => process.kill(sys.nats.pid, "SIGCONT");
  cleanup(thaw);
  let pages = 0;
  proxy.intercept(({ path, query }) => {
    if (!path.endsWith("configmaps") || Number(query.get("limit")) <= 1) return;
    stopHiding();
    if (pages++ === 0) process.kill(sys.nats.pid, "SIGSTOP");
    query.set("limit", "10");
  });
  const expire = (watch) => (watch.send({ type: "ERROR", object: { code: 410 } }), true);
  await eventually(() => proxy.watches("configmaps").some(expire));
  await eventually(() => pages >= 3);
  await consistently(() => expect(pages).toBeLessThan(13), 1500);
  thaw();
  await eventually(async () =>
    expect((await events.subjects("EVENTS")).filter((subject) => subject.includes(".bulk-"))).toHaveLength(
      150,
    ),
  );
});
