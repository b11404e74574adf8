import { beforeAll, expect, it } from "vitest";
import { lead } from "../../shared/records/leader.js";
import { Lease, readLease } from "../../shared/records/lease.js";
import { aborted } from "../../shared/util/signals.js";
import { connectBus } from "../support/bus.js";
import { eventually, startNats, tcpProxy } from "../support/index.js";

let nats, bus;

const take = async (subject, through = bus) => Lease.take(through, await readLease(through, subject));

beforeAll(async () => {
  nats = await startNats();
  bus = await connectBus(nats.url);
});

it("goes to one of many takers, and hands its value to the next", async () => {
  const record = await readLease(bus, "leases.race");
  const taken = (await Promise.all([1, 2, 3, 4, 5].map(() => Lease.take(bus, record)))).filter(Boolean);
  expect(taken).toHaveLength(1);
  expect(await take("leases.race")).toBeUndefined();
  await taken[0].release("memo");
  expect(await readLease(bus, "leases.race")).toMatchObject({ heldFor: 0, dirty: false, value: "memo" });
  await (await take("leases.race")).abandon();
  expect(await readLease(bus, "leases.race")).toMatchObject({ heldFor: 0, dirty: true, value: "memo" });
});

it("is lost with its record, and then cannot overwrite its successor", async () => {
  const first = await take("leases.lost");
  await bus.purge("LEASES", "leases.lost");
  const second = await take("leases.lost");
  await aborted(first.signal);
  await expect(first.release("stale")).rejects.toThrow("the lease was lost");
  await second.release("fresh");
  expect((await readLease(bus, "leases.lost")).value).toBe("fresh");
});

it("never has a leader stand by for itself after an outage", async () => {
  const link = await tcpProxy(nats.url);
  const own = await connectBus(link.url);
  let waits = 0;
  const options = { signal: new AbortController().signal, waiting: () => waits++ };
  await lead(own, "leases.leader", options, async () => {
    link.refuse();
    await eventually(() => !own.connected);
  });
  link.restore();
  await eventually(() => own.connected);
  await lead(own, "leases.leader", options, async () => {});
  expect(waits).toBe(0);
});
