// NATS closes a connection whose protocol line exceeds 4096 bytes, and a team can store a subject just short of that.
import { beforeAll, expect, it } from "vitest";
import { Published } from "../../functions/watch-forwarder/publish/event-writer.js";
import { schedule } from "../../functions/timers/due.js";
import { ensureStreams } from "../../shared/adapters/nats/streams.js";
import { visit } from "../../shared/adapters/nats/once.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { scoped } from "../../shared/loops/supervise.js";
import { ConfigMap, eventually, natsClient, startNats } from "../support/index.js";

let nats, team;

beforeAll(async () => {
  nats = await startNats();
  team = await natsClient(nats.url);
  await visit(nats, "test", ensureStreams);
});

async function store(stream, subject, text) {
  team.connection.publish(subject.replace("LONG", "x".repeat(4084 - subject.length)), text);
  await eventually(async () => expect(await team.subjects(stream)).toHaveLength(1));
}

it("removes an event with an overlong subject, and keeps its connection", async () => {
  await store("EVENTS", "events.a.core.ConfigMap.LONG", "junk");
  await visit(nats, "test", async (bus) => {
    await ensureStreams(bus);
    const published = new Published(bus, () => {});
    await published.load(ConfigMap, "*", new AbortController().signal);
    for (const subject of published.liveSubjects()) await published.bury(subject, "1");
    expect(await bus.subjects("EVENTS", ">")).toEqual([]);
  });
});

it("removes a timer with an overlong subject, and keeps its connection", async () => {
  const timer = { v: 1, key: { namespace: "a", name: "b" }, afterMs: 0 };
  await store("TIMERS", "timers.LONG.a.b", JSON.stringify(timer));
  const log = await createLogger({ level: "silent", format: "json" });
  await visit(nats, "test", async (bus) => {
    await ensureStreams(bus);
    await scoped([], ({ signal }) =>
      Promise.race([
        schedule(bus, log, signal),
        eventually(async () => expect(await bus.subjects("TIMERS", ">")).toEqual([])),
      ]),
    );
    expect(await bus.subjects("WORK", ">")).toEqual([]);
  });
});
