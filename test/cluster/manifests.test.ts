// What `sluice manifests` writes, before a real API server. No kubelet, KEDA or OLM runs: tests play their parts.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import association from "../../functions/association/index.js";
import elasticsearch from "../../functions/elasticsearch/index.js";
import kibana from "../../functions/kibana/index.js";
import website from "../../functions/website/index.js";
import { bundleManifests } from "../../infra/manifests/olm.js";
import { isBuiltInGroup, resourceOf } from "../../shared/api/resources.js";
import { defineFunction } from "../../shared/index.js";
import { accessOf } from "../support/cluster.js";
import { admin, Client, ConfigMap, eventually, functionFile, kubeconfigFor } from "../support/index.js";
import { looseCrd, namespace, ROOT, sluice, system, tempDir, uniqueName } from "../support/index.js";
import { generate, launch, only, parseYaml, planFor } from "../support/manifests.js";
import { bind } from "../support/rbac.js";
import { lagOf } from "../support/scaler.js";
import { startTeams } from "../support/teams.js";

const BUNDLED = [website, elasticsearch, kibana, association];
const WEBSITE = "functions/website/index.ts";
const CRDS = join(ROOT, "../shared/crds");
const read = (...path: string[]) => parseYaml(readFileSync(join(...path), "utf8")).filter(Boolean);
const isRbac = ({ kind }) => /Role|ServiceAccount/.test(kind);

/** A dry run that fails on an unknown field, and gives the object as it would be stored. */
async function strictly(object) {
  const path = `${await admin.path(object)}?fieldManager=test&force=true&fieldValidation=Strict&dryRun=All`;
  return admin.request("PATCH", path, object, "application/apply-patch+yaml");
}

async function command(args: string[], env = {}) {
  const run = sluice(["manifests", ...args], env);
  expect([(await run.exited).code, run.stderr]).toEqual([0, ""]);
  return run.stdout;
}

it("knows the plural, scope and status of every built-in kind as the API server serves it", async () => {
  const { groups } = await admin.request("GET", "/apis");
  const versions = groups.filter(({ name }) => isBuiltInGroup(name)).flatMap((group) => group.versions);
  expect(versions.length).toBeGreaterThan(15);
  for (const apiVersion of ["v1", ...versions.map(({ groupVersion }) => groupVersion)]) {
    const { resources } = await admin.request("GET", apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`);
    for (const { name, kind, namespaced } of resources.filter(({ name }) => !name.includes("/"))) {
      const statusSubresource = resources.some((other) => other.name === `${name}/status`);
      expect
        .soft(resourceOf({ apiVersion, kind }), kind)
        .toMatchObject({ plural: name, namespaced, statusSubresource, guessed: false });
    }
  }
});

it("writes objects that pass strict validation, and Pods that pass the restricted profile", async () => {
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  const ns = uniqueName();
  await admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: ns, labels } });
  const scopes = [
    {},
    { watchNamespace: [ns, "default"], team: "shop" },
    { watchNamespaceSelector: "team in (a,b)" },
  ];
  for (const scope of scopes) {
    const objects = generate(BUNDLED, { namespace: ns, keda: "watchNamespace" in scope, ...scope });
    for (const object of objects.filter(({ kind }) => kind !== "ScaledObject")) {
      await strictly(object);
      const { template } = object.spec ?? {};
      if (!template) continue;
      const pod = {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { name: "p", namespace: ns },
        spec: template.spec,
      };
      await strictly(pod);
      await expect(strictly({ ...pod, spec: { ...pod.spec, securityContext: {} } })).rejects.toThrow(
        /violates PodSecurity/,
      );
    }
  }
});

it("writes a ScaledObject and a bundle that KEDA's and OLM's CRDs accept", async ({ skip }) => {
  skip(!existsSync(CRDS), "KEDA's and OLM's CRDs are not in ../shared/crds");
  const [ns, dir] = [await namespace(), tempDir()];
  await Promise.all([
    ...["keda/scaledobjects.yaml", "olm/clusterserviceversions.yaml"].map((file) =>
      admin.installCrd(read(CRDS, file)[0]),
    ),
    command([WEBSITE, "--namespace", ns, "--image", "website:1", "--olm", "--out", dir]),
  ]);
  expect(readdirSync(dir)).toEqual(["bundle.Dockerfile", "manifests", "metadata"]);
  const bundle = readdirSync(join(dir, "manifests")).flatMap((file) => read(dir, "manifests", file));
  expect(bundle).toHaveLength(4);
  const scaled = only(generate(BUNDLED, { namespace: ns, keda: true, name: "w".repeat(55) }), "ScaledObject");
  const wide = bundleManifests(planFor([association], { namespace: ns }), "1.0.0-rc.1");
  for (const object of [scaled, ...bundle, ...wide]) expect(await strictly(object)).toMatchObject(object);
  await expect(strictly({ ...scaled, spec: { ...scaled.spec, typo: 1 } })).rejects.toThrow(/typo/);
});

it("refuses each bundled function, and the forwarder, what it has not declared", async () => {
  const [home, inside, outside] = await Promise.all([namespace(), namespace(), namespace()]);
  await admin.apply({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "forwarder", namespace: home },
  });
  const forwarder = new Client(await accessOf(`${home}/forwarder`));
  for (const fn of BUNDLED) {
    const objects = generate([fn], {
      namespace: home,
      watchNamespace: [inside],
      forwarder: `${home}/forwarder`,
    });
    await admin.installCrd(objects[0]);
    for (const object of objects.filter(isRbac)) await admin.apply(object);
    const worker = new Client(await accessOf(`${home}/${fn.name}`));
    await eventually(() => Promise.all([worker, forwarder].map((client) => client.list(fn.for, inside))));

    const at = (kind, namespace = inside) => ({ ...kind, name: "x", namespace });
    const unrelated = fn === website ? { apiVersion: "v1", kind: "Secret" } : ConfigMap;
    const attempts = [
      ...[outside, home, undefined].flatMap((ns) => [worker.list(fn.for, ns), forwarder.list(fn.for, ns)]),
      ...fn.owns.flatMap((kind) => [worker.patch(at(kind, outside), {}), forwarder.patch(at(kind), {})]),
      ...fn.owns.filter(({ kind }) => kind !== "Secret").map((kind) => worker.delete(at(kind))),
      worker.get(at(unrelated)),
      worker.patch(at(fn.for), {}),
      worker.delete(at(fn.for)),
    ];
    const codes = await Promise.all(attempts.map((attempt) => attempt.catch(({ code }) => code)));
    expect(codes, fn.name).toEqual(attempts.map(() => 403));
  }
});

it("has a Job whose own command makes every consumer that the ScaledObject names, and ends", async () => {
  const ns = await namespace();
  const [teams, text] = await Promise.all([
    startTeams({ default: `${ns}/website` }, { monitor: true }),
    command([WEBSITE, "--namespace", ns, "--image", "website:1", "--keda", "--forwarder", `${ns}/website`], {
      WATCH_NAMESPACE: ns,
    }),
  ]);
  const objects = parseYaml(text);
  await admin.installCrd(objects[0]);
  for (const object of objects.filter(isRbac)) await admin.apply(object);
  const KUBECONFIG = await kubeconfigFor(await accessOf(`${ns}/website`));
  await bind({ user: `system:serviceaccount:${ns}:website` }, ns, [
    { apiGroups: ["authorization.k8s.io"], resources: ["localsubjectaccessreviews"], verbs: ["create"] },
  ]);
  const triggers = only(objects, "ScaledObject").spec.triggers.map(({ metadata }) => metadata);
  const named = triggers.map(({ stream, consumer }) => ({ stream, name: consumer }));
  const lag = () => lagOf(teams.nats.monitorUrl!, named, triggers[0].account);

  const { args, env } = launch(only(objects, "Job").spec.template, { namespace: ns });
  const job = sluice(args, { ...env, ...teams.env("default"), KUBECONFIG, SLUICE_CACHE_DIR: tempDir() });
  expect((await job.exited).code).toBe(0);
  expect(await lag()).toBe(0);
  const { manager } = await teams.client("default");
  const made = await Promise.all(["EVENTS", "WORK"].map((stream) => manager.consumers.list(stream).next()));
  expect(
    made
      .flat()
      .flatMap(({ config }) => config.durable_name ?? [])
      .sort(),
  ).toEqual(named.map(({ name }) => name).sort());

  teams.forwarder({ KUBECONFIG, WATCH_NAMESPACE: ns });
  await admin.apply({ ...website.for, metadata: { name: "wake", namespace: ns }, spec: { html: "" } });
  await eventually(async () => (await lag()) > 0);
});

it("gives each OLM install mode its scope, under the rights that OLM would give", async () => {
  const Probe = { apiVersion: `${uniqueName()}.example.com/v1`, kind: "Probe" };
  const [sys, a, b] = await Promise.all([
    system(),
    namespace(),
    namespace(),
    admin.installCrd(looseCrd(Probe)),
  ]);
  const home = sys.ns;
  const targets = { OwnNamespace: [home], SingleNamespace: [a], MultiNamespace: [b, a], AllNamespaces: [""] };
  const account = async (name: string) => {
    await admin.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace: home } });
    return kubeconfigFor(await accessOf(`${home}/${name}`));
  };
  for (const namespace of [home, a, b]) await admin.create({ ...Probe, metadata: { name: "p", namespace } });

  // A function for each mode, as scopes of one name would share each key's runs.
  for (const [type, namespaces] of Object.entries(targets)) {
    const name = uniqueName(type.toLowerCase());
    const file = functionFile(
      `export default defineFunction({ name: "${name}", for: ${JSON.stringify(Probe)}, reconcile: () => ({ status: { ${type}: true } }) });`,
    );
    const fn = defineFunction({ name, for: Probe, reconcile() {} });
    const plan = planFor([fn], {
      files: [file],
      namespace: home,
      forwarder: `${home}/forwarder`,
      natsSecret: false,
    });
    const bundle = bundleManifests(plan, "1.0.0");
    for (const object of bundle.filter(isRbac)) await admin.apply(object);
    const { installModes, install } = only(bundle, "ClusterServiceVersion").spec;
    expect(installModes).toContainEqual({ type, supported: true });
    const [{ serviceAccountName, rules }] = install.spec.permissions;
    for (const ns of new Set([home, ...namespaces]))
      await bind({ user: `system:serviceaccount:${home}:${serviceAccountName}` }, ns, rules);
    const annotations = { "olm.targetNamespaces": namespaces.join(",") };
    const { args, env } = launch(install.spec.deployments[0].spec.template, { namespace: home, annotations });
    const local = {
      NATS_URL: sys.nats.url,
      SLUICE_CACHE_DIR: tempDir(),
      SLUICE_METRICS_ADDRESS: "127.0.0.1:0",
    };
    sys.workers.push(sluice(args, { ...env, ...local, KUBECONFIG: await account(serviceAccountName) }));
  }
  sys.forwarder({ KUBECONFIG: await account("forwarder"), WATCH_NAMESPACE: "" });

  const scopes = await Promise.all(
    sys.workers.map(async (worker) => (await worker.waitForLog(/^serving$/)).scope),
  );
  expect(scopes).toEqual([home, a, [a, b].sort().join(","), "all namespaces"]);
  const modesIn = async (namespace: string) =>
    Object.keys((await admin.get({ ...Probe, name: "p", namespace })).status).filter((key) => key in targets);
  await eventually(async () =>
    expect(await Promise.all([home, a, b].map(modesIn))).toEqual([
      ["AllNamespaces", "OwnNamespace"],
      ["AllNamespaces", "MultiNamespace", "SingleNamespace"],
      ["AllNamespaces", "MultiNamespace"],
    ]),
  );
});
