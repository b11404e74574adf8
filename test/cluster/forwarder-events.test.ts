// What the forwarder puts into EVENTS. The tests share one system, and run in order.
import { beforeAll, expect, it } from "vitest";
import { admin, apiProxy, ConfigMap, eventsOf, eventually, namespace } from "../support/index.js";
import { Secret, system } from "../support/index.js";

const Role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role" };
const OBSERVER = `
export default [Widget, ${JSON.stringify(Role)}].map((kind) =>
  defineFunction({ name: kind.kind.toLowerCase(), for: kind, owns: [ConfigMap, Secret], reconcile() {} }),
);`;

let sys, proxy, events, forwarder, early, outsider;
const configMap = (name, rest = {}, metadata = {}) =>
  admin.apply({ ...ConfigMap, metadata: { name, namespace: sys.ns, ...metadata }, ...rest });
const held = (object) => eventually(() => events.holding(object));
const startForwarder = () => sys.forwarder({ KUBECONFIG: proxy.kubeconfig });

beforeAll(async () => {
  [sys, proxy] = await Promise.all([system(), apiProxy()]);
  proxy.intercept(({ query }) => query.get("limit") === "500" && query.set("limit", "2"));
  events = await eventsOf(sys.nats.url);
  early = await Promise.all([1, 2, 3, 4, 5].map((n) => configMap(`early.${n}`)));
  outsider = await namespace();
  await configMap("outside-early", {}, { namespace: outsider });
  // The worker asks for every namespace, so only the forwarder's own scope narrows it.
  sys.worker(OBSERVER, { WATCH_NAMESPACE: "" });
  forwarder = startForwarder();
  await eventually(() => forwarder.logsMatching(/^forwarding$/).length === 2);
});

it("publishes every page of a list, and listed objects in the same form as watched ones", async () => {
  expect(proxy.requests("GET", "configmaps").filter(({ query }) => query.has("continue"))).not.toEqual([]);
  for (const object of early) await events.holding(object);
  const late = await configMap("late");
  const form = ({ metadata: { managedFields, ...metadata } }, via) => ({
    ...{ v: 1, type: "upsert", via, partial: false, former: [] },
    object: { ...ConfigMap, metadata },
  });
  expect(await held(late)).toEqual(form(late, "watch"));
  expect(await events.last("EVENTS", `events.${sys.ns}.core.ConfigMap.early_1`)).toEqual(
    form(early[0], "list"),
  );
});

it("neither asks for nor publishes anything outside WATCH_NAMESPACE", async () => {
  await configMap("outside-late", {}, { namespace: outsider });
  await held(await configMap("inside"));
  expect(new Set(events.published.map(({ object }) => object.metadata.namespace))).toEqual(new Set([sys.ns]));
  for (const { path } of proxy.requests("GET", /(configmaps|secrets|widgets|roles)$/))
    expect(path).toContain(`/namespaces/${sys.ns}/`);
});

it("reconciles objects of any legal name, each by itself", async () => {
  const long = "x".repeat(5000);
  const names = [
    "sys:x",
    "Mixed",
    "mixed",
    "a b",
    "*",
    ">",
    "a?b#c",
    "a.b",
    "a_b",
    "日本語",
    long,
    `${long}y`,
  ];
  for (const name of names) await admin.create({ ...Role, metadata: { name, namespace: sys.ns } });
  await eventually(() =>
    expect(names.map((name) => sys.runs(name)[0]?.msg)).toEqual(names.map(() => "reconciled")),
  );
  const stored = await events.stored("events.*.*.Role.*");
  expect(stored.map(({ object }) => object.metadata.name).sort()).toEqual(names.sort());
});

it("sends what is too big for NATS as metadata, and goes on with the next object", async () => {
  const value = Buffer.alloc(900 << 10).toString("base64");
  const big = await configMap("big", { binaryData: { value } });
  const secret = await admin.create({
    ...Secret,
    metadata: { name: "big", namespace: sys.ns },
    data: { value },
  });
  expect(await held(await configMap("small"))).toMatchObject({ partial: false });
  for (const object of [big, secret]) {
    const envelope = await held(object);
    expect(envelope.partial).toBe(true);
    expect(Object.keys(envelope.object)).toEqual(["apiVersion", "kind", "metadata"]);
  }
});

it("publishes nothing again after a restart", async () => {
  await forwarder.stop();
  const before = events.published.length;
  forwarder = startForwarder();
  await forwarder.waitForLog(/^active$/);
  await eventually(() => proxy.watches().length === 4);
  await held(await configMap("after-restart"));
  expect(events.published.slice(before).map(({ object }) => object.metadata.name)).toEqual(["after-restart"]);
  await forwarder.stop();
});
