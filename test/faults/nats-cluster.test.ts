// Sluice on three NATS nodes. The tests share one cluster, and run in order.
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { EventWriter } from "../../functions/watch-forwarder/publish/event-writer.js";
import { changeOf } from "../../functions/watch-forwarder/watch/change.js";
import { ensureStreams } from "../../shared/adapters/nats/streams.js";
import { lastEnvelope } from "../../shared/records/cache.js";
import { Lease, readLease } from "../../shared/records/lease.js";
import { connectBus, scanAll } from "../support/bus.js";
import { readAll } from "../support/capture.js";
import { admin, ConfigMap, eventually, natsClient, sluice, system, tempDir } from "../support/index.js";
import { natsCluster } from "../support/nats-cluster.js";

const SOURCE = `
export default defineFunction({
  name: "echo",
  for: Widget,
  owns: [ConfigMap],
  async reconcile({ metadata: { name }, spec: { text, again } }, ctx) {
    await ctx.apply({ ...ConfigMap, metadata: { name }, data: { text } });
    return { requeueAfter: again };
  },
});`;

let nats, sys, buses;

async function reconciles(text) {
  await sys.widget("a", { text });
  const child = { ...ConfigMap, name: "a", namespace: sys.ns };
  await eventually(async () => expect((await admin.get(child)).data).toEqual({ text }), 60_000);
}

beforeAll(async () => {
  nats = await natsCluster();
  sys = await system({ NATS_URL: nats.url });
  // They start while no node can be elected.
  await Promise.all(nats.nodes.slice(1).map((node) => node.stop()));
  const early = [sys.forwarder(), sys.worker(SOURCE)];
  await Promise.all(early.map((each) => each.waitForLog("retrying")));
  await nats.start(nats.nodes.slice(1));
  await reconciles("first");
  buses = await Promise.all(nats.nodes.map(({ url }) => connectBus(url)));
});

it("keeps three replicas of each stream and durable consumer", async () => {
  const { manager } = await natsClient(nats.nodes[0].url);
  const streams = await manager.streams.list().next();
  const consumers = await Promise.all(["EVENTS", "WORK"].map((name) => manager.consumers.list(name).next()));
  const durable = consumers.flat().filter(({ config }) => config.durable_name);
  expect(streams).toHaveLength(7);
  expect(durable.length).toBeGreaterThanOrEqual(5);
  for (const { cluster } of [...streams, ...durable]) expect(cluster.replicas).toHaveLength(2);
});

it("keeps a history that has every event", async () => {
  const out = join(tempDir(), "capture.jsonl");
  await reconciles("recorded");
  await sluice(["record", "--since", "1h", "--out", out], { NATS_URL: nats.url }).exited;
  const { records } = await readAll(out);
  expect(records.flatMap(({ object }) => object?.spec?.text ?? [])).toEqual(
    expect.arrayContaining(["first", "recorded"]),
  );
  expect(records.filter(({ reason }) => /dropped|never reached/.test(reason))).toEqual([]);
});

it("reads an acknowledged write through every node, and loses no compare-and-set to a stale read", async () => {
  for (let n = 0, seq = 0; n < 300; n++) {
    seq = await buses[n % 3].publish("leases.loop", `${n}`, { expect: seq });
    for (const read of await Promise.all(buses.map((bus) => bus.last("LEASES", "leases.loop"))))
      expect(read).toMatchObject({ seq, text: `${n}` });
  }
});

it("gives a lease to one of many takers, also when its record is being removed", async () => {
  for (let n = 0; n < 100; n++) {
    const subject = `leases.race.${n}`;
    await (await Lease.take(buses[0], await readLease(buses[0], subject))).release("memo");
    const stale = await readLease(buses[0], subject);
    const removal = buses[n % 3].remove("LEASES", stale.seq);
    const takers = buses.flatMap((bus) => [stale, { ...stale, seq: 0 }].map((seen) => Lease.take(bus, seen)));
    const taken = (await Promise.all(takers)).filter(Boolean);
    await removal;
    expect(taken.length).toBeLessThanOrEqual(1);
    await taken[0]?.release(undefined);
    expect(await Lease.take(buses[1], stale)).toBeUndefined();
  }
});

// From 2.11, a cluster has another refusal for a write that comes while the winner's is still being replicated.
it("of racing compare-and-sets, stores one and tells the others that they lost", async () => {
  for (let round = 0, seq = 0; round < 50; round++) {
    const racers = [...buses, ...buses];
    const answers = await Promise.all(
      racers.map((bus, racer) => bus.publish("leases.contest", `${racer}`, { expect: seq })),
    );
    const winner = answers.findIndex(Boolean);
    seq = answers[winner];
    expect(answers.filter((answer) => answer !== undefined)).toEqual([seq]);
    expect(await buses[0].last("LEASES", "leases.contest")).toMatchObject({ seq, text: `${winner}` });
  }
});

it("keeps the newest state when forwarders race to write one object", async () => {
  const writers = buses.map((bus) => new EventWriter(bus, { admits: () => true, take() {} }, () => {}));
  for (let round = 0; round < 20; round++) {
    const changes = writers.map((_, writer) => {
      const resourceVersion = `${100 + round * 3 + ((round + writer) % 3)}`;
      const metadata = { name: "raced", namespace: "elsewhere", uid: "raced", resourceVersion };
      return changeOf({ ...ConfigMap, metadata, data: { resourceVersion } }, "watch");
    });
    await Promise.all(
      changes.map((change, n) => writers[n].write({ change, state: "live", skipped: [], again: false })),
    );
    const { envelope } = await lastEnvelope(buses[0], changes[0].subject);
    expect(envelope.object.metadata.resourceVersion).toBe(`${102 + round * 3}`);
  }
});

it("survives the loss of each node in turn, with its timers, and takes none for a loss of data", async () => {
  const { identity } = await ensureStreams(buses[0]);
  await sys.widget("periodic", { text: "tick", again: "300ms" });
  for (const [index, node] of nats.nodes.entries()) {
    const bus = buses[(index + 1) % 3];
    await node.stop();
    await reconciles(`without ${node.serverName}`);
    const ticks = sys.runs("periodic").length;
    await eventually(() => sys.runs("periodic").length > ticks + 1, 60_000);
    expect((await eventually(() => bus.ensureStreams())).identity).toBe(identity);

    // NATS goes on placing new consumers on the dead node, one time in three.
    const scans = Array.from({ length: 12 }, () => scanAll(bus, "EVENTS", "events.*.*.Widget.*"));
    expect((await Promise.all(scans)).map(({ length }) => length)).toEqual(Array(12).fill(2));
    await nats.start([node]);
    await eventually(async () => {
      const { streams } = await bus.api("STREAM.LIST");
      expect(
        streams.flatMap(({ cluster }) => cluster.replicas).filter(({ current }) => current),
      ).toHaveLength(14);
    }, 60_000);
  }
}, 240_000);
