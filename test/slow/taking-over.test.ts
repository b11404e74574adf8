// Taking over from an operator that wrote by Update, and from one that wrote by Apply, on a real API server.
import { expect, it } from "vitest";
import { rulesOf } from "../../infra/manifests/rbac.js";
import { resolverFor, workerAccess } from "../../infra/manifests/rights.js";
import { loadFunctions } from "../../shared/loader/load.js";
import { fieldChanges } from "../../shared/replay/compare/fields.js";
import { diffOf } from "../support/diff.js";
import {
  admin,
  ConfigMap,
  eventually,
  functionFile,
  looseCrd,
  serviceAccount,
  system,
} from "../support/index.js";
import { recordHistory, replayed } from "../support/recorded.js";
import { Deployment, StatefulSet } from "../support/workloads.js";

const Service = { apiVersion: "v1", kind: "Service" };
const FINALIZER = "cache.example.com/finalizer";
const LONG_AGO = "2020-01-01T00:00:00Z";

/** What both operators want. With `more`, the old one wants fields that the function does not. */
function children(name: string, more = false): any[] {
  const labels = { app: name };
  const metadata = { name, labels: { ...labels, ...(more && { old: "yes" }) } };
  const container = {
    name: "cache",
    image: "cache:1",
    ports: [{ containerPort: 80 }],
    env: [
      { name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      ...(more ? [{ name: "OLD", value: "yes" }] : []),
    ],
    readinessProbe: { httpGet: { port: 80 } },
    resources: { requests: { cpu: "0.5" } },
    volumeMounts: [{ name: "settings", mountPath: "/settings" }],
  };
  const pod = {
    serviceAccountName: "cache",
    containers: [container, ...(more ? [{ name: "sidecar", image: "old:1" }] : [])],
    volumes: [{ name: "settings", configMap: { name } }],
  };
  const spec = {
    replicas: 2,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: pod },
  };
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: claim }];
  const ports = [{ name: "cache", port: 80 }, ...(more ? [{ name: "old", port: 81 }] : [])];
  return [
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { size: "1", ...(more && { old: "yes" }) } },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec },
    { apiVersion: "v1", kind: "Service", metadata, spec: { type: "NodePort", selector: labels, ports } },
    {
      apiVersion: "apps/v1",
      kind: "StatefulSet",
      metadata,
      spec: { ...spec, serviceName: name, volumeClaimTemplates },
    },
  ];
}

const sourceFor = (kind: object) => `
${children}
export default defineFunction({
  name: "cache",
  for: ${JSON.stringify(kind)},
  owns: ${JSON.stringify([ConfigMap, Deployment, Service, StatefulSet])},
  adopt: { managers: ["old"], finalizers: ["${FINALIZER}"] },
  async reconcile({ metadata: { name } }, ctx) {
    for (const child of children(name)) await ctx.apply(child);
    ctx.condition({ type: "Ready", status: true, reason: "Serving" });
    return { status: { nodes: 2 } };
  },
  finalize: () => {},
});`;

/** With `isMap`, the API server merges its conditions by type. */
async function installKind(kind: { apiVersion: string; kind: string }, isMap: boolean) {
  const crd: any = looseCrd(kind);
  const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const items = { ...anything, required: ["type"], properties: { type: { type: "string" } } };
  const conditions = {
    type: "array",
    items,
    ...(isMap && { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] }),
  };
  crd.spec.versions[0].schema.openAPIV3Schema.properties.status = { ...anything, properties: { conditions } };
  await admin.installCrd(crd);
}

const condition = (type: string) => ({
  type,
  status: "True",
  reason: "Old",
  message: "",
  lastTransitionTime: LONG_AGO,
});

it.each([
  ["Update", false],
  ["Update", true],
  ["Apply", true],
])("a function takes over from an operator that wrote by %s, as its diff says (%#)", async (how, isMap) => {
  const kind = { apiVersion: "takeover.example.com/v1", kind: isMap ? "Cache" : "Store" };
  await installKind(kind, isMap);
  const sys = await system();

  /** As the old operator writes: by Apply, or by a Create and from then on by Update. */
  async function asOld({ metadata, ...body }: any, subresource = "") {
    const object = { ...body, metadata: { ...metadata, namespace: sys.ns } };
    const path = `${await admin.path(object)}${subresource}?fieldManager=old`;
    if (how === "Apply")
      return admin.request("PATCH", `${path}&force=true`, object, "application/apply-patch+yaml");
    const stored = await admin.find(object);
    if (!stored) return admin.request("POST", path.replace(/\/[^/]*\?/, "?"), object);
    return admin.request("PUT", path, {
      ...stored,
      ...object,
      metadata: { ...stored.metadata, ...object.metadata },
    });
  }
  async function operate(name: string, edit = (child: any) => child) {
    const primary = await admin.apply({ ...kind, metadata: { name, namespace: sys.ns }, spec: { size: 2 } });
    await asOld({ ...kind, metadata: { name, finalizers: [FINALIZER], annotations: { id: "7" } } });
    const conditions = [condition("Ready"), condition("Progressing")];
    await asOld(
      {
        ...kind,
        metadata: { name },
        status: { nodes: 2, phase: "Running", observedGeneration: 1, conditions },
      },
      "/status",
    );
    const ownerReferences = [
      { ...kind, name, uid: primary.metadata.uid, controller: true, blockOwnerDeletion: true },
    ];
    for (const child of children(name, name === "more"))
      await asOld(edit({ ...child, metadata: { ...child.metadata, ownerReferences } }));
  }
  const ref = (of, name: string) => ({ apiVersion: of.apiVersion, kind: of.kind, name, namespace: sys.ns });
  const all = (name: string) => Promise.all([kind, ...children(name)].map((of) => admin.get(ref(of, name))));
  const managersOf = (object) =>
    object.metadata.managedFields.map(({ manager, subresource = "" }) => manager + subresource);

  await operate("same");
  await operate("more");
  await operate("fixed", (child) =>
    child.kind === "StatefulSet"
      ? { ...child, spec: { ...child.spec, podManagementPolicy: "Parallel" } }
      : child,
  );
  await admin.patch(ref(ConfigMap, "more"), { data: { users: "theirs" } });
  if (isMap)
    await admin.patch(
      ref(kind, "more"),
      [{ op: "add", path: "/status/conditions/-", value: condition("Rival") }],
      "status",
    );
  const before = { same: await all("same"), more: await all("more"), fixed: await all("fixed") };

  const file = functionFile(sourceFor(kind));
  const diff = await diffOf(file, sys.ns);
  expect(await all("more")).toEqual(before.more);
  expect(Object.keys(diff.same.changes)).toEqual([`update ${kind.kind} same`, `status ${kind.kind} same`]);
  expect([diff.same.refusals, diff.more.refusals, diff.fixed.refusals]).toEqual([
    [],
    [],
    [expect.stringContaining("StatefulSet")],
  ]);

  const { fn } = (await loadFunctions([file])).functions[0]!;
  const { kubeconfig } = await serviceAccount(sys.ns, rulesOf(workerAccess(fn, resolverFor([fn]))));
  sys.forwarder();
  const worker = sys.worker(file, { KUBECONFIG: kubeconfig });
  await eventually(() => sys.runs("same")[0] && sys.runs("more")[0] && sys.runs("fixed")[0]);
  expect(sys.runs("fixed")[0].msg).toMatch(/^failed/);
  expect((await all("fixed")).at(-1)).toEqual(before.fixed.at(-1));
  // It has only the old operator's finalizer and the function's, and both go.
  await admin.delete(ref(kind, "fixed"));
  await eventually(async () => !(await admin.find(ref(kind, "fixed"))));
  await sys.idle();
  const after = { same: await all("same"), more: await all("more") };

  // The diff has named every change, and no other.
  const content = ({
    metadata: { managedFields, resourceVersion, generation, ...metadata },
    status,
    ...rest
  }) => ({ metadata, ...rest });
  const timeless = ({ status }) =>
    JSON.parse(
      JSON.stringify({ status }, (name, value) => (name === "lastTransitionTime" ? undefined : value)),
    );
  for (const name of ["same", "more"]) {
    const changes = before[name].flatMap((was, index) =>
      Object.entries({ update: content, status: timeless }).flatMap(([action, part]) => {
        const fields = fieldChanges(part(was), part(after[name][index])).map(({ path, before, after }) => [
          path,
          [before, after],
        ]);
        return fields.length > 0 ? [[`${action} ${was.kind} ${name}`, Object.fromEntries(fields)]] : [];
      }),
    );
    expect(diff[name].changes).toEqual(Object.fromEntries(changes));
    expect(sys.runs(name)).toHaveLength(1);
    const [primary, ...owned] = after[name];
    expect(primary.metadata).toMatchObject({
      generation: 1,
      annotations: { id: "7" },
      finalizers: [FINALIZER, "kube-sluice.dev/cache"],
    });
    expect(primary.status).toEqual({
      nodes: 2,
      observedGeneration: 1,
      conditions: [
        expect.objectContaining({ type: "Ready", reason: "Serving", lastTransitionTime: LONG_AGO }),
        ...(isMap && name === "more" ? [condition("Rival")] : []),
      ],
    });
    expect(managersOf(primary)).not.toContain("oldstatus");
    expect(owned.flatMap(managersOf)).not.toContain("old");
  }
  const generations = (objects) => [objects[2], objects[4]].map(({ metadata }) => metadata.generation);
  expect([generations(after.same), generations(after.more)]).toEqual([
    [1, 1],
    [2, 2],
  ]);
  const [, map, deployment, service] = after.more;
  expect([map.data, map.metadata.labels]).toEqual([{ size: "1", users: "theirs" }, { app: "more" }]);
  expect(deployment.spec.template.spec.containers).toEqual(after.same[2].spec.template.spec.containers);
  expect(service.spec).toEqual({ ...before.more[3].spec, ports: before.more[3].spec.ports.slice(0, 1) });

  const { runs } = await replayed(await recordHistory({ NATS_URL: sys.nats.url }), file);
  expect(runs.filter(({ matches }) => matches).length).toBeGreaterThan(2);
  expect(runs.flatMap(({ diverges }) => diverges ?? [])).toEqual([]);

  expect(Object.values(await diffOf(file, sys.ns)).map(({ verdict }) => verdict)).toEqual([
    "unchanged",
    "unchanged",
  ]);

  // The way back, and forward again.
  await worker.stop();
  await asOld({ ...children("same", true)[0], metadata: { name: "same" } });
  sys.worker(file, { KUBECONFIG: kubeconfig });
  await eventually(async () => expect((await admin.get(ref(ConfigMap, "same"))).data).toEqual({ size: "1" }));
});

it("a status with no subresource is taken over, and the diff shows that a child's version will change", async () => {
  const kind = { apiVersion: "takeover.example.com/v1", kind: "Flat" };
  const crd: any = looseCrd(kind);
  delete crd.spec.versions[0].subresources;
  await admin.installCrd(crd);
  const sys = await system();
  const metadata = { name: "a", namespace: sys.ns };
  // The test's own client is the old operator.
  const primary = await admin.create({ ...kind, metadata, spec: { size: 1 }, status: { phase: "Up" } });
  const file = functionFile(`export default defineFunction({
    name: "flat",
    for: ${JSON.stringify(kind)},
    adopt: { managers: ["test"] },
    async reconcile(_, ctx) {
      const child = { ...ConfigMap, metadata: { name: "a" }, data: { a: "b" } };
      return { status: { version: (await ctx.apply(child, { owner: "none" })).metadata.resourceVersion } };
    },
  });`);
  const copied = await admin.create({ ...ConfigMap, metadata, data: { a: "b" } });
  const { changes } = (await diffOf(file, sys.ns)).a;
  expect(changes["status Flat a"]).toEqual({
    "status.phase": ["Up", undefined],
    "status.version": [undefined, `${copied.metadata.resourceVersion}.1`],
  });

  await sys.start(file);
  await sys.idle();
  const { resourceVersion } = (await admin.get(copied)).metadata;
  expect(resourceVersion).not.toBe(copied.metadata.resourceVersion);
  expect(await admin.get(primary)).toMatchObject({ spec: { size: 1 } });
  expect((await admin.get(primary)).status).toEqual({ version: resourceVersion });
});
