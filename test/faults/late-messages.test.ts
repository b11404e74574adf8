// What a worker says to NATS can arrive after the world that it spoke of has gone.
import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { GrantEnforcer } from "../../functions/authorizer/grants.js";
import { NatsPuller } from "../../shared/adapters/nats/pull.js";
import { defineFunction } from "../../shared/api/function.js";
import { consumersOf, workConsumer } from "../../shared/protocol/consumers.js";
import { decodeTimer, decodeWork } from "../../shared/protocol/messages.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { subscriptionId, subscriptionOf } from "../../shared/protocol/subscription.js";
import { Lease, readLease } from "../../shared/records/lease.js";
import { enqueue, setTimer } from "../../shared/records/work.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { aborted } from "../../shared/util/signals.js";
import { commit } from "../../shared/worker/commit.js";
import { connectBus } from "../support/bus.js";
import { ConfigMap, eventually, startNats } from "../support/index.js";

const fn = defineFunction({ name: "late", for: ConfigMap, async reconcile() {} });
const subscription = subscriptionOf(fn, "r1", {});
const id = subscriptionId(subscription);
const log = await createLogger({ level: "silent", format: "json" });
const { signal: never } = new AbortController();

it("guarantee 10: acknowledging work from before a wipe takes none of the new work away", async () => {
  const nats = await startNats();
  const bus = await connectBus(nats.url);
  const fill = async (...names) => {
    await bus.ensureStreams();
    await bus.ensureConsumers(consumersOf(subscription));
    for (const name of names)
      await enqueue(bus, id, "fresh", { key: { namespace: "ns", name }, trigger: { why: "resync" } });
  };
  const pull = async () => {
    const got = [];
    await new NatsPuller(bus, "WORK", workConsumer(id, "fresh").name, (one) => got.push(one)).request(
      9,
      false,
      never,
    );
    return got;
  };
  await fill("old-1", "old-2");
  const [, held] = await pull();

  await nats.stop("SIGTERM");
  rmSync(join(nats.storeDir, "jetstream"), { recursive: true });
  await Promise.all([once(bus, "reconnect"), nats.start()]);
  await fill("a", "b", "c");
  const fresh = await pull();
  held.ack();
  // A consumer takes its acknowledgements in order, so once this one counts, so has the old one.
  fresh[2].ack();
  await vi.waitFor(async () => expect(await bus.last("WORK", fresh[2].subject)).toBeUndefined(), 10_000);

  const left = await Promise.all(fresh.map(({ subject }) => bus.last("WORK", subject)));
  expect(left.map((one) => one && decodeWork(one.text).key.name)).toEqual(["a", "b", undefined]);
});

it("guarantee 1: a run that loses its lease as it ends does not cancel its successor's retry", async () => {
  const bus = await connectBus((await startNats()).url);
  await bus.ensureStreams();
  const key = { namespace: "ns", name: "a" };
  const record = { ...(await readLease(bus, subjects.key(fn.name, key))), dirty: true };
  const lease = await Lease.take(bus, record);
  const publish = bus.publish.bind(bus);
  // The run's first write after its end is the timer. It is held up while a successor comes, fails and goes.
  const spy = vi.spyOn(bus, "publish").mockImplementation(async (subject: string, ...rest) => {
    if (subject === subjects.timer(id, key)) {
      spy.mockRestore();
      await bus.purge("LEASES", record.subject);
      await setTimer(bus, id, key, 60_000);
      await aborted(lease.signal);
    }
    return publish(subject, ...rest);
  });
  const report: any = { last: { outcome: "reconciled" } };

  await expect(
    commit({ bus, self: { subscription: id } } as any, { key, record, lease } as any, report),
  ).rejects.toThrow("the lease was lost");

  expect(decodeTimer((await bus.last("TIMERS", subjects.timer(id, key))).text).afterMs).toBeDefined();
});

it("guarantee 6: a timer that a run stores just after a revocation's purge goes too", async () => {
  const bus = await connectBus((await startNats()).url);
  await bus.ensureStreams();
  const feeds: any = { closed() {}, open() {}, find() {}, isFed: () => false };
  const grants = new GrantEnforcer(bus, "all", feeds, log);
  const enforce = (lost) =>
    grants.enforce([
      {
        subscription: { id, function: fn.name, scope: {}, kinds: [ConfigMap] },
        decisions: [
          { kind: ConfigMap, namespace: "kept", state: "allowed" },
          { kind: ConfigMap, namespace: "lost", state: lost },
        ],
      },
    ]);
  await enforce("allowed");
  await enforce("forbidden");
  for (const namespace of ["kept", "lost"]) await setTimer(bus, id, { namespace, name: "a" }, 3_600_000);

  await eventually(async () => {
    await enforce("forbidden");
    expect(await bus.subjects("TIMERS", ">")).toEqual([subjects.timer(id, { namespace: "kept", name: "a" })]);
  });
});
