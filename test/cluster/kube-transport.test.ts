import { getEventListeners, once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, connect as dial } from "node:net";
import { pipeline } from "node:stream";
import { expect, it } from "vitest";
import { refOf } from "../../shared/api/objects.js";
import { admin, apiProxy, cleanup, cluster, eventually, freePort } from "../support/index.js";
import { kubeconfigFor, namespace, tcpProxy } from "../support/index.js";
import { collect, ConfigMap, connect, failureOf, kubeconfigWith, write } from "../support/kube.js";

const home = { apiVersion: "v1", kind: "Namespace", namespace: "", name: "default" };
const found = { metadata: { name: "default" } };
const trusting = { "certificate-authority": cluster.caFile };
const user = { token: cluster.token };
const times = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));

it("opens no new sockets, and leaves no listeners, however many requests and watches it makes", async () => {
  const link = await tcpProxy(cluster.url);
  const kube = await connect(await kubeconfigFor({ url: link.url }));
  const ns = await namespace();
  const { signal } = new AbortController();
  for (let round = 0; round < 50; round++) {
    const object = await kube.apply(
      { ...ConfigMap, metadata: { name: "a", namespace: ns } },
      { ...write, signal },
    );
    await kube.delete(refOf(object), { signal });
    await kube.get(refOf(object), signal);
  }
  const watch = () =>
    collect(kube.watch(ConfigMap, { namespace: ns, resourceVersion: "", timeoutSeconds: 1, signal }));
  for (let round = 0; round < 3; round++) await Promise.all(times(10, watch));
  // A socket is free only a moment after its answer, so a loop may alternate between two.
  expect(link.accepts).toBeLessThanOrEqual(2 + 20);
  await Promise.all(times(300, () => kube.get(home, signal)));
  expect(link.accepts).toBeLessThanOrEqual(2 * 64 + 20);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

it("waits as long as a 429 asks, and gives up in the end", async () => {
  const proxy = await apiProxy();
  const kube = await connect(proxy.kubeconfig);
  await kube.get(home);
  const arrivals: number[] = [];
  proxy.intercept(
    (call) =>
      arrivals.push(performance.now()) === 1 && call.respond(429, "Slow down", { "retry-after": "2" }),
  );
  expect(await kube.get(home)).toMatchObject(found);
  expect(arrivals[1]! - arrivals[0]!).toBeGreaterThan(1990);

  proxy.clear();
  proxy.intercept((call) => call.respond(429, "Too many requests.\n", { "retry-after": "0" }));
  const message = "cannot list Namespace: Too many requests. (429)";
  expect(await failureOf(kube.list(home, { namespace: "" }))).toMatchObject({ code: 429, message });
  expect(proxy.requests()).toHaveLength(6);
});

it("sends a request again after a dropped connection only if that is harmless", async () => {
  const proxy = await apiProxy();
  const kube = await connect(proxy.kubeconfig);
  const manifest = { ...ConfigMap, metadata: { name: "a", namespace: await namespace() } };
  await kube.resource(ConfigMap);
  const dropped = <T>(request: () => Promise<T>) => {
    const remove = proxy.intercept((call) => {
      remove();
      call.cut();
    });
    return request();
  };
  await expect(dropped(() => kube.create(manifest, write))).rejects.toThrow("no answer");
  const object = await dropped(() => kube.apply(manifest, write));
  const ref = refOf(object);
  expect(await dropped(() => kube.get(ref))).toEqual(object);
  await expect(dropped(() => kube.patch(ref, [], write))).rejects.toThrow("no answer");
  await expect(dropped(() => kube.delete(ref, {}))).rejects.toThrow("no answer");
  await dropped(() => kube.delete(ref, { uid: object.metadata.uid }));
  expect(await admin.find(ref)).toBeUndefined();
});

it("abandons every pooled connection once one turns out to be black-holed", async () => {
  const link = await tcpProxy(cluster.url);
  const kube = await connect(await kubeconfigFor({ url: link.url }), 3000);
  await Promise.all(times(8, () => kube.get(home)));
  link.blackHole();
  link.restore();
  await expect(kube.get(home)).rejects.toThrow(`no answer from the API server at ${link.url}`);
  expect(await Promise.all(times(8, () => kube.get(home)))).toMatchObject(times(8, () => found));
});

it("gives up on an answer that stalls after its headers", async () => {
  const stalling = createServer((_, response) => response.write("{"));
  await once(stalling.listen(0, "127.0.0.1"), "listening");
  cleanup(() => stalling.close());
  const server = `http://127.0.0.1:${(stalling.address() as AddressInfo).port}`;
  const kube = await connect(kubeconfigWith({ server }, {}), 1000);
  await expect(kube.get(home)).rejects.toThrow("Body Timeout");
});

it("stops a request that is aborted, even before it has a connection", async () => {
  const proxy = await apiProxy();
  const link = await tcpProxy(proxy.url);
  const kube = await connect(await kubeconfigFor({ url: link.url }));
  await kube.resource(home);
  proxy.intercept(() => new Promise(() => {}));
  const stop = new AbortController();
  const failures = Promise.all(times(70, () => failureOf(kube.get(home, stop.signal))));
  await eventually(() => proxy.requests("GET", "/default").length === 64);
  stop.abort();
  expect(new Set(await failures)).toEqual(new Set([stop.signal.reason]));
  await eventually(() => proxy.requests().every((call) => !call.open), 10_000);
  expect(proxy.requests("GET", "/default")).toHaveLength(64);
});

it("names the address and the cause when the server cannot be reached", async () => {
  const url = `https://127.0.0.1:${await freePort()}`;
  const error = await failureOf((await connect(await kubeconfigFor({ url }))).get(home));
  expect(error.name).toBe("Error");
  expect(error.message).toContain(`no answer from the API server at ${url}: connect ECONNREFUSED`);
});

it("verifies the server's certificate as the kubeconfig says", async () => {
  const get = async (settings: object) =>
    (await connect(kubeconfigWith({ server: cluster.url, ...settings }, user))).get(home);
  await expect(get({})).rejects.toThrow("self-signed certificate");
  await expect(get({ ...trusting, "tls-server-name": "other.test" })).rejects.toThrow("does not match");
  expect(await get({ ...trusting, "tls-server-name": "kubernetes.default.svc" })).toMatchObject(found);
  expect(await get({ "insecure-skip-tls-verify": true })).toMatchObject(found);
});

it("reaches a plain http:// server under a path prefix", async () => {
  const gateway = createServer(async ({ url }, response) => {
    const { status, body } = await admin.raw("GET", /^\/k8s\/c-1(\/api.*)/.exec(url!)?.[1] ?? "/nowhere");
    response.writeHead(status).end(JSON.stringify(body));
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  cleanup(() => gateway.close());
  const server = `http://127.0.0.1:${(gateway.address() as AddressInfo).port}/k8s/c-1/`;
  expect(await (await connect(kubeconfigWith({ server }, {}))).get(home)).toMatchObject(found);
});

it("tunnels through a proxy-url", async () => {
  const { host, port } = new URL(cluster.url);
  const tunnels: unknown[] = [];
  const proxy = createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, dial(Number(port), "127.0.0.1"), socket, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  cleanup(() => proxy.close());
  const through = { "proxy-url": `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` };
  const kube = await connect(kubeconfigWith({ server: cluster.url, ...trusting, ...through }, user));
  expect(await kube.get(home)).toMatchObject(found);
  expect(new Set(tunnels)).toEqual(new Set([host]));
});
