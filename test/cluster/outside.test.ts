// Keys that are replaced, kinds that hang, and clusters that are set up in less usual ways.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import {
  admin,
  apiProxy,
  cleanup,
  cluster,
  ECHO,
  eventually,
  functionFile,
  namespace,
  sluice,
  startNats,
  tempDir,
  Widget,
} from "../support/index.js";
import { collect, ConfigMap, connect, kubeconfigWith } from "../support/kube.js";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { startTeams } from "../support/teams.js";

/** Makes NAME.crt and NAME.key, self-signed or signed by `issuer`. */
function certificate(dir: string, name: string, issuer?: string) {
  const signing = issuer
    ? `-CA ${issuer}.crt -CAkey ${issuer}.key -addext subjectAltName=IP:127.0.0.1,IP:10.0.0.1`
    : "";
  const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.crt ${signing}`;
  execFileSync("openssl", args.trim().split(" "), { cwd: dir, stdio: "pipe" });
  return { cert: join(dir, `${name}.crt`), key: join(dir, `${name}.key`) };
}

it("a worker says that its NATS key is refused, and takes up the new key with no restart", async () => {
  const [teams, ns] = await Promise.all([startTeams({ a: "a/sa" }), namespace()]);
  const [issued, mounted] = [teams.env("a").NATS_NKEY!, join(tempDir(), "key.nk")];
  copyFileSync(issued, mounted);
  const env = { ...teams.env("a"), KUBECONFIG: cluster.kubeconfig, WATCH_NAMESPACE: ns };
  const forwarderKey = join(teams.dir, "forwarder", "a.nk");
  sluice(["forward"], { ...env, NATS_NKEY: forwarderKey });
  const worker = sluice(["run", functionFile(ECHO)], { ...env, NATS_NKEY: mounted });
  async function echoes(text: string) {
    const widget = await admin.apply({ ...Widget, metadata: { name: "w", namespace: ns }, spec: { text } });
    await eventually(async () => (await admin.get(widget)).status?.text === text);
  }
  await echoes("before");

  for (const key of [issued, forwarderKey]) rmSync(key);
  await teams.update({ a: "a/sa" });
  await worker.waitForLog("it does not accept the credentials");
  copyFileSync(issued, mounted);
  await echoes("after");
});

it("a connection to NATS takes up a new client certificate and CA when it reconnects", async () => {
  const dir = tempDir();
  const issueAll = () =>
    [certificate(dir, "ca"), certificate(dir, "server", "ca"), certificate(dir, "client", "ca")] as const;
  const [ca, server, client] = issueAll();
  const nats = await startNats({
    config: `tls { cert_file: "${server.cert}", key_file: "${server.key}", ca_file: "${ca.cert}", verify: true }`,
  });
  const bus = await connectNats(
    { url: nats.url, caFile: ca.cert, certFile: client.cert, keyFile: client.key },
    "test",
  );
  cleanup(() => bus.close());
  const { identity } = await bus.ensureStreams();

  await nats.stop("SIGTERM");
  issueAll();
  await nats.start();
  expect((await eventually(() => bus.ensureStreams())).identity).toBe(identity);
});

it("kinds whose lists hang hold up neither another kind's list nor a function's", async () => {
  const proxy = await apiProxy();
  const kube = await connect(proxy.kubeconfig);
  const hanging = [
    "Service",
    "Pod",
    "Secret",
    "Endpoints",
    "Event",
    "LimitRange",
    "ResourceQuota",
    "PodTemplate",
  ];
  proxy.intercept(({ path }) => (/\/default\/(?!configmaps)/.test(path) ? new Promise(() => {}) : undefined));
  const stop = new AbortController();
  const list = (kind) =>
    collect(kube.pages({ apiVersion: "v1", kind }, { namespace: "default", signal: stop.signal }));
  const stuck = Promise.allSettled([...hanging, ...Array(20).fill("Pod")].map(list));
  await eventually(() => proxy.requests("GET", "/default/").length >= 4);

  expect(await list("ConfigMap")).toHaveLength(1);
  await kube.list(ConfigMap, { namespace: "default" });
  // Had any of them timed out, the healthy lists could have been waiting for that.
  expect(
    proxy.requests("GET", "/default/").filter(({ path, open }) => !open && !path.endsWith("configmaps")),
  ).toEqual([]);
  await eventually(() => proxy.requests("GET", "/pods").length === 4);
  stop.abort();
  await stuck;
});

it("requests that hang in one namespace hold up neither another namespace's requests nor its lists", async () => {
  const proxy = await apiProxy();
  const kube = await connect(proxy.kubeconfig);
  proxy.intercept(({ path }) => (path.includes("/hanging/") ? new Promise(() => {}) : undefined));
  const stop = new AbortController();
  const { signal } = stop;
  const list = (namespace) => collect(kube.pages(ConfigMap, { namespace, signal }));
  const get = (namespace) => kube.get({ ...ConfigMap, namespace, name: "none" }, signal);
  const stuck = Promise.allSettled([
    ...Array(100).fill("hanging").map(get),
    ...Array(8).fill("hanging").map(list),
  ]);
  await eventually(() => proxy.requests("GET", "/hanging/").length === 64 + 4);

  expect(await get("default")).toBeUndefined();
  expect(await list("default")).toHaveLength(1);
  expect(proxy.requests("GET", "/hanging/").filter(({ open }) => open)).toHaveLength(64 + 4);
  stop.abort();
  await stuck;
});

it("the cluster's CA may be an intermediate, and its server name an address", async () => {
  const dir = tempDir();
  certificate(dir, "root");
  const [intermediate, own] = [
    certificate(dir, "intermediate", "root"),
    certificate(dir, "server", "intermediate"),
  ];
  const server = createServer({ cert: readFileSync(own.cert), key: readFileSync(own.key) }, (_, response) =>
    response.end("{}"),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup(() => server.close().closeAllConnections());
  const target = {
    server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    "certificate-authority": intermediate.cert,
  };
  const ping = async (name?: string) =>
    (await connect(kubeconfigWith({ ...target, "tls-server-name": name }, {}))).ping(
      new AbortController().signal,
    );

  await ping();
  await ping("10.0.0.1");
  await expect(ping("10.0.0.2")).rejects.toThrow("does not match");
});

it("what a credentials plugin prints on stderr is shown, as it may be a device code", async () => {
  const script = `echo "enter the code ABCD" >&2; echo '{"status":{"token":"${cluster.token}"}}'`;
  const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "sh", args: ["-c", script] };
  const kube = await connect(
    kubeconfigWith({ server: cluster.url, "certificate-authority": cluster.caFile }, { exec }),
  );
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  cleanup(() => stderr.mockRestore());
  await kube.ping(new AbortController().signal);
  expect(stderr.mock.calls.join()).toContain("enter the code ABCD");
});
