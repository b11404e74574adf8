// The real API server calls the hooks. The kinds are this file's own, so no other file's objects meet them.
import { X509Certificate } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { Probe, PROBE_ANSWER } from "../../shared/admission/probe.js";
import { configurationOf } from "../../shared/admission/webhooks.js";
import { defineFunction } from "../../shared/index.js";
import { issue } from "../../shared/admission/self-signed.js";
import {
  admin,
  apiProxy,
  cleanup,
  cluster,
  eventually,
  freePort,
  functionFile,
  looseCrd,
  namespace,
  type Process,
  ROOT,
  Secret,
  sluice,
  startNats,
  tempDir,
  uniqueName,
} from "../support/index.js";
import { MONITORED, monitorOf } from "../support/monitor.js";
import { inPod } from "../support/pod.js";

const apiVersion = "admission.example.com/v1";
const Ticket = { apiVersion, kind: "Ticket" };
const [Validating, Mutating] = ["Validating", "Mutating"].map((type) => ({
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: `${type}WebhookConfiguration`,
}));
const DENIED = /denied the request: 9 seats are too many/;

const MUTATE = `mutate(ticket, { user }) { ticket.spec.by = user.username; },`;
const source = (name: string, more = MUTATE, kind = "Ticket") => `
  const Ticket = defineKind({
    apiVersion: "${apiVersion}",
    kind: "${kind}",
    spec: z.object({ seats: z.number(), row: z.string().default("A"), by: z.string().optional() }),
  });
  export default defineFunction({
    name: "${name}",
    for: Ticket,
    reconcile() {},
    validate({ spec }, request) { if (spec.seats > 4) request.deny(spec.seats + " seats are too many"); },
    ${more}
  });`;

const configurations = async (fn: string) =>
  (
    await Promise.all(
      [Validating, Mutating].map((kind) => admin.list(kind, "", `kube-sluice.dev/admission=${fn}`)),
    )
  ).flat();

/** A function's name. What a killed worker leaves is removed, or it would refuse the next test's objects. */
function newFunction() {
  const name = uniqueName("gate");
  cleanup(async () => Promise.all((await configurations(name)).map((each) => admin.delete(each))));
  return name;
}

let noNats: string;
const worker = (file: string, env = {}) =>
  sluice(["run", file], { KUBECONFIG: cluster.kubeconfig, NATS_URL: noNats, ...env });
const admitting = (process: Process) => process.waitForLog("admitting");
const ticket = (namespace: string, seats: number, metadata = {}, kind = Ticket) =>
  admin.create({
    ...kind,
    metadata: { generateName: "t-", namespace, ...metadata },
    spec: { seats, note: "kept" },
  });
const denies = (ns: string, message = DENIED) =>
  eventually(() => expect(ticket(ns, 9)).rejects.toThrow(message));
const ignores = (ns: string) => eventually(async () => expect((await ticket(ns, 9)).spec.by).toBeUndefined());
const mutates = (ns: string) =>
  eventually(async () =>
    expect((await ticket(ns, 2)).spec).toEqual({ seats: 2, note: "kept", by: expect.any(String) }),
  );

/** Posts to a worker of this test, trusting `ca` alone. */
const post = (port: number, ca: string, path: string, body: string, servername?: string) =>
  new Promise<{ status?: number; serial: string }>((resolve, reject) => {
    request({ host: "127.0.0.1", port, ca, path, servername, method: "POST", agent: false }, (response) => {
      resolve({
        status: response.statusCode,
        serial: (response.socket as any).getPeerCertificate().serialNumber,
      });
      response.resume();
    })
      .on("error", reject)
      .end(body);
  });
const caOf = (configuration: any) =>
  Buffer.from(configuration.webhooks[0].clientConfig.caBundle, "base64").toString();

beforeAll(async () => {
  noNats = `nats://127.0.0.1:${await freePort()}`;
  await admin.installCrd(looseCrd(Ticket));
});

describe("admission", () => {
  it("covers every namespace with WATCH_NAMESPACE empty, is ready without NATS, and withdraws on exit", async () => {
    const [name, ns] = [newFunction(), await namespace()];
    const process = worker(functionFile(source(name)), { WATCH_NAMESPACE: "", ...MONITORED });
    const { port } = await admitting(process);
    await denies(ns);
    await mutates(ns);
    await (await monitorOf(process)).answers("/readyz", 200, /\[degraded\] NATS/);

    const ca = caOf((await configurations(name))[0]);
    expect((await post(port, ca, `/validate/${name}`, "{")).status).toBe(400);
    expect((await post(port, ca, `/validate/${name}`, " ".repeat(8 * 2 ** 20))).status).toBe(413);
    expect((await post(port, ca, "/validate/other", "{}")).status).toBe(404);

    expect((await process.stop()).code).toBe(0);
    expect(await configurations(name)).toEqual([]);
  });

  it("keeps to one namespace, a list or a selector, though the functions share a name", async () => {
    const name = newFunction();
    const [single, first, second, labelled, outside] = await Promise.all(
      [1, 2, 3, 4, 5].map(() => namespace()),
    );
    await admin.patch(
      { apiVersion: "v1", kind: "Namespace", name: labelled },
      { metadata: { labels: { gate: name } } },
    );
    const file = functionFile(source(name, `${MUTATE} selector: "!free,tier!=vip",`));
    const scopes = [
      { WATCH_NAMESPACE: single },
      { WATCH_NAMESPACE: `${first},${second}` },
      { WATCH_NAMESPACE_SELECTOR: `gate in (${name})` },
    ];
    await Promise.all(scopes.map((scope) => admitting(worker(file, scope))));
    for (const ns of [single, first, second, labelled]) {
      await denies(ns);
      await mutates(ns);
    }
    await ignores(outside);
    expect((await ticket(single, 9, { labels: { tier: "vip" } })).spec.by).toBeUndefined();
  });

  it("lets an invalid object gain a finalizer and be deleted, even with no worker, until forget removes the webhooks", async () => {
    const [name, ns] = [newFunction(), await namespace()];
    const ownerReferences = [{ ...Ticket, name: "owner", uid: "owner" }];
    const owner = await ticket(ns, 1, { name: "owner" });
    ownerReferences[0].uid = owner.metadata.uid;
    const invalid = await ticket(ns, 9, { ownerReferences });
    const process = worker(functionFile(source(name)), { WATCH_NAMESPACE: ns });
    await admitting(process);
    await denies(ns);
    await expect(admin.patch(invalid, { metadata: { labels: { a: "b" } } })).rejects.toThrow(DENIED);
    await expect(admin.patch(invalid, { spec: { note: "other" } })).rejects.toThrow(DENIED);

    await process.stop("SIGKILL");
    await expect(ticket(ns, 1)).rejects.toThrow(/failed calling webhook/);
    await admin.patch(invalid, { metadata: { finalizers: ["example.com/hold", "example.com/too"] } });
    await admin.patch(invalid, { metadata: { ownerReferences: null } });
    await admin.delete(invalid);
    const metadata = { finalizers: ["example.com/hold"] };
    await expect(admin.patch(invalid, { metadata, spec: { seats: 10 } })).rejects.toThrow(/failed calling/);
    await admin.patch(invalid, { metadata });
    await admin.patch(invalid, { metadata: { finalizers: null, labels: { done: "yes" } } });
    expect(await admin.find(invalid)).toBeUndefined();

    const forget = sluice(["forget", name, "--webhooks"], {
      KUBECONFIG: cluster.kubeconfig,
      WATCH_NAMESPACE: ns,
    });
    expect((await forget.exited).code).toBe(0);
    await ignores(ns);
  });

  it("reloads a mounted certificate from a new authority, and keeps it when the next is broken", async () => {
    const [name, ns, dir] = [newFunction(), await namespace(), tempDir()];
    const mount = (files: Record<string, string>) => {
      const version = uniqueName("..");
      mkdirSync(join(dir, version));
      for (const [file, text] of Object.entries(files)) writeFileSync(join(dir, version, file), text);
      symlinkSync(version, join(dir, "..next"));
      renameSync(join(dir, "..next"), join(dir, "..data"));
    };
    const [old, next] = await Promise.all([1, 2].map(() => issue("127.0.0.1", {}, Date.now())));
    mount(old);
    for (const file of ["tls.crt", "tls.key", "ca.crt"]) symlinkSync(`..data/${file}`, join(dir, file));
    const process = worker(functionFile(source(name)), { WATCH_NAMESPACE: ns, WEBHOOK_CERT_DIR: dir });
    const { port } = await admitting(process);
    await denies(ns);

    mount(next);
    await eventually(() => post(port, next["ca.crt"], "/", ""));
    expect(caOf((await configurations(name))[0])).toBe(next["ca.crt"] + old["ca.crt"]);
    await denies(ns);
    mount({ ...next, "tls.key": old["tls.key"] });
    await process.waitForLog("tls.key is not the key of tls.crt");
    expect((await post(port, next["ca.crt"], "/", "")).status).toBe(404);
  });

  it("trusts a renewed certificate under the authority as it was, and is retired with its function", async () => {
    const [name, ns, nats] = [newFunction(), await namespace(), await startNats()];
    const env = { KUBECONFIG: cluster.kubeconfig, NATS_URL: nats.url, WATCH_NAMESPACE: ns };
    const aged = await issue("127.0.0.1", {}, Date.now() - 300 * 86_400_000);
    const annotations = { "kube-sluice.dev/certificate-format": "1" };
    const metadata = { name: `${name}-webhook-tls`, namespace: ns, annotations };
    await admin.create({ apiVersion: "v1", kind: "Secret", metadata, stringData: aged });
    const process = worker(functionFile(source(name)), { ...env, WEBHOOK_NAMESPACE: ns });
    const [{ port }] = await Promise.all([admitting(process), process.waitForLog(/^serving$/)]);
    const { serial } = await post(port, aged["ca.crt"], "/", "");
    expect(serial).not.toBe(new X509Certificate(aged["tls.crt"]).serialNumber);
    await denies(ns);

    await process.stop("SIGKILL");
    expect((await sluice(["forget", name], env).exited).code).toBe(0);
    expect(await configurations(name)).toEqual([]);
  });

  it("tells by a probe whether the API server reaches a worker, and leaves nothing of it", async () => {
    const [name, ns] = [newFunction(), await namespace()];
    const { port } = await admitting(worker(functionFile(source(name)), { WATCH_NAMESPACE: ns }));
    const ca = caOf((await configurations(name))[0]);
    const [api, { signal }] = [await connectKube({ kubeconfig: cluster.kubeconfig }), new AbortController()];
    cleanup(() => api.close());
    const probeOf = (port: number) =>
      new Probe(api, { namespace: ns, name }, { url: `https://127.0.0.1:${port}` });

    const blocked = probeOf(await freePort());
    await eventually(async () => expect(await blocked.obstacle(ca, signal)).toContain("connection refused"));
    await admin.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "other", namespace: ns } });
    const open = probeOf(port);
    const obstacles = [];
    await eventually(async () => obstacles.push(await open.obstacle(ca, signal)) && !obstacles.at(-1));
    expect(obstacles.join()).not.toMatch(/not called|denied/);
    await open.end(signal);
    expect(await admin.find({ ...Validating, name: `${name}.probe.${ns}.sluice` })).toBeUndefined();
    expect((await admin.list({ apiVersion: "v1", kind: "ConfigMap" }, ns)).length).toBe(1);
  });

  it("registers Pods once their Service reaches them, and not for longer, under the generated RBAC and with no platform", async () => {
    // No Service can lead to a process here. So the test writes the EndpointSlices, and a proxy passes the probe.
    const [name, home, kind] = [newFunction(), await namespace(), "Voucher"];
    const file = functionFile(source(name, "", kind));
    const generated = sluice([
      "manifests",
      file,
      "-n",
      home,
      "--image",
      "example.com/gate:1",
      "--keda",
      "--team",
      "shop",
    ]);
    await generated.exited;
    const objects = parseAllDocuments(generated.stdout).map((document) => document.toJS());
    const ofKind = (kind: string) => objects.find((object) => object.kind === kind);
    expect(ofKind("ScaledObject").spec.minReplicaCount).toBe(1);
    expect(ofKind("Job")).toBeUndefined();
    await admin.request(
      "POST",
      `/api/v1/namespaces/${home}/services?dryRun=All&fieldValidation=Strict`,
      ofKind("Service"),
    );
    await admin.installCrd(ofKind("CustomResourceDefinition"));
    for (const object of objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind)))
      await admin.create(object);
    const { token } = (
      await admin.request("POST", `${await admin.path(ofKind("ServiceAccount"))}/token`, { spec: {} })
    ).status;
    const dropped = await admin.create({ ...Mutating, metadata: { name: `${name}.all.${home}.sluice` } });

    const { env } = ofKind("Deployment").spec.template.spec.containers[0];
    const { WATCH_NAMESPACE, WEBHOOK_SERVICE, SLUICE_TEAM } = Object.fromEntries(
      env.map(({ name, value }: any) => [name, value]),
    );
    expect(WATCH_NAMESPACE).toBe("");
    const proxy = await apiProxy();
    const pod = (file: string, HOSTNAME: string, env = {}) =>
      worker(file, {
        ...inPod({ token, namespace: home }),
        ...MONITORED,
        KUBERNETES_SERVICE_PORT: new URL(proxy.url).port,
        HOSTNAME,
        WATCH_NAMESPACE,
        WEBHOOK_SERVICE,
        WEBHOOK_ADDRESS: "127.0.0.1:0",
        SLUICE_TEAM,
        NATS_URL: undefined,
        NATS_TOKEN_FILE: join(tempDir({ token }), "token"),
        SLUICE_DRAIN_TIMEOUT: "0s",
        ...env,
      });
    const slice = (name: string, ports: object[], ready: Record<string, boolean>) =>
      admin.apply({
        apiVersion: "discovery.k8s.io/v1",
        kind: "EndpointSlice",
        metadata: { name, namespace: home, labels: { "kubernetes.io/service-name": WEBHOOK_SERVICE } },
        addressType: "IPv4",
        ports,
        endpoints: Object.entries(ready).map(([name, ready]) => ({
          addresses: ["192.0.2.1"],
          targetRef: { kind: "Pod", name },
          conditions: { ready },
        })),
      });
    const withHooks = (ready: Record<string, boolean>) =>
      slice("hooks", [{ name: "https", port: 9443 }], ready);
    const voucher = () => ticket(home, 1, {}, { apiVersion, kind });

    const replicas = [pod(file, "new-aaaaa"), pod(file, "new-bbbbb", { SLUICE_DRAIN_TIMEOUT: "25s" })];
    for (const replica of replicas)
      await (await monitorOf(replica)).answers("/readyz", 200, /not registered until the API server reaches/);
    expect(await configurations(name)).toEqual([]);
    await voucher();
    proxy.intercept((call) => {
      if (call.query.has("dryRun")) call.respond(403, { message: PROBE_ANSWER });
    });
    const ports = (await Promise.all(replicas.map(admitting))).map(({ port }) => port);

    const [configuration] = await configurations(name);
    const service = {
      namespace: home,
      name: ofKind("Service").metadata.name,
      port: 443,
      path: `/validate/${name}`,
    };
    expect(configuration.webhooks[0].clientConfig.service).toEqual(service);
    const answers = await Promise.all(
      ports.map((port) => post(port, caOf(configuration), "/", "", `${service.name}.${home}.svc`)),
    );
    expect(answers[0].serial).toBe(answers[1].serial);
    expect(await admin.find(dropped)).toBeUndefined();
    expect(await admin.find({ ...Validating, name: `${service.name}.probe.${home}.sluice` })).toBeUndefined();
    const role = await admin.get(objects.findLast(({ kind }) => kind === "ClusterRole"));
    expect(configuration.metadata.ownerReferences).toMatchObject([{ uid: role.metadata.uid }]);
    // Replicas of the version before may register the dropped hook again, or a function that these lack.
    const review = JSON.stringify({
      apiVersion: "admission.k8s.io/v1",
      kind: "AdmissionReview",
      request: { uid: "1", operation: "CREATE", object: { apiVersion, kind } },
    });
    const host = `${service.name}.${home}.svc`;
    for (const path of [`/mutate/${name}`, "/validate/other"])
      expect((await post(ports[0], caOf(configuration), path, review, host)).status).toBe(200);
    await replicas[0].stop();
    expect(await configurations(name)).toHaveLength(1);

    // The rollout is undone. The last Pod with hooks removes them as it leaves.
    await slice("none", [], { "old-aaaaa": true });
    await withHooks({ "new-bbbbb": false });
    replicas[1].signal("SIGTERM");
    await eventually(async () => expect(await configurations(name)).toEqual([]));
    await replicas[1].stop("SIGKILL");

    // Had it been killed, a Pod with no hooks would remove them, once no ready Pod serves them.
    await admin.create({
      ...configuration,
      metadata: { name: configuration.metadata.name, labels: configuration.metadata.labels },
    });
    await withHooks({ "new-bbbbb": true });
    proxy.clear();
    const plain = `export default defineFunction({ name: "earlier", for: Widget, reconcile() {} });`;
    pod(functionFile(plain), "old-aaaaa", { WEBHOOK_SERVICE: undefined });
    await eventually(() => proxy.requests("GET", "endpointslices").length >= 2);
    await expect(voucher()).rejects.toThrow("failed calling webhook");
    await withHooks({ "new-bbbbb": false });
    await eventually(voucher);
  });

  it("spares its own certificate, and a built-in kind's finalizers, while it is down", async () => {
    const [name, ns] = [newFunction(), await namespace()];
    const secret = (name: string) =>
      admin.create({ ...Secret, metadata: { name, namespace: ns }, stringData: { a: "b" } });
    const held = await secret("held");
    await admin.create(
      configurationOf({
        fn: defineFunction({ name, for: Secret, reconcile() {}, validate() {} }),
        hook: "validate",
        resolve: () => ({ plural: "secrets", namespaced: true }),
        scope: { namespaces: [ns] },
        route: { service: { namespace: ns, name: "absent" } },
        ca: (await issue("absent", {}, Date.now()))["ca.crt"],
      }),
    );
    await eventually(() => expect(secret(uniqueName())).rejects.toThrow(/failed calling webhook/));
    await secret("absent-tls");
    await admin.patch(held, { metadata: { finalizers: ["example.com/hold"] } });
    await expect(admin.patch(held, { stringData: { a: "c" } })).rejects.toThrow(/failed calling webhook/);
    await admin.patch(held, { metadata: { finalizers: null } });
  });

  it("leaves registration to OLM in a bundle that its CRD accepts", async ({ skip }) => {
    const crd = join(ROOT, "../shared/crds/olm/clusterserviceversions.yaml");
    skip(!existsSync(crd), "OLM's CRDs are not in ../shared/crds");
    const ns = await namespace();
    const generated = sluice([
      "manifests",
      functionFile(source("gate")),
      "-n",
      ns,
      "--image",
      "gate",
      "--olm",
    ]);
    await Promise.all([generated.exited, admin.installCrd(parse(readFileSync(crd, "utf8")))]);
    const csv = parseAllDocuments(generated.stdout).at(-1)!.toJS();
    const path = await admin.path({ apiVersion: csv.apiVersion, kind: csv.kind, namespace: ns });
    const { spec } = await admin.request("POST", `${path}?dryRun=All&fieldValidation=Strict`, csv);
    expect(spec.webhookdefinitions.map((each: any) => each.webhookPath)).toEqual([
      "/mutate/gate",
      "/validate/gate",
    ]);
    expect(spec.install.spec.deployments[0].spec.template.spec.containers[0].env).toContainEqual({
      name: "WEBHOOK_REGISTRATION",
      value: "off",
    });
    expect(generated.stdout).not.toContain("webhookconfigurations");
  });

  it("refuses to exit when idle", async () => {
    const process = worker(functionFile(source(newFunction())), { SLUICE_IDLE_EXIT: "1s" });
    expect((await process.exited).code).toBe(2);
    expect(process.stderr).toContain("must always be served");
  });

  it("is served by sluice dev to what it applies, and across reloads", async () => {
    const [name, ns] = [newFunction(), await namespace()];
    const file = functionFile(source(name));
    const sample = { ...Ticket, metadata: { name: "sample", namespace: ns }, spec: { seats: 1 } };
    const applied = join(tempDir({ "sample.yaml": JSON.stringify(sample) }), "sample.yaml");
    const dev = sluice(["dev", file, "--kubeconfig", cluster.kubeconfig, "--apply", applied], {
      WATCH_NAMESPACE: ns,
    });
    await dev.waitForOutput(/^Running/m, 90_000);
    expect((await admin.get(sample)).spec.by).toEqual(expect.any(String));
    writeFileSync(file, readFileSync(file, "utf8").replace("too many", "a crowd").replace(MUTATE, ""));
    await dev.waitForOutput(/^Reloaded/m, 90_000);
    await denies(ns, /9 seats are a crowd/);
    expect(await configurations(name)).toHaveLength(1);
    await dev.stop();
    expect(await configurations(name)).toEqual([]);
  });
});
