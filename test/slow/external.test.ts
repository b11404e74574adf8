import { spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import {
  admin,
  apiProxy,
  ConfigMap,
  eventually,
  kubeconfigFor,
  namespace,
  ROOT,
  sluice,
  startNats,
  system,
  tempDir,
  Widget,
} from "../support/index.js";

const isAlive = (pid) => /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid]).stdout.toString());

/** A function for Widgets that runs `script` in the folder that is returned. */
function project(script, timeout = "5m") {
  const dir = tempDir({
    sync: script,
    "index.ts": `import { defineExternalFunction } from "kube-sluice";
      export default defineExternalFunction({
        name: "external",
        for: ${JSON.stringify(Widget)},
        owns: [${JSON.stringify(ConfigMap)}, { apiVersion: "v1", kind: "Service" }],
        timeout: "${timeout}",
        run: { command: ["sh", "sync"], directory: new URL(".", import.meta.url) },
      });`,
  });
  const path = (name) => join(dir, name);
  return { file: path("index.ts"), path, read: (name) => readFileSync(path(name), "utf8") };
}

it("shows a program its children without a list a run, and all of them after NATS is lost", async () => {
  const { file, path, read } = project("cat >>requests; echo >>requests; cat reply");
  const requests = () =>
    read("requests")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  const reply = (value) => writeFileSync(path("reply"), JSON.stringify(value));
  const map = { ...ConfigMap, metadata: { name: "a" }, data: { a: "b" } };
  const service = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: "b" },
    spec: { type: "ExternalName", externalName: "example.com" },
  };
  reply({ children: [map, service] });
  const [sys, api] = await Promise.all([system(), apiProxy()]);
  const worker = sys.worker(file, { KUBECONFIG: api.kubeconfig });
  const forwarder = sys.forwarder();
  await forwarder.waitForLog(/^forwarding$/);
  const capture = path("capture.jsonl");
  const recorder = sluice(["record", "--out", capture], { NATS_URL: sys.nats.url });
  await recorder.waitForOutput(/recording to/);
  await sys.widget("w");
  await worker.waitForLog(/^reconciled/);
  await sys.idle();
  expect(requests()).toMatchObject([{ children: [] }]);

  api.clear();
  await sys.widget("w", { n: 1 });
  await eventually(() => sys.runs().length === 2);
  expect(requests()[1].children).toMatchObject([map, { ...service, status: { loadBalancer: {} } }]);
  expect(api.requests(undefined, sys.ns)).toEqual([]);

  await recorder.stop("SIGINT");
  // The run records hold the program's replies. Without them, a replay runs it.
  expect((await sluice(["replay", capture, file]).exited).code).toBe(0);
  expect(requests()).toHaveLength(2);
  writeFileSync(capture, read("capture.jsonl").replace(/^\{"type":"run".*\n/gm, ""));
  expect((await sluice(["replay", capture, file]).exited).code).toBe(0);
  expect(
    requests()
      .slice(2)
      .map(({ children }) => children.length),
  ).toEqual([0, 2]);

  await Promise.all([worker.stop(), forwarder.stop()]);
  rmSync(path("requests"));
  reply({ children: [map] });
  await sys.start(file, { NATS_URL: (await startNats()).url });
  const exists = async ({ apiVersion, kind, metadata }) =>
    Boolean(await admin.find({ apiVersion, kind, ...metadata, namespace: sys.ns }));
  await eventually(async () => !(await exists(service)));
  expect(await exists(map)).toBe(true);
  expect(requests()[0].children).toMatchObject([map, service]);
});

it("kills a program, and what it started, at a time-out, a halt and the worker's death", async () => {
  const script = "sleep 600 & echo $$ $! >>pids; wait";
  const sys = await system({ SLUICE_DRAIN_TIMEOUT: "0s" });
  sys.forwarder();
  await sys.widget("w");
  for (const [timeout, end] of [
    ["500ms", (worker) => worker.waitForLog("timed out after 0.5 s")],
    ["5m", (worker) => worker.stop("SIGTERM")],
    ["5m", (worker) => worker.stop("SIGKILL")],
  ] as const) {
    const { file, read } = project(script, timeout);
    const worker = sys.worker(file);
    const pids = await eventually(() => /^(\d+) (\d+)\n/.exec(read("pids")), 90_000);
    await end(worker);
    await eventually(() => !pids!.slice(1).some(isAlive));
    await worker.stop();
  }
});

it("runs a playbook in two namespaces under its generated Roles, and evaluates no value", async ({
  skip,
}) => {
  skip(spawnSync("sh", ["-c", "command -v ansible-playbook"]).status !== 0, "ansible-core is not installed");
  const file = join(ROOT, "functions/ansible/index.ts");
  const [ns1, ns2, third] = await Promise.all([namespace(), namespace(), namespace()]);
  const WATCH_NAMESPACE = `${ns1},${ns2}`;
  const generated = sluice(["manifests", file, "-n", ns1, "--image", "example.com/banner:1"], {
    WATCH_NAMESPACE,
  });
  expect((await generated.exited).code).toBe(0);
  const objects = parseAllDocuments(generated.stdout).map((document) => document.toJS());
  const roles = objects.filter(({ kind }) => /Role$/.test(kind));
  expect(new Set(roles.map(({ metadata }) => metadata.namespace))).toEqual(new Set([ns1, ns2]));
  for (const object of objects)
    await (object.kind === "CustomResourceDefinition" ? admin.installCrd(object) : admin.apply(object));
  const account = await admin.path(objects.find(({ kind }) => kind === "ServiceAccount"));
  const { token } = (await admin.request("POST", `${account}/token`, { spec: {} })).status;

  const texts = {
    [ns1]: "Hello",
    [ns2]: "{{ 6 * 7 }} {% if %} \"é😀\"\\\n{{ lookup('env', 'PATH') }}",
    [third]: "No",
  };
  const banners = await Promise.all(
    Object.entries(texts).map(([namespace, text]) =>
      admin.apply({
        apiVersion: "example.com/v1",
        kind: "Banner",
        metadata: { name: "123", namespace },
        spec: { text },
      }),
    ),
  );
  const sys = await system({ WATCH_NAMESPACE });
  sys.forwarder();
  sys.worker(file, { KUBECONFIG: await kubeconfigFor({ token }), HOME: "/nonexistent" });
  const motd = async (namespace) => (await admin.find({ ...ConfigMap, namespace, name: "123" }))?.data.motd;
  for (const [index, ns] of [ns1, ns2].entries()) {
    await eventually(
      async () => (await admin.get(banners[index])).status?.conditions[0].status === "True",
      90_000,
    );
    expect(await motd(ns)).toBe(`Notice for ${ns}: ${texts[ns]}`);
  }
  await sys.idle();
  expect(sys.runs().filter(({ msg }) => msg === "reconciled")).toHaveLength(2);
  expect([await motd(third), await admin.get(banners[2])]).toEqual([undefined, banners[2]]);
});
