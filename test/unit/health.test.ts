// When a restart is asked for, over spans too long for a test with real servers.
import { expect, it } from "vitest";
import { VirtualClock, VirtualTime } from "../../shared/adapters/memory/clock.js";
import { ApiError } from "../../shared/api/errors.js";
import { examine } from "../../shared/telemetry/health.js";
import { LastContact, Vitals } from "../../shared/telemetry/vitals.js";

function running() {
  const time = new VirtualTime();
  const vitals = new Vitals(new VirtualClock(time, () => 0));
  const { signal } = new AbortController();
  const [api, account] = [new LastContact(vitals.clock), vitals.account({ team: "" }, signal)];
  const [a, b] = ["A", "B"].map((kind) => vitals.watch({ kind, namespace: "", patienceMs: 62_000 }, signal));
  const consumer = account.serving({ name: "f", grants: () => [] } as any, signal).consumer("fresh");
  vitals.start();
  const contacts = { api, nats: account.nats, consumer, a, b };
  /** Lets time pass in which all but `silent` are heard from, and gives the levels of what is then found. */
  function after(seconds: number, ...silent: string[]) {
    for (let second = 0; second < seconds; second++) {
      time.now += 1000;
      for (const [name, contact] of Object.entries(contacts)) if (!silent.includes(name)) contact.answered();
    }
    return [...new Set(examine(vitals, { api, draining: false }).map(({ level }) => level))];
  }
  expect(after(1)).toEqual([]);
  return { after, a, vitals };
}

it("asks for no restart during an outage of any length, nor as it ends", () => {
  const { after } = running();
  expect(after(3600, "api", "nats", "consumer", "a", "b")).toEqual(["unready"]);
  expect(after(10, "consumer", "a", "b")).toEqual(["unready"]);
  expect(after(1)).toEqual([]);
});

it("asks for a restart if every watch is silent, but not if one is", () => {
  const { after } = running();
  expect(after(3600, "a")).toEqual(["unready"]);
  expect(after(200, "a", "b")).toEqual(["stuck"]);
});

it("stays ready while the API server answers a watch with errors", () => {
  const { after, a } = running();
  for (let attempt = 0; attempt < 100; attempt++) {
    a.failed(new ApiError("the conversion webhook is down", 500, ""));
    expect(after(3, "a")).toEqual(["degraded"]);
  }
});

it("does not take a stalled watch for mended because the next one opens", () => {
  const { after, a } = running();
  after(63, "a");
  a.failed(new Error("still open after 63 s"));
  a.opened();
  expect(after(1, "a")).toEqual(["unready"]);
  a.heard("watching");
  expect(after(1, "a")).toEqual([]);
});

it("takes a worker that is its own forwarder for unready if either of its connections is down", () => {
  const { after, vitals } = running();
  vitals.account({ team: "", forwarder: "all" }, new AbortController().signal);
  expect(after(10)).toEqual(["unready"]);
});

it("keeps hooks in their Service while a watch of the same process is stalled", () => {
  const { after, vitals } = running();
  vitals.admission = { fault: new LastContact(vitals.clock), isUp: () => true };
  expect(after(100, "a")).toEqual(["degraded"]);
});
