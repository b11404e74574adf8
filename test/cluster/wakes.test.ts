// What wakes a key, and what does not.
import { beforeAll, expect, it } from "vitest";
import {
  admin,
  apiProxy,
  ConfigMap,
  eventually,
  ECHO,
  gates,
  laggingWatch,
  namespace,
  natsClient,
  Secret,
  system,
} from "../support/index.js";

const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };
const CODE = `
export default [
  defineFunction({
    name: "echo",
    for: Widget,
    owns: [ConfigMap],
    selector: { use: "echo" },
    async reconcile({ metadata, spec: { text } }, ctx) {
      await ctx.apply({ ...ConfigMap, metadata: { name: childName(metadata.name) }, data: { text } });
      ctx.event({ reason: "Echoed", message: text });
      return { status: { text } };
    },
  }),
  defineFunction({
    name: "watcher",
    for: Widget,
    selector: { use: "watcher" },
    watches: [{
      kind: Secret,
      map({ metadata: { labels = {} } }) {
        if (labels.poison) throw new Error("poisoned");
        return labels.widget ? [{ name: labels.widget }] : [];
      },
    }],
    async reconcile({ metadata }, ctx) {
      return { status: { secrets: (await ctx.list(Secret, { selector: { widget: metadata.name } })).length } };
    },
  }),
  defineFunction({
    name: "rollout",
    for: Widget,
    owns: [${JSON.stringify(Deployment)}],
    selector: { use: "rollout" },
    async reconcile({ spec: { child } }, ctx) {
      const seen = await ctx.get(child, child.metadata);
      if (child.spec.replicas > 1) await gate(ctx, "rollout");
      await ctx.apply(child);
      return { status: { replicas: seen?.status.replicas ?? 0 } };
    },
  }),
];`;

let sys, worker, proxy, gate, other;
beforeAll(async () => {
  [sys, proxy, gate, other] = await Promise.all([system(), apiProxy(), gates(), namespace()]);
  const WATCH_NAMESPACE = `${sys.ns},${other}`;
  sys.forwarder({ WATCH_NAMESPACE });
  worker = sys.worker(gate.source + CODE, { WATCH_NAMESPACE, KUBECONFIG: proxy.kubeconfig });
});

const child = (name) => ({ ...ConfigMap, name, namespace: sys.ns });
const hasStatus = (widget, status) =>
  eventually(async () => expect((await admin.get(widget)).status).toMatchObject(status));

async function echo(name, text = "one") {
  const widget = await sys.widget(name, { text }, { labels: { use: "echo" } });
  await hasStatus(widget, { text });
  await sys.idle();
  return widget;
}

it("runs once for one change of the spec, and reads nothing from the API server", async () => {
  await echo("once");
  proxy.clear();
  await echo("once", "two");
  expect(sys.runs("once")).toHaveLength(2);
  expect(proxy.requests("GET").map(({ path }) => path)).toEqual([]);
  expect(proxy.writes()).toHaveLength(3);
});

it("runs for a change of the primary's annotations, but not of its status alone", async () => {
  const widget = await echo("quiet");
  await admin.patch(widget, { status: { note: "hi" } }, "status");
  await sys.idle();
  expect(sys.runs("quiet")).toHaveLength(1);
  await admin.patch(widget, { metadata: { annotations: { note: "hi" } } });
  await eventually(() => sys.runs("quiet").length === 2);
});

it("repairs a child that is edited, disowned or deleted", async () => {
  const widget = await echo("repair");
  const repaired = () =>
    eventually(async () =>
      expect(await admin.get(child("repair"))).toMatchObject({
        data: { text: "one" },
        metadata: { ownerReferences: [{ uid: widget.metadata.uid }] },
      }),
    );
  await admin.patch(child("repair"), { data: { text: "edited" } });
  await repaired();
  await admin.patch(child("repair"), { metadata: { ownerReferences: null } });
  await repaired();
  await admin.delete(child("repair"));
  await repaired();
  await sys.idle();
  expect(sys.runs("repair")).toHaveLength(4);
});

it("runs again when the answer to its own write shows that a child's status moved on", async () => {
  const labels = { app: "a" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "a", image: "a" }] } };
  const scale = (replicas) => {
    const spec = { replicas, selector: { matchLabels: labels }, template };
    return sys.widget(
      "rollout",
      { child: { ...Deployment, metadata: { name: "a" }, spec } },
      { labels: { use: "rollout" } },
    );
  };
  const report = (replicas) =>
    admin.patch({ ...Deployment, name: "a", namespace: sys.ns }, { status: { replicas } }, "status");
  const widget = await scale(1);
  await hasStatus(widget, { replicas: 0 });
  await report(1);
  await hasStatus(widget, { replicas: 1 });

  await scale(2);
  await worker.waitForLog("at gate rollout");
  await report(2);
  gate.open("rollout");
  await hasStatus(widget, { replicas: 2 });
});

it("wakes the keys that map gives, for former labels too, and outlives a map that throws", async () => {
  const [left, right] = await Promise.all(
    ["left", "right"].map((name) => sys.widget(name, {}, { labels: { use: "watcher" } })),
  );
  const secret = (name, labels) => admin.apply({ ...Secret, metadata: { name, namespace: sys.ns, labels } });
  for (const widget of [left, right]) await hasStatus(widget, { secrets: 0 });
  await secret("poison", { poison: "yes" });
  await worker.waitForLog(/map failed on .*poison: poisoned/);

  await secret("moving", { widget: "left" });
  await hasStatus(left, { secrets: 1 });
  const moved = await secret("moving", { widget: "right" });
  await hasStatus(left, { secrets: 0 });
  await hasStatus(right, { secrets: 1 });
  await admin.delete(moved);
  await hasStatus(right, { secrets: 0 });
});

it("runs an object only while the selector matches it", async () => {
  await sys.widget("picked", { text: "unseen" });
  await sys.idle();
  expect(sys.runs("picked")).toEqual([]);
  await echo("picked");
  await sys.widget("picked", { text: "unseen" });
  await sys.idle();
  expect(sys.runs("picked")).toHaveLength(1);
  expect((await admin.get(child("picked"))).data).toEqual({ text: "one" });
});

it("is not woken by an ownerReference that was copied to another namespace", async () => {
  await echo("copied");
  const namesake = await admin.apply({
    ...(await sys.widget("copied", { text: "one" }, { labels: { use: "echo" } })),
    metadata: { name: "copied", namespace: other, labels: { use: "echo" } },
  });
  await hasStatus(namesake, { text: "one" });
  const { ownerReferences } = (await admin.get(child("copied"))).metadata;
  await admin.create({ ...ConfigMap, metadata: { name: "copy", namespace: other, ownerReferences } });
  await sys.idle();
  expect(sys.runs("copied").map(({ object }) => object)).toEqual([`${sys.ns}/copied`, `${other}/copied`]);
});

it("gives a primary with a 253-character name its child and its Event", async () => {
  const { metadata } = await echo(`${"a".repeat(200)}.${"b".repeat(52)}`);
  const children = await admin.list(ConfigMap, sys.ns);
  expect(children.filter((each) => each.metadata.ownerReferences?.[0].uid === metadata.uid)).toHaveLength(1);
  const events = await admin.list({ apiVersion: "v1", kind: "Event" }, sys.ns);
  expect(events.filter(({ involvedObject }) => involvedObject.uid === metadata.uid)).toHaveLength(1);
});

it("refuses a child that is another primary's, and does not fight over it", async () => {
  const own = await system();
  await own.start(`
    export default defineFunction({
      name: "sharing",
      for: Widget,
      owns: [ConfigMap],
      reconcile: ({ metadata }, ctx) =>
        ctx.apply({ ...ConfigMap, metadata: { name: "wanted" }, data: { by: metadata.name } }).then(() => {}),
    });`);
  const child = { ...ConfigMap, name: "wanted", namespace: own.ns };
  const { subjects } = await natsClient(own.nats.url);
  await own.widget("first");
  await eventually(async () =>
    expect(await subjects("EVENTS", "events.*.*.ConfigMap.wanted")).toHaveLength(1),
  );
  await own.widget("second");
  await eventually(() => expect(own.runs("second").at(-1).msg).toMatch(/already belongs to .*first/));
  expect((await admin.get(child)).data).toEqual({ by: "first" });
  await own.idle();
  expect(own.runs("first")).toHaveLength(1);
});

it("is idle only once a change has come through the watch, and has been run", async () => {
  const [own, lag] = await Promise.all([system(), laggingWatch("widgets")]);
  own.forwarder({ KUBECONFIG: lag.kubeconfig });
  own.worker(ECHO);
  await eventually(lag.watching);
  lag.hold();
  await own.widget("late", { text: "one" });
  const runsAtIdle = own.idle().then(() => own.runs("late").length);
  for (let look = 0; look < 10; look++) await own.drained();
  lag.resume();
  expect(await runsAtIdle).toBe(1);
});
