// A small account and a broken conversion webhook, on real servers. test/timing has the bounds in time.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { expect, it } from "vitest";
import {
  admin,
  cleanup,
  cluster,
  ConfigMap,
  eventually,
  sluice,
  startNats,
  system,
} from "../support/index.js";
import { looseCrd } from "../support/kinds.js";
import { monitorOf } from "../support/monitor.js";
import { natsCluster } from "../support/nats-cluster.js";

const MONITORED = { SLUICE_METRICS_ADDRESS: "127.0.0.1:0" };
const HEALTHY = `
export default defineFunction({ name: "healthy", for: Widget, reconcile: ({ spec }) => ({ status: { text: spec.text } }) });`;
const COUNTER = `
export default defineFunction({
  name: "counter",
  for: Widget,
  watches: [{ kind: ConfigMap, map: ({ data }) => (data?.for ? [{ name: data.for }] : []) }],
  reconcile: async (_, ctx) => ({ status: { count: (await ctx.list(ConfigMap)).filter(({ data }) => data.for).length } }),
});`;

async function output(NATS_URL, ...args) {
  const command = sluice(args, { NATS_URL });
  await command.exited;
  return command.stdout;
}

async function inAccountOf(limits, { clustered = false } = {}) {
  const config = `accounts { a { jetstream { ${limits} }, users: [{ user: a, password: a }] } }`;
  const nats = clustered ? await natsCluster(config) : await startNats({ config });
  const url = nats.url.replaceAll("//", "//a:a@");
  const sys = await system({ NATS_URL: url });
  const forwarder = sys.forwarder(MONITORED);
  sys.worker(HEALTHY);
  const counter = sys.worker(COUNTER);
  const shows = (status) =>
    eventually(async () => expect((await admin.get(widget)).status).toMatchObject(status), 60_000);
  const put = (name, bytes, data = {}) =>
    admin.create({
      ...ConfigMap,
      metadata: { name, namespace: sys.ns },
      data: { ...data, filler: "x".repeat(bytes) },
    });
  const widget = await sys.widget("w", { text: "first" });
  const counted = await put("counted", 10, { for: "w" });
  await shows({ text: "first", count: 1 });
  const isServed = (text) => sys.widget("w", { text }).then(() => shows({ text }));
  return { sys, url, forwarder, counter, counted, put, shows, isServed };
}

it("serves a function while 240 large objects come and go for another, which has no worker", async () => {
  const { sys, url, forwarder, counter, counted, put, shows, isServed } = await inAccountOf("max_file: 24Mi");
  await counter.stop();
  for (let index = 0; index < 240; index++) await put(`passing-${index}`, 100_000);
  await isServed("all are there");
  await forwarder.waitForLog(/^the NATS account is 8\d% full/);
  expect(await output(url, "status")).toMatch(/Warning: the NATS account is 8\d% full/);
  expect((await (await monitorOf(forwarder)).metrics()).sluice_nats_storage_ratio).toBeGreaterThan(0.8);

  await admin.delete(counted);
  await admin.delete({ ...ConfigMap, namespace: sys.ns });
  await forwarder.waitForLog("has room again");
  await isServed("all are gone");
  sys.worker(COUNTER);
  await shows({ count: 0 });
  expect(forwarder.logsMatching(/^active$/)).toHaveLength(1);
}, 180_000);

it.each([
  ["one server", "max_file: 600000", false, /resource limits exceeded for account/],
  ["a cluster", "max_file: 1800000", true, /resource limits exceeded for account/],
  ["a hosted account", "max_file: 1500000, max_bytes_required: true", false, /maximum bytes exceeded/],
])(
  "says that %s is full, and heals once objects go",
  async (_, limits, clustered, words) => {
    const { sys, url, counted, put, shows, isServed } = await inAccountOf(limits, { clustered });
    for (let index = 0; index < 600; index++) await put(`live-${index}`, 1400);
    await eventually(async () => {
      const status = await output(url, "status");
      expect(status).toMatch(new RegExp(`is full: .*${words.source}`));
      expect(status).not.toContain("synced");
    }, 60_000);
    expect(await output(url, "explain", "widget/w", "-n", sys.ns)).toMatch(words);

    await admin.delete(counted);
    await admin.delete({ ...ConfigMap, namespace: sys.ns });
    await isServed("healed");
    await shows({ count: 0 });
    await eventually(async () => expect(await output(url, "status")).not.toMatch(/full|stale/));
  },
  180_000,
);

it.each([
  ["answers 503", (response) => response.writeHead(503).end("it is down"), /conversion webhook/],
  ["hangs", () => {}, /slow to answer|has stalled|conversion webhook/],
])(
  "shows a conversion webhook that %s, and recovers with it",
  async (how, misbehave, words) => {
    const cert = readFileSync(cluster.caFile);
    const key = readFileSync(cluster.caFile.replace(/\.crt$/, ".key"));
    let isBroken = false;
    const webhook = createServer({ cert, key }, async (incoming, response) => {
      const { request, ...review }: any = await json(incoming);
      if (isBroken) return misbehave(response);
      const convertedObjects = request.objects.map((object) => ({
        ...object,
        apiVersion: request.desiredAPIVersion,
      }));
      response.setHeader("content-type", "application/json");
      response.end(
        JSON.stringify({
          ...review,
          response: { uid: request.uid, result: { status: "Success" }, convertedObjects },
        }),
      );
    });
    await once(webhook.listen(0, "127.0.0.1"), "listening");
    cleanup(() => webhook.close().closeAllConnections());

    const group = `${how.split(" ")[0]}.example.com`;
    const [stored, served] = ["v1", "v2"].map((version) => ({
      apiVersion: `${group}/${version}`,
      kind: "Converted",
    }));
    const crd: any = looseCrd(stored!);
    crd.spec.versions.push({ ...crd.spec.versions[0], name: "v2", storage: false });
    const clientConfig = {
      url: `https://127.0.0.1:${(webhook.address() as AddressInfo).port}`,
      caBundle: cert.toString("base64"),
    };
    crd.spec.conversion = {
      strategy: "Webhook",
      webhook: { conversionReviewVersions: ["v1"], clientConfig },
    };
    await admin.installCrd(crd);
    cleanup(() => admin.delete(crd));

    const sys = await system();
    const put = (text) =>
      admin.create({ ...stored, metadata: { name: text, namespace: sys.ns }, spec: { text } });
    await put("before");
    const { forwarder } = await sys.start(
      `\nexport default defineFunction({ name: "converted", for: ${JSON.stringify(served)}, reconcile() {} });`,
      MONITORED,
    );
    await eventually(() => sys.runs("before").length === 1);

    isBroken = true;
    await put("during");
    const monitor = await monitorOf(forwarder);
    await eventually(async () =>
      expect(await monitor.metrics()).toMatchObject({ "sluice_grants{controller=converted,state=stale}": 1 }),
    );
    expect(await output(sys.nats.url, "status")).toMatch(words);
    expect(await output(sys.nats.url, "explain", "converted/before", "-n", sys.ns)).toMatch(words);

    isBroken = false;
    webhook.closeAllConnections();
    await eventually(() => sys.runs("during").length === 1, 60_000);
    await eventually(async () => expect(await output(sys.nats.url, "status")).toMatch(/alive +synced/));
  },
  180_000,
);
