// The real API server converts between a kind's versions by calling workers. Each test has a group of its own.
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { expect, it } from "vitest";
import { crdsOf } from "../../shared/api/crd.js";
import { loadFunctions } from "../../shared/loader/load.js";
import { accessOf } from "../support/cluster.js";
import {
  admin,
  cleanup,
  cluster,
  eventually,
  freePort,
  functionFile,
  namespace,
  sluice,
  system,
  tempDir,
  uniqueName,
} from "../support/index.js";
import { kubectlIn } from "../support/kubectl.js";
import { only, parseYaml } from "../support/manifests.js";
import { inPod } from "../support/pod.js";

const VERSIONS = `versions: {
  v1beta1: { deprecated: true },
  v1alpha1: {
    spec: z.object({ sizeGib: z.int(), note: z.string().optional() }),
    status: z.object({ size: z.int() }),
    deprecated: "use v1",
    fromStored: ({ metadata, spec, status }) => ({
      metadata: { annotations: { ...metadata.annotations, class: spec.storage?.class } },
      spec: { sizeGib: spec.storage?.gib, note: spec.note },
      status: { size: status.gib },
    }),
    toStored({ metadata, spec, status }) {
      if (spec.sizeGib === 13) throw new Error("unlucky");
      return {
        metadata: { annotations: { ...metadata.annotations, class: undefined } },
        spec: { storage: { gib: spec.sizeGib, class: metadata.annotations?.class }, note: spec.note },
        status: { gib: status.size },
      };
    },
  },
},`;

async function database(hooks = "") {
  const [name, group] = [uniqueName("database"), `${uniqueName()}.example.com`];
  const file = functionFile(`
    const Database = defineKind({
      apiVersion: "${group}/v1",
      kind: "Database",
      spec: z.object({ storage: z.object({ gib: z.int(), class: z.string().optional() }), note: z.string().optional() }),
      status: z.object({ gib: z.int() }),
      ${VERSIONS}
    });
    export default defineFunction({
      name: "${name}",
      for: Database,
      reconcile: ({ spec }) => ({ status: { gib: spec.storage.gib } }),
      ${hooks}
    });`);
  const [crd]: any[] = crdsOf((await loadFunctions([file])).functions.map(({ fn }) => fn));
  cleanup(() => admin.delete(crd));
  const [v1, beta, alpha] = ["v1", "v1beta1", "v1alpha1"].map((version) => ({
    apiVersion: `${group}/${version}`,
    kind: "Database",
  }));
  const clientConfig = async () => (await admin.get(crd)).spec.conversion.webhook.clientConfig;
  /** `installCrd` would list every version, which takes a worker. */
  async function install(given = crd) {
    await admin.apply(given);
    await eventually(() => admin.list(v1));
  }
  return { file, crd, v1, beta, alpha, clientConfig, install };
}

/** A worker that has no NATS. */
async function worker(file: string, env = {}) {
  const NATS_URL = `nats://127.0.0.1:${await freePort()}`;
  const process = sluice(["run", file], { KUBECONFIG: cluster.kubeconfig, NATS_URL, ...env });
  return Object.assign(process, { port: (await process.waitForLog("admitting")).port });
}

it("reconciles and judges what is written in an old version, and loses nothing through it", async () => {
  const { file, v1, beta, alpha, install } = await database(
    `validate({ spec }, { deny }) { if (spec.storage.gib > 99) deny("too large"); },`,
  );
  const sys = await system();
  await install();
  const { worker } = await sys.start(file);
  await worker.waitForLog("admitting");
  const metadata = { name: "a", namespace: sys.ns };
  const hasSize = (size: number) =>
    eventually(async () =>
      expect((await admin.get({ ...alpha, metadata })).status).toMatchObject({
        size,
        observedGeneration: expect.any(Number),
      }),
    );

  await eventually(() => admin.apply({ ...alpha, metadata, spec: { sizeGib: 5, note: "dropped later" } }));
  await hasSize(5);
  await admin.patch({ ...v1, metadata }, { spec: { storage: { class: "fast" } } });
  // The second apply has the API server convert parts of the object.
  await admin.apply({ ...alpha, metadata, spec: { sizeGib: 6 } });
  await hasSize(6);
  await admin.patch({ ...alpha, metadata }, { spec: { sizeGib: 7 } });
  await hasSize(7);
  for (const version of [v1, beta]) {
    const read = await admin.get({ ...version, metadata });
    expect([read.spec, read.status.gib]).toEqual([{ storage: { gib: 7, class: "fast" } }, 7]);
    expect(read.metadata.annotations).toBeUndefined();
  }

  await expect(admin.patch({ ...alpha, metadata }, { spec: { sizeGib: 100 } })).rejects.toThrow("too large");
  await expect(admin.patch({ ...alpha, metadata }, { spec: { sizeGib: 13 } })).rejects.toThrow(
    /toStored of .* failed: unlucky/,
  );
  await worker.waitForLog("unlucky");

  // Together these are more than one review may hold.
  const spec = { storage: { gib: 1 }, note: "x".repeat(900_000) };
  const other = await namespace();
  for (let n = 0; n < 9; n++)
    await admin.create({ ...v1, metadata: { name: `big-${n}`, namespace: other }, spec });
  expect((await admin.list(alpha, other)).map(({ spec }) => spec.sizeGib)).toEqual(Array(9).fill(1));
  await worker.stop();
});

it("serves the stored version with no worker, and the others whenever one is up", async () => {
  const [{ file, crd, v1, alpha, clientConfig, install }, ns] = await Promise.all([database(), namespace()]);
  await install();
  const create = (kind: object, spec: object) =>
    admin.create({ ...v1, ...kind, metadata: { name: uniqueName(), namespace: ns }, spec });
  const own = await create(v1, { storage: { gib: 1 } });
  await expect(create(alpha, { sizeGib: 2 })).rejects.toThrow("no-sluice-worker-converts-this-kind");

  const first = await worker(file);
  const converted = await eventually(() => create(alpha, { sizeGib: 2 }));
  await first.stop("SIGKILL");
  await expect(admin.get(converted)).rejects.toThrow("conversion webhook");
  expect((await admin.get({ ...converted, ...v1 })).spec).toEqual({ storage: { gib: 2 } });
  expect(await admin.list(v1, ns)).toHaveLength(2);
  await admin.apply({
    ...v1,
    metadata: { name: own.metadata.name, namespace: ns },
    spec: { storage: { gib: 3 } },
  });
  const { name } = converted.metadata;
  await expect(
    admin.apply({ ...v1, metadata: { name, namespace: ns }, spec: { storage: { gib: 3 } } }),
  ).rejects.toThrow("conversion webhook");

  // It has another port, and another authority.
  const second = await worker(file);
  await eventually(async () => expect((await admin.get({ ...own, ...alpha })).spec).toEqual({ sizeGib: 3 }));
  await second.stop();
  expect(await clientConfig()).toMatchObject(crd.spec.conversion.webhook.clientConfig);
});

it("reads what an earlier release stored, and needs no worker once that is rewritten", async () => {
  const [{ file, crd, v1, alpha, install }, ns] = await Promise.all([database(), namespace()]);
  const { conversion, versions, ...spec } = crd.spec;
  await admin.installCrd({ ...crd, spec: { ...spec, versions: [{ ...versions[2], storage: true }] } });
  const metadata = { name: "a", namespace: ns };
  await admin.create({ ...alpha, metadata, spec: { sizeGib: 5 } });
  await admin.apply(crd);
  const process = await worker(file);
  await process.waitForLog("may be stored as v1alpha1");
  await install(await admin.get(crd).then(({ spec }) => ({ ...crd, spec })));

  // The commands of docs/versions.md.
  const [kubectl, resource] = [await kubectlIn(ns), `databases.v1.${crd.spec.group}`];
  const { stdout: all } = await kubectl("get", resource, "-A", "-o", "json");
  await kubectl("replace", "-f", join(tempDir({ "all.json": all }), "all.json"));
  const patch = ["--subresource", "status", "--type", "merge", "-p", '{"status":{"storedVersions":["v1"]}}'];
  await kubectl("patch", "crd", crd.metadata.name, ...patch);
  const managers = "jsonpath={range .items[*].metadata.managedFields[*]}{.apiVersion}{end}";
  expect((await kubectl("get", resource, "-A", "-o", managers)).stdout).toBe(alpha.apiVersion);
  expect((await kubectl("get", resource.replace("v1", "v1alpha1"))).stderr).toContain("Warning: use v1");
  await process.stop("SIGKILL");
  expect((await admin.get({ ...v1, metadata })).spec).toEqual({ storage: { gib: 5 } });
});

it("has replicas keep one authority in the CRD under the generated RBAC, and no other worker take it", async () => {
  // The Service is never made, so the API server has no address to call.
  const [{ file, crd, clientConfig, install }, home] = await Promise.all([database(), namespace()]);
  const generated = sluice(["manifests", file, "-n", home, "--image", "example.com/database:1"]);
  await generated.exited;
  const objects = parseYaml(generated.stdout);
  await install(objects[0]);
  for (const object of objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind)))
    await admin.create(object);
  const { token } = await accessOf(`${home}/${only(objects, "ServiceAccount").metadata.name}`);
  const { name } = only(objects, "Service").metadata;
  const settings = {
    ...inPod({ token, namespace: home }),
    WEBHOOK_SERVICE: name,
    WEBHOOK_ADDRESS: "127.0.0.1:0",
    SLUICE_DRAIN_TIMEOUT: "0s",
  };
  const replicas = await Promise.all([1, 2].map(() => worker(file, settings)));
  const registered = await clientConfig();
  expect(registered.service).toEqual({ namespace: home, name, port: 443, path: "/convert" });
  const { generation } = (await admin.get(crd)).metadata;

  await replicas[0].stop();
  await install(objects[0]);
  const [restarted, laptop] = await Promise.all([worker(file, settings), worker(file)]);
  await laptop.waitForLog(`are converted at the Service ${home}/${name}`);
  await laptop.stop();
  expect((await admin.get(crd)).metadata.generation).toBe(generation);
  const tls = { ca: atob(registered.caBundle), servername: `${name}.${home}.svc`, agent: false };
  for (const { port } of [replicas[1], restarted]) {
    const status = new Promise((resolve, reject) =>
      request({ ...tls, host: "127.0.0.1", port, path: "/convert", method: "POST" }, (response) =>
        resolve(response.resume().statusCode),
      )
        .on("error", reject)
        .end("{}"),
    );
    expect(await status).toBe(400);
  }
});

it("is served by sluice dev to what it applies, across a reload, and until the versions go", async () => {
  const [{ file, crd, v1, alpha }, ns] = await Promise.all([database(), namespace()]);
  const sample = { ...alpha, metadata: { name: "sample", namespace: ns }, spec: { sizeGib: 5 } };
  const applied = join(tempDir({ "sample.yaml": JSON.stringify(sample) }), "sample.yaml");
  const dev = sluice(["dev", file, "--kubeconfig", cluster.kubeconfig, "--apply", applied], {
    WATCH_NAMESPACE: ns,
  });
  await dev.waitForOutput(/^Running/m, 90_000);
  expect((await admin.get({ ...sample, ...v1 })).spec).toEqual({ storage: { gib: 5 } });
  const source = readFileSync(file, "utf8");

  writeFileSync(file, source.replace("unlucky", "ill-fated"));
  await dev.waitForOutput(/^Reloaded/m, 90_000);
  await eventually(() => expect(admin.patch(sample, { spec: { sizeGib: 13 } })).rejects.toThrow("ill-fated"));

  // The object's managedFields still name the version, so an apply needs its conversions.
  writeFileSync(file, source.replace('deprecated: "use v1"', "served: false"));
  await dev.waitForOutput(/(^Reloaded[^]*){2}/m, 90_000);
  await eventually(async () => (await admin.find(sample)) === undefined);
  await eventually(() => admin.apply({ ...sample, ...v1, spec: { storage: { gib: 6 } } }));

  writeFileSync(file, source.replace(VERSIONS, ""));
  await dev.waitForOutput(/(^Reloaded[^]*){3}/m, 90_000);
  expect((await admin.get(crd)).spec).toMatchObject({
    conversion: { strategy: "None" },
    versions: [{ name: "v1" }],
  });
  await admin.apply({ ...sample, ...v1, spec: { storage: { gib: 7 } } });
  await dev.stop();
});
