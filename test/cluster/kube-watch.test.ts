import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, expect, it } from "vitest";
import type { KubeClient } from "../../shared/adapters/kube/client.js";
import type { WatchEvent } from "../../shared/ports/kube.js";
import {
  admin,
  apiProxy,
  cleanup,
  cluster,
  consistently,
  eventually,
  kubeconfigFor,
  namespace,
  tcpProxy,
  Widget,
} from "../support/index.js";
import { collect, ConfigMap, connect, failureOf, kubeconfigWith } from "../support/kube.js";

const put = (namespace: string, name: string, data = {}, labels = {}) =>
  admin.apply({ ...ConfigMap, metadata: { name, namespace, labels }, data });

/** Watch options for a new namespace, from now on. */
async function fromNow(kube: KubeClient, timeoutSeconds = 60) {
  const ns = await namespace();
  const [page] = await collect(kube.pages(ConfigMap, { namespace: ns }));
  return { namespace: ns, resourceVersion: page!.resourceVersion, timeoutSeconds };
}

async function take(watch: AsyncIterable<WatchEvent[]>, count: number) {
  const events: any[] = [];
  for await (const batch of watch) {
    events.push(...batch.filter((event) => event.type !== "BOOKMARK"));
    if (events.length >= count) break;
  }
  return events;
}

describe("a paged list", () => {
  it("is one snapshot, whatever changes between its pages", async () => {
    const kube = await connect(cluster.kubeconfig);
    const ns = await namespace();
    for (const name of "abcde") await put(ns, name, {}, { letter: name });
    const pages = kube.pages(ConfigMap, { namespace: ns, limit: 2 });
    const first = (await pages.next()).value;
    await admin.delete({ ...ConfigMap, namespace: ns, name: "e" });
    await put(ns, "f");
    const all = await collect(pages, [first]);
    expect(all.map((page) => page.items.map((item: any) => item.metadata.name).join(""))).toEqual([
      "ab",
      "cd",
      "e",
    ]);
    expect(new Set(all.map((page) => page.resourceVersion)).size).toBe(1);
    expect(await kube.list(ConfigMap, { namespace: ns, selector: "letter in (a, c)" })).toHaveLength(2);
  });

  it("has pages of a few MiB, whether large objects come first or after small ones", async () => {
    const kube = await connect(cluster.kubeconfig);
    const ns = await namespace();
    for (const name of "ab") await put(ns, name);
    for (let index = 0; index < 11; index++) await put(ns, `large-${index}`, { filler: "x".repeat(900_000) });
    for (const limit of [undefined, 12]) {
      const pages = await collect(kube.pages(ConfigMap, { namespace: ns, limit }));
      expect(Math.max(...pages.map((page) => JSON.stringify(page).length))).toBeLessThan(8 << 20);
      expect(pages.flatMap(({ items }) => items)).toHaveLength(13);
      expect(pages.length).toBeLessThan(7);
    }
    await admin.delete({ ...ConfigMap, namespace: ns });
  });

  it("fails with 410 when its snapshot expires", async () => {
    const proxy = await apiProxy();
    const ns = await namespace();
    for (const name of "ab") await put(ns, name);
    proxy.intercept((call) => call.query.has("continue") && call.respond(410));
    const list = collect((await connect(proxy.kubeconfig)).pages(ConfigMap, { namespace: ns, limit: 1 }));
    expect(await failureOf(list)).toMatchObject({ name: "ApiError", code: 410 });
  });

  it("waits while four other pages are in flight, and can be aborted meanwhile", async () => {
    const proxy = await apiProxy();
    const kube = await connect(proxy.kubeconfig);
    await kube.resource(ConfigMap);
    const held: (() => void)[] = [];
    const stopHolding = proxy.intercept(() => new Promise<void>((resolve) => held.push(resolve)));
    const list = (signal?: AbortSignal) => collect(kube.pages(ConfigMap, { namespace: "default", signal }));
    const lists = Promise.all(Array.from({ length: 10 }, () => list()));
    await eventually(() => held.length === 4);
    await expect(list(AbortSignal.timeout(300))).rejects.toMatchObject({ name: "TimeoutError" });
    expect(held).toHaveLength(4);
    stopHolding();
    for (const release of held) release();
    expect(await lists).toHaveLength(10);
  });
});

describe("a watch", () => {
  it("delivers each change, of any size, in order", async () => {
    const kube = await connect(cluster.kubeconfig);
    const options = await fromNow(kube);
    const big = { text: "é€😀".repeat(100_000) };
    const events = take(kube.watch(ConfigMap, options), 3);
    await put(options.namespace, "a", big);
    await admin.delete(await put(options.namespace, "a", { text: "small" }));
    expect((await events).map(({ type }) => type)).toEqual(["ADDED", "MODIFIED", "DELETED"]);
    expect((await events)[0].object.data.text === big.text).toBe(true);
  });

  it("carries only metadata if asked, as does a list", async () => {
    const kube = await connect(cluster.kubeconfig);
    const options = { ...(await fromNow(kube)), metadataOnly: true };
    const { managedFields, ...metadata } = (await put(options.namespace, "a", { a: "b" })).metadata;
    const object = { ...ConfigMap, metadata };
    expect(await take(kube.watch(ConfigMap, options), 1)).toEqual([{ type: "ADDED", object }]);
    expect((await collect(kube.pages(ConfigMap, options)))[0]!.items).toEqual([object]);
  });

  it("opens before any event, gives a bookmark, and ends when the server ends it", async () => {
    const kube = await connect(cluster.kubeconfig);
    const options = await fromNow(kube, 5);
    // The server sends a bookmark only once the kind's history has moved on.
    const onOpen = () => void put("default", options.namespace);
    const events = (await collect(kube.watch(ConfigMap, { ...options, onOpen }))).flat();
    expect(events).toContainEqual({ type: "BOOKMARK", resourceVersion: expect.stringMatching(/^\d+$/) });
  });

  it("fails with 410 from a version that is too old", async () => {
    const kube = await connect(cluster.kubeconfig);
    // The history of a custom kind begins when its CRD is installed.
    const watch = kube.watch(Widget, { namespace: "", resourceVersion: "1", timeoutSeconds: 5 });
    expect(await failureOf(collect(watch))).toMatchObject({ name: "ApiError", code: 410, reason: "Expired" });
  });

  it("gives up on a silent link, and the next one works", async () => {
    const link = await tcpProxy(cluster.url);
    const kube = await connect(await kubeconfigFor({ url: link.url }));
    const options = await fromNow(kube, 1);
    const silent = collect(kube.watch(ConfigMap, { ...options, onOpen: link.blackHole }));
    await expect(silent).rejects.toThrow(`no answer from the API server at ${link.url}`);
    link.restore();
    await put(options.namespace, "a");
    expect(await take(kube.watch(ConfigMap, { ...options, timeoutSeconds: 60 }), 1)).toHaveLength(1);
  });

  it("frees its request when it is left, aborted or closed", async () => {
    const proxy = await apiProxy();
    const kube = await connect(proxy.kubeconfig);
    const options = await fromNow(kube);
    await put(options.namespace, "a");
    await take(kube.watch(ConfigMap, options), 1);
    await eventually(() => proxy.watches().length === 0, 10_000);

    const stop = new AbortController();
    const aborted = failureOf(collect(kube.watch(ConfigMap, { ...options, signal: stop.signal })));
    const closed = failureOf(collect(kube.watch(ConfigMap, options)));
    await eventually(() => proxy.watches().length === 2);
    stop.abort();
    expect(await aborted).toBe(stop.signal.reason);
    await kube.close();
    expect((await closed).message).toContain("the client is closed");
    await eventually(() => proxy.watches().length === 0, 10_000);
  });
});

// An API server cannot be told where to split its chunks, nor asked how much it has written.
describe("a watch on a scripted stream", () => {
  const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;
  const added = line("ADDED", { metadata: { name: "a" }, data: { a: "x".repeat(10_000) } });

  async function watchOf(script: (response: ServerResponse) => unknown) {
    const resources = [{ name: "configmaps", kind: "ConfigMap", namespaced: true }];
    const server = createServer(({ url }, response) =>
      url === "/api/v1" ? response.end(JSON.stringify({ resources })) : script(response),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    cleanup(() => server.close().closeAllConnections());
    const kube = await connect(
      kubeconfigWith({ server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` }, {}),
    );
    return kube.watch(ConfigMap, { namespace: "", resourceVersion: "1", timeoutSeconds: 60 });
  }

  it("joins characters that are split between chunks", async () => {
    const watch = await watchOf(async (response) => {
      for (const byte of Buffer.from(line("ADDED", { metadata: { name: "é€😀" } })))
        await new Promise((sent) => response.write(Buffer.of(byte), () => setImmediate(sent)));
      response.end();
    });
    expect(await collect(watch)).toMatchObject([[{ object: { metadata: { name: "é€😀" } } }]]);
  });

  it.each([
    ["an ERROR event", line("ERROR", { code: 500, message: "etcd\nis down" }), "etcd is down (500)"],
    ["a line that is not JSON", "<html>\n", "is not JSON"],
    ["half an event", '{"type":', "in the middle of an event"],
  ])("yields what came before %s, then fails", async (_, tail, message) => {
    const batches: WatchEvent[][] = [];
    const watch = await watchOf((response) => response.end(added + tail));
    await expect(collect(watch, batches)).rejects.toThrow(message);
    expect(batches.flat()).toHaveLength(1);
  });

  it.each(["end", "destroy"] as const)(
    "holds back a server that outruns it, up to its %s",
    async (finish) => {
      const total = 5000;
      let written = 0;
      let answer!: ServerResponse;
      const watch = await watchOf(async (response) => {
        answer = response;
        while (written < total && !response.destroyed) {
          written++;
          if (!response.write(added)) await once(response, "drain");
        }
        response.end();
      });
      const first = (await watch.next()).value;
      await consistently(() => written < total, 700);
      if (finish === "end") return expect((await collect(watch, [first])).flat().length).toBe(total);
      answer.socket!.resetAndDestroy();
      await expect(collect(watch)).rejects.toThrow("no answer from the API server");
    },
  );
});
