// A hosted NATS account requires a size for each stream, and limits streams, consumers and pull requests.
import dns from "node:dns";
import { expect, it, vi } from "vitest";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { workConsumer } from "../../shared/protocol/consumers.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { connectBus, scanAll } from "../support/bus.js";
import { cleanup, ECHO, eventually, natsClient, startNats, system } from "../support/index.js";

const MB = 1 << 20;
const CONSUMER = workConsumer("fn", "fresh");
const { signal } = new AbortController();

/** Resolves to the URL of an account with these limits. */
async function hosted(account: object, server: object = {}): Promise<string> {
  const jetstream = { max_file: 100 * MB, max_mem: 0, max_bytes_required: true, ...account };
  const accounts = { team: { jetstream, users: [{ user: "team", password: "secret" }] } };
  const { url } = await startNats({ config: JSON.stringify({ jetstream: { limits: server }, accounts }) });
  return url.replace("//", "//team:secret@");
}

async function sizesIn(url: string): Promise<Record<string, number>> {
  const streams = await (await natsClient(url)).manager.streams.list().next();
  return Object.fromEntries(streams.map(({ config }) => [config.name, config.max_bytes]));
}

it("reconciles, and keeps a history, under all of an account's limits at once", async () => {
  const url = await hosted(
    { max_ack_pending: 3, disk_max_stream_bytes: 10 * MB, max_streams: 7, max_consumers: 4 },
    { max_ack_pending: 10, max_request_batch: 2 },
  );
  const sys = await system({ NATS_URL: url });
  const names = Array.from({ length: 12 }, (_, n) => `w${n}`);
  await Promise.all(names.map((name) => sys.widget(name, { text: "one" })));
  const { forwarder, worker } = await sys.start(ECHO);
  await eventually(() => names.every((name) => sys.runs(name).length > 0));
  const before = sys.runs("w0").length;
  await sys.widget("w0", { text: "two" });
  await eventually(() => sys.runs("w0").length > before);

  await eventually(async () => expect(await sizesIn(url)).toMatchObject({ EVENTS: 10 * MB, HISTORY: MB }));
  expect([forwarder, worker].flatMap((each) => each.logsMatching(/refused/))).toEqual([]);
});

it("shares out what other streams have not reserved, and leaves a stream that exists as it is", async () => {
  const url = await hosted({});
  const { manager } = await natsClient(url);
  await manager.streams.add({ name: "OTHER", max_bytes: 60 * MB });
  const bus = await connectBus(url);
  await bus.history.bound({ ageMs: 3_600_000, bytes: 64 * MB });
  await manager.streams.update("LEASES", { max_bytes: MB });
  await bus.ensureStreams();
  expect(await sizesIn(url)).toMatchObject({ EVENTS: 20 * MB, HISTORY: 4 * MB, LEASES: MB });
});

it("gives streams no size in an account that requires none", async () => {
  const url = await hosted({ max_bytes_required: false, disk_max_stream_bytes: MB });
  await connectBus(url);
  expect(Object.values(await sizesIn(url))).toEqual(Array(6).fill(-1));
});

it("a full stream refuses a new subject, drops nothing, and lets a message be replaced by a smaller one", async () => {
  const bus = await connectBus(await hosted({ max_file: 64_000 }));
  const stored: string[] = [];
  const fill = async () => {
    for (let n = 10; n < 100; n++) {
      await bus.publish(`leases.${n}`, "x".repeat(500));
      stored.push(`leases.${n}`);
    }
  };
  await expect(fill()).rejects.toThrow("refused: maximum bytes exceeded");
  const { seq } = (await bus.last("LEASES", "leases.15"))!;
  expect(await bus.publish("leases.15", "x".repeat(400), { expect: seq })).toBeGreaterThan(seq);
  expect(await bus.subjects("LEASES", ">")).toEqual(stored);

  await bus.remove("LEASES", 1);
  expect(await bus.publish("leases.new", "x".repeat(400))).toBeGreaterThan(seq);
});

it("pulls within a consumer's limits on count, time and bytes, also a message that is over them", async () => {
  const url = await hosted({});
  const bus = await connectBus(url);
  await bus.ensureConsumers([CONSUMER]);
  const { manager } = await natsClient(url);
  await manager.consumers.update("WORK", CONSUMER.name, { max_batch: 2, max_expires: 50e6, max_bytes: 1000 });
  const texts = [10, 10, 10, 5000, 600, 600].map((length) => "x".repeat(length));
  for (const [n, text] of texts.entries())
    await bus.publish(subjects.work("fn", "fresh", { namespace: "a", name: `${n}` }, "test"), text);

  const received: string[] = [];
  const puller = bus.puller(CONSUMER, ({ text }) => received.push(text));
  for (let pulls = 0; pulls < 10; pulls++) expect(await puller.pull(100, signal)).toBe(true);
  expect(received).toEqual(texts);
});

it("lets scans take turns where a stream may have few consumers", async () => {
  const bus = await connectBus(await hosted({ max_consumers: 2 }, { max_request_batch: 2 }));
  for (let n = 0; n < 5; n++) await bus.publish(`leases.${n}`, "x");
  const scans = await Promise.all(Array.from({ length: 6 }, () => scanAll(bus, "LEASES", "leases.>")));
  expect(scans.map(({ length }) => length)).toEqual(Array(6).fill(5));
});

it("leaves a server's name to the system's resolver, which knows search domains and the hosts file", async () => {
  const queries = (["resolve4", "resolve6"] as const).map((name) =>
    vi.spyOn(dns, name).mockImplementation((_, done: any) => done(new Error("no such name"))),
  );
  cleanup(() => queries.forEach((query) => query.mockRestore()));
  const bus = await connectBus((await hosted({})).replace("127.0.0.1", "localhost"));
  expect(bus.connected).toBe(true);
  for (const query of queries) expect(query).not.toHaveBeenCalled();
});

it("passes on the server's words when it refuses a stream, a consumer or a pull", async () => {
  const cramped = await connectNats({ url: await hosted({ max_streams: 2 }) }, "test");
  cleanup(() => cramped.close());
  await expect(cramped.ensureStreams()).rejects.toThrow(
    /^cannot create the stream \w+: .* refused: maximum number of streams reached$/,
  );

  const url = await hosted({ max_consumers: 1 });
  const bus = await connectBus(url);
  const { manager } = await natsClient(url);
  const pushed = { durable_name: CONSUMER.name, filter_subject: CONSUMER.filter, deliver_subject: "pushed" };
  await manager.consumers.add("WORK", { ...pushed, ack_policy: "explicit" as any });
  await expect(bus.ensureConsumers([workConsumer("fn", "busy")])).rejects.toThrow(
    /^cannot create the consumer fn_busy of WORK: .* refused: maximum consumers limit reached$/,
  );
  await expect(bus.puller(CONSUMER, () => {}).pull(1, signal)).rejects.toThrow(
    "refused a pull from WORK: Consumer is push based",
  );
});
