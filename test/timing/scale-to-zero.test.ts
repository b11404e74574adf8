// When a worker may exit, when one is called for, and when a subscription that none serves is retired.
import { expect, it } from "vitest";
import { ConfigMap, ECHO, MINUTE, onVirtualTime, SECOND, Secret, Widget } from "../support/virtual.js";

const IDLE = { idleExitMs: SECOND };

/** What a scaler sees of a function: the messages that wait on its consumers. */
const lagOf = (sys, fn: string): number =>
  ["EVENTS", "WORK"]
    .flatMap((stream) => [...sys.account().stream(stream).consumers])
    .reduce((lag, [name, { progress }]) => lag + (name.startsWith(`${fn}_`) ? progress.backlog : 0), 0);
const calls = (sys): string[] => sys.subjects("work.*.fresh._cluster.>");

it(
  "calls for a worker when a resync is due, and when older workers have left",
  onVirtualTime(async (sys) => {
    const resynced = () => sys.worker({ ...ECHO, name: "resynced" }, { ...IDLE, resyncMs: MINUTE });
    const deployed = (settings) => sys.worker({ name: "deployed", for: Widget, reconcile() {} }, settings);
    const runs = (fn) => sys.runs("a").filter((line) => line.function === fn);
    await sys.widget("a");
    sys.forwarder();
    const old = deployed({ revision: "1" });
    await sys.until(() => runs("deployed").length === 1);
    const [idle, fresh] = [resynced(), deployed({ revision: "2" })];
    await sys.until(() => !idle.running);
    await sys.stop(old, fresh);

    await sys.pass(30 * SECOND);
    expect(calls(sys)).toEqual([expect.stringContaining("deployed")]);
    expect(lagOf(sys, "resynced")).toBe(0);
    await sys.until(() => expect(calls(sys)).toHaveLength(2), 40 * SECOND);
    for (const fn of ["deployed", "resynced"]) expect(lagOf(sys, fn)).toBeGreaterThan(0);

    const called = [resynced(), deployed({ ...IDLE, revision: "2" })];
    await sys.until(() => called.every(({ running }) => !running));
    expect(runs("resynced")).toMatchObject([{}, { why: "resync" }]);
    expect(sys.subjects("control.subscription.deployed_all.*")).toHaveLength(1);
    expect(lagOf(sys, "deployed")).toBe(0);
  }),
);

it(
  "needs a worker within ten minutes if it has soft-owned children, and else not before the resync",
  onVirtualTime(async (sys) => {
    await sys.widget("a");
    sys.forwarder();
    const owning = (owner) => ({
      ...ECHO,
      name: owner,
      reconcile: async (_, ctx) =>
        void (await ctx.apply({ ...ConfigMap, metadata: { name: owner } }, { owner })),
    });
    const worker = sys.worker([owning("soft"), owning("none")], IDLE);
    await sys.until(() => !worker.running);
    const [none, soft] = ["none", "soft"].map(
      (fn) => sys.stored(`leases.due.${fn}_all`)[0].at - sys.clock.now(),
    );
    expect(soft).toBeLessThanOrEqual(10 * MINUTE);
    expect(none).toBeGreaterThan(590 * MINUTE);

    await sys.pass(5 * MINUTE);
    expect(calls(sys)).toEqual([]);
    await sys.pass(5 * MINUTE + 5 * SECOND);
    expect(calls(sys)).toEqual([expect.stringContaining("soft")]);
  }),
);

it(
  "does not exit during a run of any of its functions, nor while NATS is away",
  onVirtualTime(async (sys) => {
    await sys.widget("a");
    sys.forwarder();
    const slow = { name: "slow", for: Widget, reconcile: () => sys.pass(20 * SECOND) };
    const worker = sys.worker([slow, { name: "quiet", for: Secret, reconcile() {} }], IDLE);
    await sys.pass(19 * SECOND);
    expect(worker.drain.signal.aborted).toBe(false);
    worker.disconnect();
    await sys.pass(MINUTE);
    expect(worker.drain.signal.aborted).toBe(false);
    worker.reconnect();
    await sys.until(() => !worker.running);
    expect(sys.runs("a")).toMatchObject([{ msg: "reconciled" }]);
  }),
);

it(
  "retires a subscription whose backlog goes unserved, and never one that has none",
  onVirtualTime(async (sys) => {
    const nats = sys.account();
    const traces = (text) =>
      nats.streamNames
        .flatMap((name) => [
          ...sys.subjects(`${name.toLowerCase()}.>`),
          ...nats.stream(name).consumers.keys(),
        ])
        .filter((name) => name.includes(text));
    const left = {
      name: "left",
      for: Widget,
      watches: [{ kind: ConfigMap }],
      async reconcile(_, ctx) {
        await ctx.get(ConfigMap, { name: "settings" });
        // Due only after the subscription has gone.
        return { requeueAfter: "2m" };
      },
      finalize() {},
    };
    await sys.widget("timed");
    const forwarder = sys.forwarder({ retireAfterMs: MINUTE });
    const worker = sys.worker([left, { name: "idle", for: Secret, reconcile() {} }], { resyncMs: MINUTE });
    await sys.pass(5 * SECOND);
    await sys.stop(worker);
    await sys.widget("unserved");

    await sys.pass(MINUTE);
    expect(forwarder.logsMatching("retired")).toEqual([]);
    await sys.until(() => forwarder.logsMatching("retired left").length === 1, 15 * SECOND);
    await sys.until(() => expect([traces("left"), traces("Widget")]).toEqual([[], []]));
    await sys.pass(2 * MINUTE);
    expect(traces("left")).toEqual([]);

    // The other is still called for its resync, even after the loss of its queue.
    expect(traces("work.idle_")).toHaveLength(1);
    const work = Object.assign(nats.stream("WORK"), { id: "made anew" });
    for (const { seq } of work.matching(">")) work.remove(seq);
    work.consumers.clear();
    await sys.until(() => expect(traces("work.idle_")).toHaveLength(1));
    expect(traces("control.subscription.idle_")).toHaveLength(1);
  }),
);

it(
  "makes lost consumers again for a worker that left before it had recorded what is due",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    const worker = sys.worker(ECHO);
    await sys.until(() => sys.subjects("control.grants.>").length > 0);
    await sys.stop(worker);
    const leases = sys.account().stream("LEASES");
    for (const { seq } of leases.matching("leases.due.*")) leases.remove(seq);
    sys.account().wipe("WORK");
    await sys.until(() => calls(sys).length === 1);
  }),
);
