// What Sluice relies on in NATS. The real server and the model in memory must both pass, so the model cannot drift.
import fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import { systemClock } from "../../shared/adapters/clock.js";
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import { MemoryNats } from "../../shared/adapters/memory/nats/server.js";
import { type Bus, FullError, SIZE_HEADER } from "../../shared/ports/bus.js";
import { connectBus } from "../support/bus.js";
import { eventually, startNats } from "../support/index.js";

const { signal } = new AbortController();
const buses = {} as Record<"real" | "memory", Bus>;
const connect = {} as Record<"real" | "memory", () => Promise<Bus>>;
beforeAll(async () => {
  const [{ url }, model] = [await startNats(), new MemoryNats(systemClock)];
  connect.real = () => connectBus(url);
  connect.memory = async () => new MemoryBus(model, systemClock);
  buses.real = await connect.real();
  buses.memory = await connect.memory();
  await buses.memory.ensureStreams();
});

async function scanned(bus: Bus, stream, filter, options = {}) {
  const found = [];
  for await (const batch of bus.scan(stream, filter, { signal, ...options })) found.push(...batch);
  return found;
}

describe.concurrent.each(["real", "memory"] as const)("%s NATS", (which) => {
  /** A consumer of the subjects under `name`. */
  async function queue(stream: "WORK" | "EVENTS", name: string) {
    const bus = buses[which];
    const prefix = `${stream.toLowerCase()}.${name}`;
    const spec = { stream, name, filter: `${prefix}.>` };
    const received = [];
    const puller = bus.puller(spec, (delivery) => received.push(delivery));
    return {
      bus,
      spec,
      puller,
      create: () => bus.ensureConsumers([spec]),
      put: (key: string, text = key) => bus.publish(`${prefix}.${key}`, text),
      /** Waits for exactly `count` deliveries. */
      async take(count: number) {
        while (received.length < count) await puller.pull(count - received.length, signal);
        return received.splice(0);
      },
      backlogIs: (backlog: number) =>
        eventually(async () => expect(await bus.progressOf(spec)).toMatchObject({ backlog })),
    };
  }
  const texts = (messages) => messages.map(({ text }) => text);

  it("gives each request to one of those who serve it, and says when nobody does", async () => {
    const bus = buses[which];
    const serving = new AbortController();
    let answers = 0;
    for (let copy = 0; copy < 2; copy++)
      bus.serve(
        "sluice.*.contract",
        serving.signal,
        async (text, subject) => `${++answers} ${subject} ${text}`,
      );
    expect(await bus.ask("sluice.retry.contract", "é", 60_000)).toBe("1 sluice.retry.contract é");
    serving.abort();
    expect([await bus.ask("sluice.retry.contract", "", 60_000), answers]).toEqual([undefined, 1]);
  });

  it("finds the oldest message that a consumer has not acknowledged", async () => {
    for (const stream of ["EVENTS", "WORK"] as const) {
      const { bus, spec, create, put, take, backlogIs } = await queue(stream, "oldest");
      await create();
      for (const key of "abc") await put(key);
      const [a, , c] = await take(3);
      for (const delivery of [a, c]) delivery.ack();
      await backlogIs(1);
      const { floor } = (await bus.progressOf(spec))!;
      expect((await bus.first(stream, spec.filter, floor + 1))?.text).toBe("b");
      expect(await bus.first(stream, spec.filter, c.seq + 1)).toBeUndefined();
    }
  });

  it("keeps its streams, and says when CONTROL has changed", async () => {
    const bus = buses[which];
    const before = await bus.ensureStreams();
    const heard = new Promise<void>((resolve) => bus.onControlChange("control.a.*", signal, resolve));
    await bus.streamNames();
    const seq = await bus.publish("control.a.b", "");
    await heard;
    const written = await bus.ensureStreams();
    await bus.remove("CONTROL", seq!);
    const states = [before, written, await bus.ensureStreams()];
    expect(new Set(states.map(({ identity }) => identity)).size).toBe(1);
    expect(new Set(states.map(({ controlVersion }) => controlVersion)).size).toBe(3);
    expect((await bus.streamNames()).sort()).toEqual([
      "CONTROL",
      "EVENTS",
      "LEASES",
      "READERS",
      "TIMERS",
      "WORK",
    ]);
    await expect(bus.publish("nowhere.a", "")).rejects.toThrow("stream missing");
  });

  it("stamps messages by a clock that the client is never ahead of", async () => {
    const bus = buses[which];
    const before = await bus.serverTime();
    await bus.publish("leases.stamped", "");
    expect((await bus.last("LEASES", "leases.stamped"))!.time + 1).toBeGreaterThanOrEqual(before);
  });

  it("scans in order and in batches, with headers, from a sequence", async () => {
    const bus = buses[which];
    const names = Array.from({ length: 300 }, (_, index) => `${index}`);
    const seqs = await Promise.all(
      names.map((name) => bus.publish(`timers.many.${name}`, name, { header: ["Note", name] })),
    );
    const all = await scanned(bus, "TIMERS", "timers.many.*");
    expect([texts(all), all.at(-1).behind]).toEqual([names, 0]);
    const rest = await scanned(bus, "TIMERS", "timers.many.*", { from: seqs[298], headersOnly: true });
    expect(rest.map((one) => [one.text, one.header("Note"), one.header("None")])).toEqual([
      ["", "298", ""],
      ["", "299", ""],
    ]);
    expect(await scanned(bus, "TIMERS", "timers.none.*")).toEqual([]);
  });

  it("follows new messages until it is stopped", async () => {
    const bus = buses[which];
    const stop = new AbortController();
    const scan = bus.scan("TIMERS", "timers.followed.*", { signal: stop.signal, follow: true });
    for (const text of ["one", "two"]) {
      const [{ value }] = await Promise.all([scan.next(), bus.publish("timers.followed.a", text)]);
      expect(texts(value)).toEqual([text]);
    }
    stop.abort();
    await expect(scan.next()).rejects.toThrow();
  });

  it("gives a new consumer what is there, and no more than it asks for", async () => {
    const { bus, spec, puller, create, put, take } = await queue("EVENTS", "late");
    expect(await bus.progressOf(spec)).toBeUndefined();
    expect(await puller.pull(1, signal)).toBe(false);
    for (const key of ["a", "b", "a", "c"]) await put(key);
    await create();
    expect(texts(await take(2))).toEqual(["b", "a"]);
    expect(await bus.progressOf(spec)).toMatchObject({ backlog: 3, delivered: 2 });
    await bus.deleteConsumer(spec);
    await bus.deleteConsumer(spec);
    expect(await bus.progressOf(spec)).toBeUndefined();
  });

  it.each(["WORK", "EVENTS"] as const)(
    "raises the floor of %s by acks, and deletes only work",
    async (stream) => {
      const { bus, spec, create, put, take, backlogIs } = await queue(stream, "acked");
      await create();
      for (const key of ["a", "b", "c"]) await put(key);
      const [a, b, c] = await take(3);
      a.ack();
      c.ack();
      await backlogIs(1);
      const { floor } = (await bus.progressOf(spec))!;
      expect([floor >= a.seq, floor < b.seq]).toEqual([true, true]);
      b.ack();
      await backlogIs(0);
      expect((await bus.progressOf(spec))!.floor).toBe(Infinity);
      await eventually(async () =>
        expect(await bus.subjects(stream, spec.filter)).toHaveLength(stream === "WORK" ? 0 : 3),
      );
    },
  );

  it("lets work be read and deleted out of turn, whether or not it has been delivered", async () => {
    const { bus, spec, create, put, take, backlogIs } = await queue("WORK", "ahead");
    await create();
    for (const key of ["a", "b", "c"]) await put(key);
    const [held] = await take(1);
    const found = await bus.subjects("WORK", spec.filter);
    const [a, b] = await Promise.all(found.map((subject) => bus.last("WORK", subject)));
    expect([a!.seq, Math.abs(a!.time - held.time) <= 1, b!.text]).toEqual([held.seq, true, "b"]);
    for (const { seq } of [a!, b!]) await bus.remove("WORK", seq);
    await backlogIs(1);
    expect(texts(await take(1))).toEqual(["c"]);
  });

  it("delivers again after a nak, and when an ack is overdue, but not while it is in progress", async () => {
    const { create, put, take } = await queue("WORK", "again");
    await create();
    for (const key of ["kept", "forgotten", "refused"]) await put(key);
    const [kept, , refused] = await take(3);
    refused.nak();
    const [second] = await take(1);
    second.ack();
    const keeping = setInterval(() => kept.inProgress(), 500);
    const [third] = await take(1).finally(() => clearInterval(keeping));
    expect(texts([second, third])).toEqual(["refused", "forgotten"]);
    expect([kept, second, third].map(({ attempt }) => attempt)).toEqual([1, 2, 2]);
  });

  it("makes a consumer again that another client has deleted, once a pull has missed it", async () => {
    const { bus, spec, puller, create } = await queue("WORK", "deleted");
    await create();
    await (await connect[which]()).deleteConsumer(spec);
    expect(await puller.pull(1, signal)).toBe(false);
    await create();
    expect(await bus.progressOf(spec)).toMatchObject({ backlog: 0 });
  });

  it("sends its acks before it closes", async () => {
    const { spec, create, put, backlogIs } = await queue("WORK", "closing");
    await create();
    await put("a");
    const other = await connect[which]();
    await other.puller(spec, (delivery) => delivery.ack()).pull(1, signal);
    await other.close();
    await backlogIs(0);
  });

  it.each(["WORK", "EVENTS"] as const)(
    "drops a held message of %s that is replaced, and its ack spares the new one",
    async (stream) => {
      const { bus, create, put, take, backlogIs } = await queue(stream, "replaced");
      await create();
      await put("a", "old");
      const [old] = await take(1);
      await put("a", "new");
      old.nak();
      old.ack();
      await backlogIs(1);
      expect(texts(await take(1))).toEqual(["new"]);
      expect(await bus.last(stream, old.subject)).toMatchObject({ text: "new" });
    },
  );
});

it("both answer any sequence of writes and reads alike", async () => {
  const subject = fc
    .tuple(fc.constantFrom("a", "b"), fc.constantFrom("x", "y=3A"))
    .map((tokens) => `readers.${tokens.join(".")}`);
  const filter = fc.oneof(subject, fc.constantFrom("readers.*.x", "readers.a.>", "readers.*", "readers.>"));
  const step = fc.record({
    verb: fc.constantFrom("put", "put", "create", "swap", "stale", "remove", "purge"),
    subject,
    filter,
  });
  async function play(bus: Bus, steps) {
    await bus.purge("READERS", "readers.>");
    const answers = [];
    for (const [index, { verb, subject, filter }] of steps.entries()) {
      const seq = (await bus.last("READERS", subject))?.seq ?? 0;
      const expected = { put: undefined, create: 0, swap: seq, stale: seq + 1000 };
      if (verb === "remove") await bus.remove("READERS", seq || 1e6);
      else if (verb === "purge") await bus.purge("READERS", filter);
      else answers.push(await bus.publish(subject, `${index}`, { expect: expected[verb] }));
      answers.push((await bus.last("READERS", filter))?.text, await bus.subjects("READERS", filter));
    }
    return [answers, (await scanned(bus, "READERS", "readers.>")).map(({ subject, seq }) => [subject, seq])];
  }
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 25, size: "max" }), async (steps) => {
      expect(await play(buses.memory, steps)).toEqual(await play(buses.real, steps));
    }),
    { seed: 1, numRuns: 30 },
  );
});

it("counts storage alike, and when it is full refuses even a smaller replacement, but reads and deletes", async () => {
  const limit = 100_000;
  const config = `accounts { a { jetstream { max_file: ${limit} }, users: [{ user: a, password: a }] } }`;
  const real = await connectBus((await startNats({ config })).url.replace("//", "//a:a@"));
  const memory = new MemoryBus(Object.assign(new MemoryNats(systemClock), { limit }), systemClock);
  await memory.ensureStreams();
  const quotas = [];
  for (const bus of [real, memory]) {
    const seq = await bus.publish("events.large", "é".repeat(49_000), { expect: 0, header: ["A", "b"] });
    await bus.publish("leases.small", "x".repeat(1700));
    quotas.push(await bus.quotas());
    const refusal = await bus.publish("events.large", "x".repeat(200)).catch((error) => error);
    expect(refusal).toBeInstanceOf(FullError);
    expect(refusal.message).toMatch(/^storage is full: .* resource limits exceeded for account$/);
    const [kept] = await scanned(bus, "EVENTS", "events.>", { headersOnly: true });
    expect([kept.seq, kept.header(SIZE_HEADER)]).toEqual([seq, "98000"]);
    await bus.remove("EVENTS", seq!);
    expect(await bus.publish("events.large", "x".repeat(200), { expect: 0 })).toBeGreaterThan(seq!);
  }
  expect(quotas[1]).toEqual(quotas[0]);
  expect(quotas[0]![0]).toEqual({ bytes: 99_846, limit });
});
