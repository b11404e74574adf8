// Creating, scaling, evicting and orphaning on a real API server: first in a diff, then live, then in a replay.
import { expect, it } from "vitest";
import { refOf } from "../../shared/api/objects.js";
import { diffOf } from "../support/diff.js";
import {
  admin,
  apiProxy,
  ConfigMap,
  eventually,
  functionFile,
  looseCrd,
  namespace,
  needsGarbageCollector,
  system,
} from "../support/index.js";
import { connect, failureOf, write } from "../support/kube.js";
import { recordHistory, replayed } from "../support/recorded.js";
import {
  allowing,
  Budget,
  CONTAINERS,
  Deployment,
  Pod,
  RUNNING,
  setSpec,
  StatefulSet,
} from "../support/workloads.js";

const Pool = { apiVersion: "writes.example.com/v1", kind: "Pool" };
const labels = { app: "db" };
const withVolume = (storage: string) =>
  setSpec(labels, {
    serviceName: "db",
    volumeClaimTemplates: [
      {
        metadata: { name: "data" },
        spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } } },
      },
    ],
  });

const SOURCE = `
const [Pod, Deployment, StatefulSet, Pool] = ${JSON.stringify([Pod, Deployment, StatefulSet, Pool])};
const named = (kind, name) => ({ ...kind, metadata: { name } });
const steps = {
  async creates(ctx) {
    const labels = { made: "once" };
    const [made] = await ctx.list(ConfigMap, { selector: labels });
    const job = { ...ConfigMap, metadata: { generateName: "job-", labels } };
    return (made ?? (await ctx.create(job, { owner: "soft" }))).metadata.name;
  },
  async refuses(ctx) {
    const theirs = { ...named(ConfigMap, "theirs"), data: { a: "b" } };
    const reason = (error) => error.reason;
    return [await ctx.create(theirs).catch(reason), await ctx.apply(theirs, { existing: "refuse" }).catch(reason)];
  },
  scales: (ctx) =>
    Promise.all([named(Deployment, "web"), named(Pool, "pool")].map(async (target) =>
      (await ctx.patch(target, { spec: { replicas: 3 } }, { subresource: "scale" })).spec.replicas)),
  async debugs(ctx) {
    const spec = { ephemeralContainers: [{ name: "debug", image: "shell" }] };
    return (await ctx.patch(named(Pod, "db-0"), { spec }, { subresource: "ephemeralcontainers" })).kind;
  },
  evicts: async (ctx) => [await ctx.evict(named(Pod, "db-0")), await ctx.evict(named(Pod, "free"))],
  async remakes(ctx) {
    const set = await ctx.get(StatefulSet, { name: "db" });
    if (set?.spec.volumeClaimTemplates[0].spec.resources.requests.storage === "1Gi")
      await ctx.delete(set, { propagationPolicy: "Orphan" });
    return (await ctx.apply({ ...named(StatefulSet, "db"), spec: ${JSON.stringify(withVolume("2Gi"))} })).kind;
  },
};
export default defineFunction({
  name: "writer",
  for: Widget,
  owns: [ConfigMap, StatefulSet, Deployment],
  prune: true,
  reconcile: async ({ metadata: { name } }, ctx) => ({ status: { result: await steps[name](ctx) } }),
});`;

it("a diff shows each write and makes none, a worker makes them, and a replay matches", async (test) => {
  needsGarbageCollector(test);
  const crd: any = looseCrd(Pool);
  crd.spec.versions[0].subresources.scale = {
    specReplicasPath: ".spec.size",
    statusReplicasPath: ".status.size",
  };
  await admin.installCrd(crd);
  const sys = await system();
  const put = (kind, name, spec?, metadata = {}) =>
    admin.create({ ...kind, metadata: { name, namespace: sys.ns, ...metadata }, spec });
  const set = await put(StatefulSet, "db", withVolume("1Gi"));
  const ownerReferences = [{ ...StatefulSet, name: "db", uid: set.metadata.uid, controller: true }];
  const podSpec = { nodeName: "n", containers: CONTAINERS };
  const setStatus = (object, status) => admin.patch(object, { status }, "status");
  const pod = await setStatus(await put(Pod, "db-0", podSpec, { labels, ownerReferences }), RUNNING);
  const free = await setStatus(await put(Pod, "free", podSpec), RUNNING);
  const budget = await setStatus(await put(Budget, "db", { selector: { matchLabels: labels } }), allowing(0));
  const [web, pool] = [
    await put(Deployment, "web", setSpec({ app: "web" })),
    await put(Pool, "pool", { size: 1 }),
  ];
  const theirs = await put(ConfigMap, "theirs");
  const names = ["creates", "refuses", "scales", "debugs", "evicts", "remakes"];
  const widgets = await Promise.all(names.map((name) => sys.widget(name)));
  const results = {
    refuses: ["AlreadyExists", "AlreadyExists"],
    scales: [3, 3],
    debugs: "Pod",
    evicts: [false, true],
    remakes: "StatefulSet",
  };

  const file = functionFile(SOURCE);
  const diff = await diffOf(file, sys.ns);
  for (const [name, result] of Object.entries({ ...results, creates: "job-00001" }))
    expect(diff[name]).toMatchObject({
      refusals: [],
      changes: { [`status Widget ${name}`]: { "status.result": [undefined, result] } },
    });
  expect(diff.scales.changes).toMatchObject({
    "update Deployment web": { "spec.replicas": [1, 3] },
    "update Pool pool": { "spec.size": [1, 3] },
  });
  const actions = (name) => Object.keys(diff[name].changes).slice(0, -1);
  expect(["creates", "refuses", "debugs", "evicts", "remakes"].map(actions)).toEqual([
    ["create ConfigMap job-00001"],
    [],
    ["update Pod db-0"],
    ["evict Pod free"],
    ["delete StatefulSet db Orphan", "create StatefulSet db"],
  ]);
  for (const object of [set, pod, free, budget, web, pool]) expect(await admin.get(object)).toEqual(object);
  expect(await admin.list(ConfigMap, sys.ns)).toHaveLength(1);

  await sys.start(file);
  const statuses = await Promise.all(
    widgets.map((widget) => eventually(async () => (await admin.get(widget)).status)),
  );
  await sys.idle();
  const job = { ...ConfigMap, namespace: sys.ns, name: statuses[0].result };
  expect(Object.fromEntries(names.map((name, index) => [name, statuses[index].result]))).toEqual({
    ...results,
    creates: expect.stringMatching(/^job-\w{5}$/),
  });
  expect([sys.runs("creates").length, sys.runs("scales").length]).toEqual([1, 1]);
  expect(await admin.get(theirs)).toEqual(theirs);
  expect([(await admin.get(web)).spec.replicas, (await admin.get(pool)).spec.size]).toEqual([3, 3]);
  expect((await admin.get(free)).metadata.deletionTimestamp).toBeDefined();
  expect((await admin.get(set)).metadata.uid).not.toBe(set.metadata.uid);
  const { metadata, spec } = await admin.get(pod);
  expect([metadata.uid, metadata.deletionTimestamp, metadata.ownerReferences]).toEqual([
    pod.metadata.uid,
    undefined,
    undefined,
  ]);
  expect(spec.ephemeralContainers).toHaveLength(1);
  await admin.get(job);
  await admin.delete(widgets[0]);
  await eventually(async () => !(await admin.find(job)));
  await sys.idle();

  const { runs, summary } = await replayed(await recordHistory({ NATS_URL: sys.nats.url }), file);
  expect(runs.flatMap(({ diverges }) => diverges ?? [])).toEqual([]);
  expect(summary.matched).toBeGreaterThanOrEqual(names.length);
  expect(runs.flatMap(({ writes }) => writes).filter(({ verb }) => verb === "create")).toMatchObject([
    { ref: job },
  ]);
});

it("a create or an eviction is sent once, though its answer is lost or its budget says to come back", async () => {
  const [proxy, ns] = [await apiProxy(), await namespace()];
  const kube = await connect(proxy.kubeconfig);
  const metadata = { name: "a", namespace: ns, labels };
  const pod = await admin.create({ ...Pod, metadata, spec: { nodeName: "n", containers: CONTAINERS } });
  await admin.patch(pod, { status: RUNNING }, "status");
  // With no status yet, it answers 429 and a Retry-After.
  await admin.create({ ...Budget, metadata, spec: { selector: { matchLabels: labels }, minAvailable: 1 } });
  expect(await kube.evict(refOf(pod), {})).toBe(false);

  proxy.intercept((call) => call.method === "POST" && (call.beforeAnswer = () => call.cut()));
  for (const send of [() => kube.create({ ...ConfigMap, metadata }, write), () => kube.evict(refOf(pod), {})])
    expect((await failureOf(send())).message).toContain("no answer from the API server");
  expect(proxy.writes().map(({ path }) => path.split("/").at(-1))).toEqual([
    "eviction",
    "configmaps",
    "eviction",
  ]);

  for (const subresource of ["proxy", "log", "scale"])
    expect((await failureOf(kube.patch(refOf(pod), {}, { ...write, subresource }))).message).toContain(
      `it has no ${subresource} subresource that can be patched`,
    );
  expect(proxy.requests("PATCH")).toEqual([]);
});
