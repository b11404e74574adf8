// NATS closes a connection whose protocol line exceeds 4096 bytes, and a team can store a subject just short of that.
import { beforeAll, expect, it } from "vitest";
import { fireDueTimers } from "../../functions/timers/due.js";
import { EventWriter } from "../../functions/watch-forwarder/publish/event-writer.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { scoped } from "../../shared/util/signals.js";
import { connectBus } from "../support/bus.js";
import { eventually, natsClient, startNats } from "../support/index.js";

let nats, team;

beforeAll(async () => {
  nats = await startNats();
  team = await natsClient(nats.url);
  await connectBus(nats.url);
});

async function store(stream, subject, text) {
  team.connection.publish(subject.replace("LONG", "x".repeat(4084 - subject.length)), text);
  await eventually(async () => expect(await team.subjects(stream)).toHaveLength(1));
}

it("removes an event with an overlong subject, and keeps its connection", async () => {
  await store("EVENTS", "events.a.core.ConfigMap.LONG", "junk");
  await withNatsOnce(nats, "test", async (bus) => {
    await bus.ensureStreams();
    const writer = new EventWriter(bus, { admits: () => true, take() {} }, () => {});
    await writer.load("events.*.core.ConfigMap.*", () => false, new AbortController().signal);
    for (const subject of writer.liveSubjects()) await writer.writeTombstone(subject, "1");
    expect(await bus.subjects("EVENTS", ">")).toEqual([]);
  });
});

it("removes a timer with an overlong subject, and keeps its connection", async () => {
  const timer = { v: 1, key: { namespace: "a", name: "b" }, afterMs: 0 };
  await store("TIMERS", "timers.LONG.a.b", JSON.stringify(timer));
  const log = await createLogger({ level: "silent", format: "json" });
  await withNatsOnce(nats, "test", async (bus) => {
    await bus.ensureStreams();
    await scoped([], ({ signal }) =>
      Promise.race([
        fireDueTimers(bus, log, signal),
        eventually(async () => expect(await bus.subjects("TIMERS", ">")).toEqual([])),
      ]),
    );
    expect(await bus.subjects("WORK", ">")).toEqual([]);
  });
});
