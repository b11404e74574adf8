// The forwarder's watches, behind an API server that misbehaves. The tests share one forwarder.
import { beforeAll, beforeEach, expect, it } from "vitest";
import { admin, apiProxy, cleanup, consistently, eventsOf, eventually } from "../support/index.js";
import { kubeconfigFor, looseCrd, system, tcpProxy, uniqueName } from "../support/index.js";

const OBSERVER = `
export default defineFunction({ name: "observer", for: Widget, reconcile() {} });`;

let sys, proxy, link, events, forwarder;
const held = (object) => eventually(() => events.holding(object));
const isList = ({ watch, query }) => !watch && query.get("limit") === "500";
const lists = () => proxy.requests("GET", "widgets").filter(isList);
const intercept = (hook) => {
  const remove = proxy.intercept(hook);
  cleanup(remove);
  return remove;
};

/** Hides all events from the forwarder, until the result is called. */
function blind() {
  const hide = (call) => (call.mapEvent = () => undefined);
  proxy.requests().forEach(hide);
  return intercept(hide);
}

/** Acts on the open watch, in the same turn that finds it. */
const onWatch = (act) => eventually(() => proxy.watches().length > 0 && (act(proxy.watches()[0]), true));
const bookmark = (resourceVersion) => ({ type: "BOOKMARK", object: { metadata: { resourceVersion } } });

beforeAll(async () => {
  [sys, proxy] = await Promise.all([system(), apiProxy()]);
  [link, events] = await Promise.all([tcpProxy(proxy.url), eventsOf(sys.nats.url)]);
  forwarder = sys.forwarder({
    KUBECONFIG: await kubeconfigFor({ url: link.url }),
    SLUICE_WATCH_TIMEOUT: "1s",
  });
  sys.worker(OBSERVER);
  await forwarder.waitForLog(/^forwarding$/);
});

beforeEach(async () => {
  await held(await sys.widget("probe", { at: performance.now() }));
  proxy.clear();
});

it("resumes from a bookmark, without a list", async () => {
  const see = blind();
  const { resourceVersion } = (await sys.widget("probe", { skipped: true })).metadata;
  await onWatch((watch) => watch.send(bookmark(resourceVersion)));
  await eventually(() =>
    proxy.requests().some(({ query }) => query.get("resourceVersion") === resourceVersion),
  );
  see();
  expect(lists()).toEqual([]);
});

it("gives up a watch that has gone silent, and resumes it without a list", async () => {
  await onWatch(() => link.blackHole());
  link.restore();
  expect(await held(await sys.widget("unheard"))).toMatchObject({ via: "watch" });
  expect(lists()).toEqual([]);
});

it.each([
  ["an event", (call) => call.respond(200, `${JSON.stringify({ type: "ERROR", object: { code: 410 } })}\n`)],
  ["a status", (call) => call.respond(410)],
])("lists again after a 410 as %s, and finds the changes and deletes that it missed", async (_, expire) => {
  const doomed = await sys.widget("doomed");
  await held(doomed);
  const see = blind();
  await admin.delete(doomed);
  const missed = await sys.widget("missed", { at: performance.now() });
  const stop = intercept((call) => {
    if (!call.watch) return;
    [see, stop].forEach((remove) => remove());
    expire(call);
  });
  expect(await held(missed)).toMatchObject({ via: "list" });
  await eventually(() =>
    events.published.some(
      ({ type, object }) => type === "delete" && object.metadata.uid === doomed.metadata.uid,
    ),
  );
  expect(lists()).toHaveLength(1);
});

it("lists again when its cursor is ahead of the cluster, and takes older versions for the truth", async () => {
  const real = await sys.widget("restored", { text: "old" });
  await held(real);
  const see = blind();
  const resourceVersion = String(Number(real.metadata.resourceVersion) + 1_000_000);
  const future = { ...real, metadata: { ...real.metadata, resourceVersion }, spec: { text: "undone" } };
  await onWatch((watch) => watch.send({ type: "MODIFIED", object: future }));
  see();
  await forwarder.waitForLog("history has gone back");
  await eventually(() => events.published.some(({ object }) => object.spec.text === "undone"));
  expect(await held(real)).toMatchObject({ via: "list", object: { spec: { text: "old" } } });
});

it("backs off from watches that close as soon as they open", async () => {
  const stop = intercept((call) => call.watch && call.respond(200, ""));
  await onWatch((watch) => watch.end());
  await consistently(
    () => expect(proxy.requests().filter(({ watch }) => watch).length).toBeLessThan(8),
    1200,
  );
  stop();
  await held(await sys.widget("after-storm"));
});

it("guarantee 7: a throttled, failed or partial list buries nothing", async () => {
  const standing = await Promise.all(["a", "b", "c"].map((name) => sys.widget(name)));
  for (const widget of standing) await held(widget);
  const buried = events.buried();
  const times = [];
  const faults = [
    (call) => call.respond(429, "Too many requests", { "retry-after": "1", "content-type": "text/plain" }),
    (call) => call.respond(500),
    (call) => call.respond(410),
    (call) => call.respond(200, '{"items":['),
  ];
  let expired = false;
  intercept((call) => {
    if (call.watch && !expired) {
      expired = true;
      call.respond(410);
    } else if (call.query.has("continue")) {
      times.push(performance.now());
      faults.shift()?.(call);
    } else if (isList(call)) {
      call.query.set("limit", "1");
    }
  });
  await eventually(() => faults.length === 0);
  await held(await sys.widget("after-faults"));
  await eventually(() => proxy.watches().length > 0);
  expect(times[1] - times[0]).toBeGreaterThan(990);
  expect(events.buried()).toEqual(buried);
  for (const widget of standing) await events.holding(widget);
});

// These watches are so short that the API server never closes one early.
it("publishes a field that a CRD has just gained, which an open watch drops", async () => {
  const Comet = { apiVersion: `${uniqueName()}.example.com/v1`, kind: "Comet" };
  const crd: any = looseCrd(Comet);
  const properties = {};
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec = { type: "object", properties };
  await admin.installCrd(crd);
  sys.worker(`
    export default defineFunction({ name: "comet", for: ${JSON.stringify(Comet)}, reconcile() {} });`);
  const comet = await admin.create({ ...Comet, metadata: { name: "a", namespace: sys.ns } });
  await held(comet);

  for (const field of ["first", "second"]) {
    properties[field] = { type: "string" };
    await admin.installCrd(crd);
    const changed = await eventually(async () => {
      const object = await admin.patch(comet, { spec: { [field]: "new" } });
      return field in object.spec && object;
    });
    await eventually(async () => expect((await events.holding(changed)).object.spec).toEqual(changed.spec));
  }
});
