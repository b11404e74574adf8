// What Sluice relies on in an API server. The same tests run on the memory cluster and on a real one, so that a
// simulation cannot pass on behaviour that Kubernetes does not have.
import fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { MemoryCluster, type StoredWrite } from "../../shared/adapters/memory/kube/cluster.js";
import { crdOf } from "../../shared/api/crd.js";
import { InvalidError } from "../../shared/api/errors.js";
import { defineKind } from "../../shared/api/kind.js";
import { managersOf } from "../../shared/api/managed-fields.js";
import { isOlder, type KindRef, type KubeObject, refOf } from "../../shared/api/objects.js";
import type { Kube } from "../../shared/ports/kube.js";
import { admin, cleanup, cluster, eventually, namespace, uniqueName, Widget } from "../support/index.js";
import { collect, ConfigMap, failureOf } from "../support/kube.js";
import { allowing, Budget, CONTAINERS, Deployment, Pod, RUNNING, setSpec } from "../support/workloads.js";
import { eventsUntil, observe, scripts } from "./kube-script.js";

const Secret = { apiVersion: "v1", kind: "Secret" };
/** Unlike Widget it has a schema, which merges its conditions by type. */
const Sprocket = { apiVersion: "contract.example.com/v1", kind: "Sprocket" };
const fields = z.object({
  text: z.string().optional(),
  map: z.object({ a: z.string().optional(), b: z.string().optional() }).optional(),
  list: z.array(z.number()).optional(),
});
const definition = defineKind({ ...Sprocket, spec: fields.optional(), status: fields });

const [ann, bob] = [{ manager: "ann" }, { manager: "bob" }];
const annStatus = { ...ann, subresource: "status" } as const;
const conflict = { code: 409, reason: "Conflict" };
const memory = new MemoryCluster(systemClock, { authorize: (user) => user === "root" });
let real: Kube;
let ns: string;

const manifestOf = (kind: KindRef, content: object = {}, metadata: object = {}) => ({
  ...kind,
  metadata: { name: uniqueName(), namespace: ns, ...metadata },
  ...content,
});
const versionOf = (object: KubeObject) => object.metadata.resourceVersion;
const ownersOf = (object: KubeObject | undefined) =>
  Object.fromEntries(managersOf(object!)!.map((one) => [`${one.manager} ${one.operation}`, one.fieldsV1]));

beforeAll(async () => {
  const client = await connectKube({ kubeconfig: cluster.kubeconfig });
  cleanup(() => client.close());
  real = client;
  ns = await namespace();
  // The memory cluster knows no defaults.
  const crd: any = crdOf(definition);
  delete crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.default;
  await admin.installCrd(crd);
  await eventually(() => real.list(Sprocket, { namespace: ns }));
});

describe.each(["memory", "real"])("the %s cluster", (which) => {
  let kube: Kube;
  beforeAll(() => void (kube = which === "memory" ? memory : real));

  it("describes kinds", async () => {
    const common = { namespaced: true, statusSubresource: false, custom: false };
    expect(await kube.resource(ConfigMap)).toMatchObject({ ...common, plural: "configmaps" });
    expect(await kube.resource(Widget)).toMatchObject({ ...common, statusSubresource: true, custom: true });
  });

  it("numbers the changes of all kinds in one order, and skips a write that changes nothing", async () => {
    const manifest = manifestOf(ConfigMap, { data: { a: "1" } });
    const first = await kube.apply(manifest, ann);
    const widget = await kube.apply(manifestOf(Widget), ann);
    expect(await kube.apply(manifest, ann)).toEqual(first);
    expect(await kube.patch(refOf(first), { data: { a: "1" } }, bob)).toEqual(first);
    const last = await kube.patch(refOf(first), { data: { a: "2" } }, bob);
    expect(isOlder(versionOf(first), versionOf(widget)) && isOlder(versionOf(widget), versionOf(last))).toBe(
      true,
    );
    expect(await eventsUntil(kube, versionOf(first), last)).toEqual([{ type: "MODIFIED", object: last }]);
  });

  it("keeps spec and status apart, and raises the generation only for the spec", async () => {
    const manifest = manifestOf(Widget, { spec: { a: 1 }, status: { b: 1 } });
    const ref = refOf(manifest);
    expect(await failureOf(kube.apply(manifest, annStatus))).toMatchObject({ code: 404 });
    expect(await kube.apply(manifest, ann)).not.toHaveProperty("status");
    await kube.apply({ ...manifest, spec: { a: 2 } }, annStatus);
    const labelled = await kube.patch(ref, { metadata: { labels: { a: "b" } }, status: { b: 2 } }, ann);
    expect(labelled).toMatchObject({ metadata: { generation: 1 }, spec: { a: 1 }, status: { b: 1 } });
    expect((await kube.patch(ref, { spec: { a: 3 } }, ann)).metadata.generation).toBe(2);

    const plain = await kube.apply(manifestOf(ConfigMap), ann);
    expect(plain.metadata.generation).toBeUndefined();
    expect(await failureOf(kube.patch(refOf(plain), {}, annStatus))).toMatchObject({ code: 405 });
  });

  it("keeps a deleted object until its last finalizer goes", async () => {
    const ref = refOf(await kube.create(manifestOf(Widget, {}, { finalizers: ["example.com/a"] }), ann));
    const deleting = (await kube.delete(ref, {}))!;
    expect(deleting.metadata).toMatchObject({ generation: 2, deletionTimestamp: expect.any(String) });
    expect(await kube.delete(ref, {})).toEqual(deleting);
    const added = kube.patch(ref, { metadata: { finalizers: ["example.com/b"] } }, ann);
    expect(await failureOf(added)).toBeInstanceOf(InvalidError);

    const released = await kube.patch(ref, { metadata: { finalizers: [] } }, ann);
    expect([versionOf(released), released.metadata.finalizers]).toEqual([versionOf(deleting), undefined]);
    expect([await kube.get(ref), await kube.delete(ref, {})]).toEqual([undefined, undefined]);
    const [event] = await eventsUntil(kube, versionOf(deleting), await kube.apply(manifestOf(Widget), ann));
    expect(event).toMatchObject({ type: "DELETED", object: { metadata: { finalizers: ["example.com/a"] } } });
    expect(isOlder(versionOf(deleting), versionOf(event!.object))).toBe(true);
  });

  it("holds every write to its precondition", async () => {
    const manifest = manifestOf(ConfigMap, { data: { a: "1" } });
    const ref = refOf(manifest);
    const absent = { ...ann, precondition: { resourceVersion: "1" } };
    const { uid, resourceVersion } = (await kube.apply(manifest, absent)).metadata;
    expect(await failureOf(kube.apply(manifest, absent))).toMatchObject(conflict);

    const guarded = { ...ann, precondition: { uid, resourceVersion } };
    await kube.patch(ref, { data: { a: "2" } }, guarded);
    for (const write of [
      () => kube.apply(manifest, guarded),
      () => kube.patch(ref, { data: { a: "3" } }, guarded),
      () => kube.patch(ref, { metadata: { resourceVersion } }, ann),
      () => kube.patch(ref, [{ op: "remove", path: "/data/a" }], guarded),
      () => kube.delete(ref, { resourceVersion }),
      () => kube.delete(ref, { uid: "another" }),
    ])
      expect(await failureOf(write())).toMatchObject(conflict);
    expect(await failureOf(kube.patch(ref, { metadata: { uid: "another" } }, ann))).toMatchObject({
      code: 422,
    });

    expect(await kube.delete(ref, { uid })).toBeUndefined();
    expect(await failureOf(kube.apply(manifest, guarded))).toMatchObject(conflict);
    expect(await failureOf(kube.patch(ref, {}, ann))).toMatchObject({ code: 404, reason: "NotFound" });
  });

  it("answers a dry run, and stores nothing", async () => {
    const stored = await kube.apply(manifestOf(Widget, { spec: { a: 1 } }), ann);
    const tried = await kube.patch(refOf(stored), { spec: { a: 2 } }, { ...bob, dryRun: true });
    expect(tried).toEqual({ ...stored, metadata: { ...stored.metadata, generation: 2 }, spec: { a: 2 } });
    expect(await kube.get(refOf(stored))).toEqual(stored);
  });

  it("creates an object once, be it an Event", async () => {
    const involvedObject = { ...ConfigMap, namespace: ns, name: "a" };
    const event = manifestOf(
      { apiVersion: "v1", kind: "Event" },
      { involvedObject, reason: "Seen", count: 1 },
    );
    await kube.create(event, ann);
    expect(await failureOf(kube.create(event, ann))).toMatchObject({ code: 409, reason: "AlreadyExists" });
    expect(await kube.patch(refOf(event), { count: 2 }, ann)).toMatchObject({ reason: "Seen", count: 2 });
  });

  it("scales through the subresource, under the object's own version", async () => {
    const stored = await kube.create(
      manifestOf(Deployment, { spec: setSpec({ a: "b" }, { replicas: 1 }) }),
      ann,
    );
    const toScale = { ...bob, subresource: "scale", precondition: { resourceVersion: versionOf(stored) } };
    const scale = await kube.patch(refOf(stored), { spec: { replicas: 3 } }, toScale);
    const after = (await kube.get(refOf(stored)))!;
    expect(after).toMatchObject({ metadata: { generation: 2 }, spec: { replicas: 3 } });
    expect(scale).toMatchObject({
      apiVersion: "autoscaling/v1",
      kind: "Scale",
      metadata: { uid: stored.metadata.uid, resourceVersion: versionOf(after) },
      spec: { replicas: 3 },
      status: { replicas: 0 },
    });
    expect(managersOf(after)!.find(({ manager }) => manager === "bob")).toMatchObject({
      subresource: "scale",
      fieldsV1: { "f:spec": { "f:replicas": {} } },
    });
    const refusal = (ref, patch, more = {}) =>
      failureOf(kube.patch(ref, patch, { ...bob, subresource: "scale", ...more }));
    expect(await refusal(refOf(stored), { spec: { replicas: 4 } }, toScale)).toMatchObject(conflict);
    expect(await refusal(refOf(stored), { metadata: { uid: "another" } })).toMatchObject(conflict);
    expect(await refusal(refOf(stored), { spec: { replicas: -1 } })).toMatchObject({ code: 422 });
    expect(await refusal(refOf(await kube.create(manifestOf(ConfigMap), ann)), {})).toMatchObject({
      code: 405,
    });
  });

  it("evicts a running Pod only within its budget, and gives it its grace period", async () => {
    const labels = { app: uniqueName() };
    const add = async (kind: KindRef, spec: object, status: object) =>
      kube.patch(
        refOf(await kube.create(manifestOf(kind, { spec }, { labels }), ann)),
        { status },
        annStatus,
      );
    const pod = (status: object) => add(Pod, { nodeName: "n", containers: CONTAINERS }, status);
    const [first, second, pending] = [
      await pod(RUNNING),
      await pod(RUNNING),
      await pod({ phase: "Pending" }),
    ];
    await add(Budget, { selector: { matchLabels: labels }, minAvailable: 2 }, allowing(1));
    const evict = (one: KubeObject, uid = one.metadata.uid) => kube.evict(refOf(one), { uid });
    expect([await evict(first), await evict(second), await evict(first)]).toEqual([true, false, true]);
    expect((await kube.get(refOf(first)))!.metadata).toMatchObject({ deletionGracePeriodSeconds: 30 });
    expect(await kube.get(refOf(second))).toEqual(second);
    expect(await failureOf(evict(pending, "another"))).toMatchObject(conflict);
    expect(await evict(pending)).toBe(true);

    expect((await kube.delete(refOf(second), { gracePeriodSeconds: 7 }))!.metadata).toMatchObject({
      deletionGracePeriodSeconds: 7,
    });
    expect(await kube.delete(refOf(first), { gracePeriodSeconds: 0 })).toBeUndefined();
    expect([await kube.get(refOf(first)), await evict(first)]).toEqual([undefined, true]);
  });

  it.each([
    ["Orphan", "orphan"],
    ["Foreground", "foregroundDeletion"],
  ] as const)("leaves a delete with %s to the garbage collector", async (propagationPolicy, finalizer) => {
    const ref = refOf(await kube.create(manifestOf(ConfigMap), ann));
    expect((await kube.delete(ref, { propagationPolicy }))!.metadata.finalizers).toEqual([finalizer]);
  });

  it("refuses a second controller, a failed JSON Patch, a bad selector and a missing namespace", async () => {
    const owner = (uid: string) => ({ ...ConfigMap, name: uid, uid, controller: true });
    const shared = manifestOf(ConfigMap, {}, { ownerReferences: [owner("a"), owner("b")] });
    const refusal = await failureOf(kube.apply(shared, ann));
    expect([refusal.constructor, refusal.fields]).toEqual([InvalidError, ["metadata.ownerReferences"]]);
    const ref = refOf(await kube.apply(manifestOf(ConfigMap), ann));
    expect(await failureOf(kube.patch(ref, [{ op: "remove", path: "/data/a" }], ann))).toBeInstanceOf(
      InvalidError,
    );
    expect(await failureOf(kube.list(ConfigMap, { namespace: ns, selector: "a b" }))).toMatchObject({
      code: 400,
    });
    expect(await failureOf(kube.get({ ...ref, namespace: "" }))).toMatchObject({ code: 400 });
  });

  it("stores a Secret's stringData as data", async () => {
    const secret = await kube.apply(manifestOf(Secret, { stringData: { a: "x" } }), ann);
    expect([secret.type, secret.data, secret.stringData]).toEqual(["Opaque", { a: "eA==" }, undefined]);
  });

  it("removes a field that its applier drops, unless another manager owns it too", async () => {
    const manifest = manifestOf(ConfigMap, { data: { own: "1", shared: "1", taken: "1" } });
    await kube.apply(manifest, ann);
    await kube.apply({ ...manifest, data: { shared: "1" } }, bob);
    const patched = await kube.patch(refOf(manifest), { data: { taken: "2" } }, bob);
    expect(ownersOf(patched)).toEqual({
      "ann Apply": { "f:data": { "f:own": {}, "f:shared": {} } },
      "bob Apply": { "f:data": { "f:shared": {} } },
      "bob Update": { "f:data": { "f:taken": {} } },
    });
    expect(managersOf(patched)!.at(-1)!.time).toMatch(/^[\d-]+T[\d:]+Z$/);
    await kube.apply({ ...manifest, data: undefined }, ann);
    const stored = await kube.get(refOf(manifest));
    expect(stored!.data).toEqual({ shared: "1", taken: "2" });
    expect(Object.keys(ownersOf(stored))).toEqual(["bob Apply", "bob Update"]);
  });

  it("lets a patch of the object replace its managers", async () => {
    const manifest = manifestOf(ConfigMap, { data: { a: "1", b: "1" } });
    await kube.create(manifest, bob);
    const shared = await kube.apply({ ...manifest, data: { a: "1" } }, ann);
    const managedFields = managersOf(shared)!.filter(({ manager }) => manager === "ann");
    const taken = await kube.patch(refOf(shared), { metadata: { managedFields } }, bob);
    expect([taken.data, ownersOf(taken)]).toEqual([
      shared.data,
      { "ann Apply": { "f:data": { "f:a": {} } } },
    ]);
    expect(isOlder(versionOf(shared), versionOf(taken))).toBe(true);
    expect((await kube.apply({ ...manifest, data: { c: "1" } }, ann)).data).toEqual({ b: "1", c: "1" });
    expect(managersOf(await kube.patch(refOf(shared), { metadata: { managedFields: [{}] } }, bob))).toEqual(
      [],
    );
  });

  it("merges owners by uid, and gives each one whole to its manager", async () => {
    const [a, b] = await Promise.all([1, 2].map(() => kube.create(manifestOf(ConfigMap), ann)));
    const ownedBy = ({ metadata: { name, uid } }: KubeObject) => [{ ...ConfigMap, name, uid }];
    const name = uniqueName();
    await kube.apply(manifestOf(Widget, {}, { name, ownerReferences: ownedBy(a!) }), ann);
    const child = await kube.apply(manifestOf(Widget, {}, { name, ownerReferences: ownedBy(b!) }), bob);
    expect(child.metadata.ownerReferences).toEqual([...ownedBy(a!), ...ownedBy(b!)]);
    expect(ownersOf(child)["bob Apply"]).toEqual({
      "f:metadata": { "f:ownerReferences": { [`k:{"uid":"${b!.metadata.uid}"}`]: {} } },
    });
    const released = await kube.apply(manifestOf(Widget, {}, { name }), ann);
    expect(released.metadata.ownerReferences).toEqual(ownedBy(b!));
  });

  it("gives the same JSON by every route, and a copy to each caller", async () => {
    const { metadata } = await kube.apply(manifestOf(Widget), ann);
    const label = uniqueName();
    const manifest = manifestOf(
      Widget,
      { spec: { z: [{ b: 1, a: 2n ** 60n + 1n }], a: 1 } },
      { labels: { label } },
    );
    const written = await kube.apply(manifest, ann);
    const textOf = (object: unknown) =>
      JSON.stringify(object, (_, v) => (typeof v === "bigint" ? `${v}` : v));
    const expected = textOf(written);
    expect(expected).toContain('{"a":1,"z":[{"a":"1152921504606846977","b":1}]}');
    for (const read of [
      async () => written,
      () => kube.get(refOf(written)),
      async () => (await kube.list(Widget, { namespace: ns, selector: `label=${label}` }))[0],
      async () => (await eventsUntil(kube, metadata.resourceVersion, written))[0]!.object,
      () => kube.getPast(refOf(written), versionOf(written)),
      () => kube.get(refOf(written)),
    ]) {
      const object: any = await read();
      expect(textOf(object)).toBe(expected);
      object.spec.z[0].b = (manifest as any).spec.z[0].b = "changed";
    }
  });

  it("lists one snapshot in pages, by selector, and with only metadata if asked", async () => {
    const set = uniqueName();
    const add = (name: string, labels = { set }) =>
      kube.apply(manifestOf(Secret, { data: { a: "eA==" } }, { name: `${set}-${name}`, labels }), ann);
    const [c, a, b] = [await add("c"), await add("a"), await add("b"), await add("x", { set: "another" })];
    const pages = kube.pages(Secret, {
      namespace: "",
      selector: `set in (${set})`,
      limit: 2,
      metadataOnly: true,
    });
    const first = (await pages.next()).value;
    const later = await add("d");
    const all = await collect(pages, [first]);
    const bare = ({ metadata }: KubeObject) => ({ ...Secret, metadata });
    expect(all.flatMap(({ items }) => items)).toEqual([a, b, c].map(bare));
    expect(all.map(({ resourceVersion }) => resourceVersion)).toEqual([
      first.resourceVersion,
      first.resourceVersion,
    ]);
    expect(managersOf(first.items[0])).toBeUndefined();
    expect(await eventsUntil(kube, first.resourceVersion, later, true)).toEqual([
      { type: "ADDED", object: bare(later) },
    ]);
  });

  it("shows an object as it was at an earlier version", async () => {
    const earlier = await kube.apply(manifestOf(ConfigMap), ann);
    const first = await kube.apply(manifestOf(ConfigMap, { data: { a: "1" } }), ann);
    const second = await kube.patch(refOf(first), { data: { a: "2" } }, ann);
    await kube.delete(refOf(first), {});
    const past = [earlier, first, second].map((object) => kube.getPast(refOf(first), versionOf(object)));
    expect(await Promise.all(past)).toEqual([undefined, first, second]);
  });

  it("sends a change to an open watch, until its signal aborts", async () => {
    const resourceVersion = versionOf(await kube.apply(manifestOf(ConfigMap), ann));
    const stop = new AbortController();
    let written: Promise<KubeObject> | undefined;
    const onOpen = () => void setImmediate(() => (written = kube.apply(manifestOf(ConfigMap), ann)));
    const watch = kube.watch(ConfigMap, {
      namespace: ns,
      resourceVersion,
      timeoutSeconds: 60,
      onOpen,
      signal: stop.signal,
    });
    expect((await watch.next()).value).toEqual([{ type: "ADDED", object: await written }]);
    const next = failureOf(watch.next());
    stop.abort(new Error("enough"));
    expect(await next).toBe(stop.signal.reason);
  });

  it("keeps a watch from a future version silent until it times out", async () => {
    const options = { namespace: ns, resourceVersion: "999999999999", timeoutSeconds: 1 };
    const batches = collect(kube.watch(ConfigMap, options));
    await kube.apply(manifestOf(ConfigMap), ann);
    expect((await batches).flat()).toEqual([]);
  });

  it.each(["SubjectAccessReview", "LocalSubjectAccessReview"])("answers a %s", async (kind) => {
    const review = async (user: string, groups: string[]) => {
      const metadata = { name: "", namespace: kind.startsWith("Local") ? ns : "" };
      const spec = { user, groups, resourceAttributes: { verb: "get", resource: "secrets", namespace: ns } };
      return (await kube.create({ apiVersion: "authorization.k8s.io/v1", kind, metadata, spec }, ann)).status;
    };
    expect(await review("root", ["system:masters"])).toMatchObject({ allowed: true });
    expect(await review("nobody", [])).toMatchObject({ allowed: false });
  });
});

describe("both clusters", () => {
  const settings = {
    seed: Number(process.env.CONTRACT_SEED ?? 1),
    numRuns: Number(process.env.CONTRACT_RUNS ?? 10),
  };

  it.each([ConfigMap, Secret, Widget, Sprocket])("agree on random writes to a $kind", async (kind) => {
    const agree = fc.asyncProperty(scripts(kind), async (script) => {
      const name = uniqueName();
      const expected = await observe(real, kind, ns, name, script);
      expect(await observe(memory, kind, ns, name, script)).toEqual(expected);
    });
    await fc.assert(agree, settings);
  });
});

describe("the memory cluster's controls", () => {
  const watchFrom = (kube: Kube, resourceVersion: string) =>
    kube.watch(ConfigMap, { namespace: "", resourceVersion, timeoutSeconds: 60 });

  it("reports each stored change during the call", () => {
    const kube = new MemoryCluster(systemClock);
    const writes: StoredWrite[] = [];
    kube.onWrite = (write) => writes.push(write);
    const manifest = manifestOf(Widget, { status: { a: 1 } });
    for (const options of [ann, ann, annStatus]) void kube.apply(manifest, options);
    const [stored] = kube.objects(Widget);
    void kube.delete(refOf(manifest), {});
    expect(writes).toEqual([
      { after: writes[1]!.before, ...ann },
      { before: expect.any(Object), after: stored, ...annStatus },
      { before: stored, manager: "" },
    ]);
    expect(kube.objects()).toEqual([]);
  });

  it("goes back to a snapshot, and hides reused versions from a watch that was ahead", async () => {
    const kube = new MemoryCluster(systemClock);
    const add = () => kube.apply(manifestOf(ConfigMap), ann);
    const kept = await add();
    const snapshot = kube.snapshot();
    const lost = await add();
    const broken = failureOf(watchFrom(kube, versionOf(lost)).next());
    kube.restore(snapshot);
    expect((await broken).constructor).toBe(Error);
    expect(kube.objects()).toEqual([kept]);

    const ahead = watchFrom(kube, versionOf(lost));
    const batch = ahead.next();
    const [reused, later] = [await add(), await add()];
    expect(versionOf(reused)).toBe(versionOf(lost));
    expect((await batch).value).toEqual([{ type: "ADDED", object: later }]);
    await ahead.return(undefined);
    kube.restore(snapshot);
    expect(kube.objects()).toEqual([kept]);
  });

  it("answers 410 for what a compaction or the history's limit has dropped", async () => {
    const kube = new MemoryCluster(systemClock, { history: 2 });
    const added: KubeObject[] = [];
    for (let count = 0; count < 5; count++) added.push(await kube.apply(manifestOf(ConfigMap), ann));
    const past = (index: number) => kube.getPast(refOf(added[0]!), versionOf(added[index]!));
    expect(await failureOf(past(0))).toMatchObject({ code: 410 });
    expect(await past(2)).toEqual(added[0]);

    const pages = kube.pages(ConfigMap, { namespace: "", limit: 1 });
    await pages.next();
    added.push(await kube.apply(manifestOf(ConfigMap), ann));
    kube.compact();
    for (const read of [
      () => past(4),
      () => pages.next(),
      () => kube.checkVersion(ConfigMap, { namespace: "", resourceVersion: versionOf(added[4]!) }),
      () => watchFrom(kube, versionOf(added[4]!)).next(),
    ])
      expect(await failureOf(read())).toMatchObject({ code: 410 });
    expect(await past(5)).toEqual(added[0]);
  });
});
