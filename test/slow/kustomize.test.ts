import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { join } from "node:path";
import { connect } from "nats";
import { beforeAll, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { findPrograms } from "../../infra/local/install/index.js";
import { mapped, program } from "../support/containers.js";
import {
  eventually,
  freePort,
  kubeconfigFor,
  privateControlPlane,
  ROOT,
  sluice,
  tempDir,
} from "../support/index.js";
import { MONITORED, monitorOf } from "../support/monitor.js";
import { form } from "../support/nats-cluster.js";

const BASE = join(ROOT, "infra/kustomize");
const WEBSITE = "functions/website/index.ts";
/** Unquoted, nats-server would take it for a size. */
const PASSWORD = "12e4b0c0ffee";

let plane: Awaited<ReturnType<typeof privateControlPlane>>;
let programs: Record<"kubectl" | "nats-server", string>;
let built: string;
let keys: string;

const kubectl = (args: string[], input?: string) =>
  execFileSync(programs.kubectl, [`--kubeconfig=${plane.kubeconfig}`, ...args], {
    input,
    encoding: "utf8",
    stdio: "pipe",
    env: { HOME: keys },
  });
const objects = () => parseAllDocuments(built).map((document) => document.toJS());
const one = (kind: string) => objects().find((object) => object.kind === kind);
const podOf = (kind: string) => one(kind).spec.template.spec;

/** As a kubelet would: each value may use those before it. */
function environment({ env }: any, podName: string): Record<string, string> {
  const known: Record<string, string> = {};
  for (const { name, value, valueFrom } of env) {
    if (valueFrom) known[name] = valueFrom.fieldRef ? podName : PASSWORD;
    else known[name] = value.replace(/\$\((\w+)\)/g, (_: string, other: string) => known[other]);
  }
  return known;
}

const mappedValues = (env: Record<string, string>, places: Record<string, string>) =>
  Object.fromEntries(Object.entries(env).map(([name, value]) => [name, mapped(value, places)]));

async function startNodes() {
  const [container] = podOf("StatefulSet").containers;
  const mount = (volume: string) => container.volumeMounts.find(({ name }: any) => name === volume).mountPath;
  const address = async () => `127.0.0.1:${await freePort()}`;
  const routes: Record<string, string> = {};
  for (let index = 0; index < one("StatefulSet").spec.replicas; index++)
    routes[`nats-${index}.${one("Service").metadata.name}:6222`] = await address();
  const nodes = [];
  for (const [host, route] of Object.entries(routes)) {
    const root = tempDir({
      [`${mount("config")}/nats.conf`]: "",
      [`${mount("accounts")}/accounts.conf`]: readFileSync(join(keys, "accounts.conf")),
    });
    const [client, monitor] = [await address(), await address()];
    const places = {
      ...routes,
      ...Object.fromEntries(
        container.volumeMounts.map(({ mountPath }: any) => [mountPath, root + mountPath]),
      ),
      [`${host.split(":")[0]}.sluice.svc:4222`]: client,
      "0.0.0.0:4222": client,
      "0.0.0.0:6222": route,
      "0.0.0.0:8222": monitor,
    };
    writeFileSync(`${root}${mount("config")}/nats.conf`, mapped(one("ConfigMap").data["nats.conf"], places));
    const args = container.args.map((arg: string) => mapped(arg, places));
    const env = mappedValues(environment(container, host.split(".")[0]!), places);
    const server = program(programs["nats-server"], args, env, "Server is ready");
    const extra = {
      url: client,
      port: 0,
      route,
      monitorUrl: `http://${monitor}`,
      storeDir: root + mount("store"),
    };
    nodes.push(Object.assign(server, extra));
  }
  await Promise.all(nodes.map((node) => node.start()));
  await form(nodes);
  return nodes;
}

let nodes: Awaited<ReturnType<typeof startNodes>>;

beforeAll(async () => {
  keys = tempDir();
  programs = await findPrograms(["kubectl", "nats-server"]);
  const accounts = sluice(["accounts", join(BASE, "teams.yaml"), "--out", keys]);
  plane = await privateControlPlane();
  expect((await accounts.exited).code).toBe(0);
  built = kubectl(["kustomize", BASE]);
  kubectl(["apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", "-"], built);
  nodes = await startNodes();
});

it("has Pods that its namespace admits, and that namespace refuses a laxer one", async () => {
  const create = (spec: object) =>
    plane.admin.request("POST", "/api/v1/namespaces/sluice/pods?dryRun=All&fieldValidation=Strict", {
      metadata: { name: "pod" },
      spec,
    });
  const nats = podOf("StatefulSet");
  nats.volumes.push({ name: "store", persistentVolumeClaim: { claimName: "store-nats-0" } });
  for (const spec of [nats, podOf("Deployment")]) {
    expect((await create(spec)).kind).toBe("Pod");
    await expect(create({ ...spec, securityContext: {} })).rejects.toThrow(
      /violates PodSecurity "restricted/,
    );
  }
});

it("forms a NATS cluster that passes its probes, and lets in no client or route without a login", async () => {
  const { startupProbe, readinessProbe, livenessProbe } = podOf("StatefulSet").containers[0];
  for (const { monitorUrl, url, route } of nodes) {
    for (const { httpGet } of [startupProbe, readinessProbe, livenessProbe])
      await eventually(async () => (await fetch(monitorUrl + httpGet.path)).ok);
    await eventually(async () => {
      const { connect_urls } = (await (await fetch(`${monitorUrl}/varz`)).json()) as any;
      expect(connect_urls.sort()).toEqual(nodes.map((node) => node.url).sort());
    });
    await expect(connect({ servers: url })).rejects.toThrow(/Authorization Violation/);
    expect(await greetingOf(route)).toMatchObject({ auth_required: true });
  }
});

async function greetingOf(address: string) {
  const socket = createConnection(Number(address.split(":")[1]), "127.0.0.1");
  for await (const chunk of socket) return JSON.parse(String(chunk).split("\r\n")[0]!.slice("INFO ".length));
}

// The list comes first, so that the forwarder has no ClusterRole for these kinds yet.
it.each([
  { scope: "a list of namespaces", namespace: "shop", WATCH_NAMESPACE: "shop" },
  { scope: "all namespaces", namespace: "blog", WATCH_NAMESPACE: "" },
])(
  "serves a function with no rights but those of its manifests, in $scope",
  async ({ namespace, WATCH_NAMESPACE }) => {
    const manifests = sluice(["manifests", WEBSITE, "--namespace", namespace, "--image", "website"], {
      WATCH_NAMESPACE,
    });
    await plane.admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
    expect((await manifests.exited).code).toBe(0);
    kubectl(["apply", "--server-side", "-f", "-"], manifests.stdout);
    const as = (account: string, namespace: string) =>
      kubeconfigFor({ ...plane, token: kubectl(["create", "token", account, "-n", namespace]).trim() });

    const pod = podOf("Deployment");
    const [container] = pod.containers;
    const NATS_URL = nodes[0]!.url;
    const places = {
      "nats.sluice.svc:4222": NATS_URL,
      [container.volumeMounts[0].mountPath]: join(keys, "forwarder"),
    };
    const forwarder = sluice(container.args, {
      ...mappedValues(environment(container, "forwarder"), places),
      ...MONITORED,
      KUBECONFIG: await as(pod.serviceAccountName, "sluice"),
    });
    const NATS_NKEY = join(keys, "workers/default.nk");
    sluice(["run", WEBSITE], {
      KUBECONFIG: await as("website", namespace),
      NATS_URL,
      NATS_NKEY,
      WATCH_NAMESPACE,
    });

    const site = { apiVersion: "example.com/v1", kind: "Website", metadata: { name: "hello", namespace } };
    await eventually(() => plane.admin.apply({ ...site, spec: { html: "Hi" } }));
    await eventually(
      async () => expect((await plane.admin.get(site)).status?.url).toContain(namespace),
      90_000,
    );
    const monitor = await monitorOf(forwarder);
    for (const { httpGet } of [container.readinessProbe, container.livenessProbe])
      await monitor.answers(httpGet.path, 200);
    await forwarder.waitForLog("watching RBAC");
  },
);
