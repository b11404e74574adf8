// How long a lease lasts, for its holder and for others.
import { expect, it } from "vitest";
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import { Lease, readLease } from "../../shared/records/lease.js";
import { MINUTE, onVirtualTime } from "../support/virtual.js";

it(
  "a lease lasts while it is renewed, and else ends for its holder before another can take it",
  onVirtualTime(async (sys) => {
    let isBlackHole = false;
    const carry = (_, arrive) => void (isBlackHole || queueMicrotask(arrive));
    const bus = new MemoryBus(sys.account(), sys.clock);
    const faulty = new MemoryBus(sys.account(), sys.clock, { toServer: carry, toClient: carry });
    const take = async (subject, through = bus) => Lease.take(through, await readLease(through, subject));
    const kept = await take("leases.kept");
    const cutOff = await take("leases.cut-off", faulty);
    isBlackHole = true;

    await sys.pass(4499);
    expect(cutOff.signal.aborted).toBe(false);
    await sys.pass(2);
    expect(cutOff.signal.aborted).toBe(true);
    expect(cutOff.assertHeld).toThrow("the lease was lost");
    await sys.pass(498);
    expect(await take("leases.cut-off")).toBeUndefined();
    await sys.pass(1);
    expect(await readLease(bus, "leases.cut-off")).toMatchObject({ heldFor: 0, dirty: true });
    await (await take("leases.cut-off")).release(undefined);

    await sys.pass(10 * MINUTE);
    expect(await take("leases.kept")).toBeUndefined();
    expect(kept.assertHeld).not.toThrow();
    await kept.release(undefined);
    expect((await readLease(bus, "leases.kept")).seq).toBe(0);
  }),
);

it(
  "after a wipe, abandoning a lease leaves a successor's lease of the same sequence alone",
  onVirtualTime(async (sys) => {
    const bus = new MemoryBus(sys.account(), sys.clock);
    const take = async (holder) => Lease.take(bus, await readLease(bus, "leases.key"), { holder });
    const first = await take("first");
    const { seq } = await readLease(bus, "leases.key");
    sys.account().wipe("LEASES");
    await bus.ensureStreams();
    await take("second");
    await first.abandon();
    expect(await readLease(bus, "leases.key")).toMatchObject({ seq, holder: "second" });
  }),
);
