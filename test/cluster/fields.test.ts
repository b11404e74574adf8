// What a function stops applying goes, and what it applies is put back, whoever wrote it last. The rest stays.
import { beforeAll, expect, it } from "vitest";
import { backupOf, restore } from "../support/backup.js";
import {
  admin,
  ConfigMap,
  eventually,
  functionFile,
  gates,
  looseCrd,
  system,
  uniqueName,
} from "../support/index.js";

const Service = { apiVersion: "v1", kind: "Service" };
const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };
const Extra = { apiVersion: `${uniqueName("fields")}.example.com/v1`, kind: "Extra" };

let sys, worker, gate;
beforeAll(async () => {
  [sys, gate] = await Promise.all([system(), gates(), admin.installCrd(looseCrd(Extra))]);
  const file = functionFile(`${gate.source}
    export default defineFunction({
      name: "fields",
      for: Widget,
      owns: [ConfigMap, ...${JSON.stringify([Service, Deployment, Extra])}],
      prune: true,
      async reconcile({ spec: { wait, child, owner, patch } }, ctx) {
        if (wait) await gate(ctx, wait);
        const stored = child && (await ctx.apply(JSON.parse(child), { owner }));
        if (patch) await ctx.patch(stored, patch);
        return { status: {} };
      },
    });`);
  ({ worker } = await sys.start(file));
});

const object = (kind, name, body) => ({ ...kind, metadata: { name, namespace: sys.ns }, ...body });
const ask = (child, spec = {}) => sys.widget(child.metadata.name, { child: JSON.stringify(child), ...spec });
const done = (widget) =>
  eventually(async () => (await admin.get(widget)).status?.observedGeneration === widget.metadata.generation);

/** Has the function apply `child`, and resolves to what is stored then. */
async function apply(child, spec = {}) {
  await done(await ask(child, spec));
  return admin.get(child);
}
const portsOf = ({ spec }) => spec.ports.map(({ port }) => port);

function deployment(name, container = {}, spec = {}) {
  const labels = { app: name };
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: "app", image: "app", ...container }] },
  };
  return object(Deployment, name, { spec: { selector: { matchLabels: labels }, template, ...spec } });
}
const containerOf = ({ spec }) => spec.template.spec.containers[0];

it.each(["controller", "none"])(
  "takes over from a controller of its name that used create: %s",
  async (owner) => {
    const create = async (body) =>
      admin.request(
        "POST",
        `${await admin.path({ ...body, metadata: { namespace: sys.ns } })}?fieldManager=fields`,
        body,
      );
    await create(object(ConfigMap, `keys-${owner}`, { data: { kept: "1", dropped: "1" } }));
    const made = await create(object(Service, `ports-${owner}`, { spec: { ports: [{ port: 80 }] } }));

    expect(
      (await apply(object(ConfigMap, `keys-${owner}`, { data: { kept: "1" } }), { owner })).data,
    ).toEqual({ kept: "1" });
    const service = await apply(object(Service, `ports-${owner}`, { spec: { ports: [{ port: 81 }] } }), {
      owner,
    });
    expect([portsOf(service), service.spec.clusterIP]).toEqual([[81], made.spec.clusterIP]);
    expect(
      portsOf(await apply(object(Service, `ports-${owner}`, { spec: { ports: [{ port: 82 }] } }), { owner })),
    ).toEqual([82]);
    expect(
      (await apply(object(ConfigMap, `keys-${owner}`, { data: { other: "1" } }), { owner })).data,
    ).toEqual({ other: "1" });
  },
);

it("keeps what the function has patched, and never applied", async () => {
  await apply(object(ConfigMap, "patched", { data: { a: "1" } }), { patch: { data: { once: "1" } } });
  expect((await apply(object(ConfigMap, "patched", { data: { b: "1" } }))).data).toEqual({
    b: "1",
    once: "1",
  });
});

it("keeps what the function has patched into someone else's object, when it later adopts that", async () => {
  const theirs = await admin.create(object(ConfigMap, "adopted", { data: { theirs: "1" } }));
  await admin.request(
    "PATCH",
    `${await admin.path(theirs)}?fieldManager=fields`,
    { data: { once: "1" } },
    "application/merge-patch+json",
  );
  expect((await apply(object(ConfigMap, "adopted", { data: { b: "1" } }))).data).toEqual({
    theirs: "1",
    once: "1",
    b: "1",
  });
});

it("drops fields from a restored child, and keeps what others have added", async () => {
  const probe = { livenessProbe: { httpGet: { port: 80 } } };
  const env = [
    { name: "A", value: "1" },
    { name: "B", value: "1" },
  ];
  const backup = deployment("restored", { ...probe, env }, { paused: true });
  containerOf(backup).env.push({ name: "THEIRS", value: "1" });
  await restore(backupOf(backup));
  await apply(deployment("restored", { ...probe, env: env.slice(0, 2) }, { paused: true }));
  const stored = await apply(deployment("restored", { env: env.slice(0, 1) }));
  expect(containerOf(stored).env.map(({ name }) => name)).toEqual(["A", "THEIRS"]);
  expect([containerOf(stored).livenessProbe, stored.spec.paused]).toEqual([undefined, undefined]);
});

it("drops a field that someone has edited since it was last applied", async () => {
  const stored = await apply(object(ConfigMap, "edited", { data: { a: "1", b: "1" } }));
  const widget = await ask(object(ConfigMap, "edited", { data: { a: "1" } }), { wait: "edited" });
  await worker.waitForLog("at gate edited");
  await admin.patch(stored, { data: { b: "edited", theirs: "1" } });
  gate.open("edited");
  await done(widget);
  expect((await admin.get(stored)).data).toEqual({ a: "1", theirs: "1" });
});

it("leaves a dropped field to a controller that applies it too, or to an autoscaler", async () => {
  const stored = await apply(deployment("handed", {}, { replicas: 2, minReadySeconds: 5 }));
  await admin.apply(object(Deployment, "handed", { spec: { minReadySeconds: 5 } }), "rival");
  const widget = await ask(deployment("handed"), { wait: "handed" });
  await worker.waitForLog("at gate handed");
  await admin.patch(stored, { spec: { replicas: 7 } }, "scale" as any);
  gate.open("handed");
  await done(widget);
  expect((await admin.get(stored)).spec).toMatchObject({ replicas: 7, minReadySeconds: 5 });
});

it.each([
  { name: "unnamed", ports: [{ port: 80 }], theirs: [] },
  { name: "named", ports: [{ name: "http", port: 80 }], theirs: [{ name: "metrics", port: 9090 }] },
])(
  "puts back a port that was moved, and keeps all that fits beside it: $name",
  async ({ name, ports, theirs }) => {
    const stored = await apply(object(Service, name, { spec: { ports } }));
    await admin.patch(stored, {
      metadata: { annotations: { theirs: "1" } },
      spec: { ports: [{ ...ports[0], port: 81 }, ...theirs], sessionAffinity: "ClientIP" },
    });
    await eventually(async () =>
      expect(portsOf(await admin.get(stored)).sort()).toEqual(
        portsOf({ spec: { ports: [...ports, ...theirs] } }),
      ),
    );
    expect(await admin.get(stored)).toMatchObject({
      metadata: { annotations: { theirs: "1" } },
      spec: { clusterIP: stored.spec.clusterIP, sessionAffinity: "ClientIP" },
    });
    await sys.idle();
    expect(sys.runs(name).map(({ msg }) => msg)).toEqual(["reconciled", "reconciled"]);
  },
);

it("puts back one of two fields that exclude each other, and keeps an autoscaler's replicas", async () => {
  const wanted = { env: [{ name: "A", value: "1" }], livenessProbe: { httpGet: { port: 80 } } };
  const stored = await apply(deployment("either", wanted));
  const at = "/spec/template/spec/containers/0";
  await admin.patch(stored, { spec: { replicas: 7 } }, "scale" as any);
  await admin.patch(stored, [
    {
      op: "replace",
      path: `${at}/env/0`,
      value: { name: "A", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
    },
    { op: "add", path: `${at}/env/-`, value: { name: "THEIRS", value: "1" } },
    { op: "replace", path: `${at}/livenessProbe`, value: { tcpSocket: { port: 80 } } },
  ]);
  await eventually(async () =>
    expect(containerOf(await admin.get(stored))).toMatchObject({
      ...wanted,
      env: [...wanted.env, { name: "THEIRS" }],
    }),
  );
  expect((await admin.get(stored)).spec.replicas).toBe(7);
});

it("changes to a strategy that a defaulted field forbids", async () => {
  await apply(deployment("strategy"));
  const stored = await apply(deployment("strategy", {}, { strategy: { type: "Recreate" } }));
  expect(stored.spec.strategy).toEqual({ type: "Recreate" });
});

it("removes nothing for a manifest that is invalid by itself", async () => {
  const { metadata } = await apply(
    object(Service, "invalid", { spec: { ports: [{ name: "a", port: 80 }] } }),
  );
  const shared = await admin.patch({ ...Service, metadata }, [
    { op: "add", path: "/spec/ports/-", value: { name: "b", port: 81 } },
  ]);
  await sys.idle();
  const widget = await ask(object(Service, "invalid", { spec: { ports: [{ name: "a", port: 99_999 }] } }));
  await eventually(() => sys.runs("invalid").some(({ msg }) => /failed: .*spec\.ports.*99999/.test(msg)));
  expect((await admin.get(shared)).spec).toEqual(shared.spec);
  await admin.delete(widget);
});

const refused = (name) => eventually(() => sys.runs(name).some(({ msg }) => /^failed: .*422/.test(msg)));

it("removes nothing of others' to make room in a full object", async () => {
  const full = await admin.create(object(ConfigMap, "full", { data: { theirs: "x".repeat(900_000) } }));
  const widget = await ask(object(ConfigMap, "full", { data: { ours: "x".repeat(200_000) } }), {
    owner: "none",
  });
  await refused("full");
  expect(await admin.get(full)).toEqual(full);
  await admin.delete(widget);
});

it.each(["apply", "patch"])(
  "keeps a sidecar, added by %s, that needs a volume which was renamed",
  async (verb) => {
    const withVolume = (name) => {
      const manifest: any = deployment(`sidecar-${verb}`);
      manifest.spec.template.spec.volumes = [{ name, emptyDir: {} }];
      return manifest;
    };
    const stored = await apply(withVolume("logs"));
    const sidecar = {
      name: "shipper",
      image: "shipper",
      volumeMounts: [{ name: "logs", mountPath: "/logs" }],
    };
    const spec = { template: { spec: { containers: [sidecar] } } };
    if (verb === "apply") await admin.apply(object(Deployment, stored.metadata.name, { spec }), "rival");
    else await admin.patch(stored, [{ op: "add", path: "/spec/template/spec/containers/-", value: sidecar }]);
    const widget = await ask(withVolume("renamed"));
    await refused(stored.metadata.name);
    expect((await admin.get(stored)).spec.template.spec.containers).toHaveLength(2);
    await admin.delete(widget);
  },
);

it("lets no key overwrite what another applies to a shared object, until that one is deleted", async () => {
  const claim = (name) => {
    const child = object(Extra, "contested", { spec: { members: [name] } });
    return sys.widget(name, { child: JSON.stringify(child), owner: "none" });
  };
  const members = async () => (await admin.get(object(Extra, "contested", {}))).spec.members;
  const first = await claim("first");
  await done(first);
  const second = await claim("second");
  await eventually(() =>
    expect(sys.runs("second")[0].msg).toMatch(/^failed: spec.members .* by fields.*first$/),
  );
  expect(await members()).toEqual(["first"]);
  await admin.delete(first);
  await done(second);
  expect(await members()).toEqual(["second"]);
});

it("counts a child as gone once its CRD is", async () => {
  await apply(object(Extra, "extra", { spec: {} }));
  await admin.delete(looseCrd(Extra));
  await eventually(async () => !(await admin.find(looseCrd(Extra))));
  await done(await sys.widget("extra", { child: "" }));
  await eventually(() => sys.runs("extra").at(-1).msg === "reconciled");
  await sys.idle();
  expect(sys.runs("extra").at(-1).msg).toBe("reconciled");
});
