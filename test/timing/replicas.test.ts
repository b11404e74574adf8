// Workers that come and go: a second replica, new code, a death, and a clock that is off.
import { expect, it } from "vitest";
import { refOf } from "../../shared/api/objects.js";
import { ConfigMap, ECHO, HOME, HOUR, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const failures = (sys) => sys.runs().filter(({ msg }) => msg !== "reconciled");

it(
  "guarantee 2: a hot key never runs twice at once while replicas join and leave, and ends on its last change",
  onVirtualTime(async (sys) => {
    const [running, overlaps] = [new Set(), [] as string[]];
    const exclusive = {
      name: "exclusive",
      for: Widget,
      async reconcile({ metadata: { name }, spec }) {
        if (running.has(name)) overlaps.push(name);
        running.add(name);
        await sys.pass(40);
        running.delete(name);
        return { status: spec };
      },
    };
    sys.forwarder();
    const join = () => sys.worker(exclusive, { concurrency: 2 });
    const names = ["a", "b", "c"];
    let round = 0;
    const changeUntil = (condition) =>
      sys.until(async () => {
        round++;
        for (const name of names) await sys.widget(name, { round });
        return condition();
      });
    const ranA = (worker) => worker.logs.filter(({ object }) => object === `${HOME}/a`).length >= 3;

    const [first, second] = [join(), join()];
    await changeUntil(() => ranA(first) && ranA(second));
    const third = join();
    first.terminate();
    await changeUntil(() => !first.running && ranA(third));
    second.terminate();
    await changeUntil(() => !second.running);
    await sys.until(() => names.every((name) => sys.find(Widget, name).status.round === round), SECOND);
    expect(overlaps).toEqual([]);
    expect(failures(sys)).toEqual([]);
    expect(sys.workers.flatMap((worker) => worker.logsMatching("cut short"))).toEqual([]);
  }),
);

it(
  "guarantee 1: a burst of changes coalesces, and its last is reconciled",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    const slow = {
      ...ECHO,
      reconcile: (widget, ctx) => sys.pass(SECOND).then(() => ECHO.reconcile(widget, ctx)),
    };
    for (let replica = 0; replica < 2; replica++) sys.worker(slow);
    await sys.pass(5 * SECOND);
    for (let n = 1; n <= 40; n++) {
      await sys.widget("burst", { text: `${n}` });
      await sys.pass(20);
    }
    await sys.pass(MINUTE);
    expect(sys.find(ConfigMap, "burst").data).toEqual({ text: "40" });
    expect(sys.runs("burst")).toHaveLength(2);
  }),
);

it(
  "loses no change in a rolling deploy that adds a kind, and ends with every key run by the new code",
  onVirtualTime(async (sys) => {
    const oldCode = {
      name: "rolling",
      for: Widget,
      reconcile: ({ spec }) => ({ status: { ...spec, code: "old" } }),
    };
    const newCode = {
      ...oldCode,
      watches: [{ kind: ConfigMap }],
      async reconcile({ spec }, ctx) {
        const { data } = await ctx.get(ConfigMap, { name: "settings" });
        return { status: { ...spec, code: "new", ...data } };
      },
    };
    const settings = (colour) =>
      sys.apply({ ...ConfigMap, metadata: { name: "settings", namespace: HOME }, data: { colour } });
    const allShow = (status) =>
      sys.until(() => {
        for (const widget of sys.cluster.objects(Widget) as any[])
          expect(widget.status).toMatchObject({ ...widget.spec, ...status });
      });
    // Each object is written once, so no later change makes up for one that was lost.
    let made = 0;
    const loadUntil = (condition) =>
      sys.until(async () => {
        for (let burst = 0; burst < 3; burst++) await sys.widget(`w-${++made}`, { made });
        await sys.pass(200);
        return condition();
      });

    await settings("red");
    sys.forwarder();
    const olds = [sys.worker(oldCode), sys.worker(oldCode)];
    await loadUntil(() => olds.every((old) => old.logsMatching("reconciled").length >= 3));
    for (const [index, old] of olds.entries()) {
      const fresh = sys.worker(newCode, { revision: "2" });
      await loadUntil(() => fresh.logsMatching("reconciled").length >= 3);
      await settings(`shade ${index}`);
      old.terminate();
      await loadUntil(() => !old.running);
    }
    await allShow({ code: "new", colour: "shade 1" });
    await settings("green");
    await allShow({ code: "new", colour: "green" });
    expect(failures(sys)).toEqual([]);
  }),
);

it(
  "runs no key after a restart of the same code, and every key once for new code",
  onVirtualTime(async (sys) => {
    for (const name of ["a", "b", "c"]) await sys.widget(name, { text: "one" });
    sys.forwarder();
    const first = sys.worker(ECHO);
    await sys.until(() => sys.runs().length === 3);
    await sys.stop(first);

    const second = sys.worker(ECHO);
    await sys.widget("d", { text: "one" });
    await sys.pass(MINUTE);
    expect(sys.runs()).toHaveLength(4);

    // The old worker is still there, and takes its share of the new one's first sweep.
    const third = sys.worker(ECHO, { revision: "2" });
    await sys.pass(MINUTE);
    await sys.stop(second);
    await sys.pass(MINUTE);
    expect(
      third
        .logsMatching("reconciled")
        .map(({ object }) => object.at(-1))
        .sort(),
    ).toEqual(["a", "b", "c", "d"]);
    expect(sys.runs()).toHaveLength(8);
  }),
);

/** A first replica that is stuck in its run of "held", and a second that serves beside it. */
async function stuckInARun(sys, { watched }) {
  const holder = (replica) => ({
    name: "holder",
    for: Widget,
    async reconcile({ metadata: { name } }) {
      if (replica === "first" && name === "held") await sys.pass(HOUR);
      return { status: { replica } };
    },
  });
  if (!watched) await sys.widget("held");
  sys.forwarder();
  const first = sys.worker(holder("first"));
  await sys.pass(5 * SECOND);
  if (watched) await sys.widget("held");
  await sys.pass(SECOND);
  const second = sys.worker(holder("second"));
  // An event is held in place of its work for 2 s only.
  await sys.pass(watched ? 500 : 10 * SECOND);
  expect(sys.runs()).toEqual([]);
  const takenOver = () => sys.until(() => sys.runs("held").length > 0, 6 * SECOND);
  return { first, second, takenOver };
}

it.each([0, 250, 500, 750])(
  "guarantee 3: a replica that is killed %i ms into a second delays its keys by 6 s at most, and no other key",
  onVirtualTime(async (sys, offsetMs: number) => {
    const { first, takenOver } = await stuckInARun(sys, { watched: false });
    await sys.pass(offsetMs);
    first.kill();
    const killedAt = sys.time.now;
    await sys.widget("other");
    await takenOver();
    expect(sys.find(Widget, "held").status.replica).toBe("second");
    expect(sys.runs("other")[0].at - killedAt).toBeLessThan(100);
  }),
);

it(
  "guarantee 1: a change that a killed replica was running straight from its event is taken over",
  onVirtualTime(async (sys) => {
    const { first, takenOver } = await stuckInARun(sys, { watched: true });
    const [events] = sys.account().stream("EVENTS").consumers.values();
    expect(events.progress.backlog).toBe(1);
    expect(sys.subjects("work.>")).toEqual([]);
    first.kill();
    await takenOver();
    expect(sys.find(Widget, "held").status.replica).toBe("second");
  }),
);

it(
  "guarantee 4: a run reads its key's earlier writes after kill -9 between a write and the end of its run",
  onVirtualTime(async (sys) => {
    const notes = {
      ...ECHO,
      async reconcile({ spec: { write, wait } }, ctx) {
        const found = (await ctx.get(ConfigMap, { name: "note" }))?.data.text ?? "nothing";
        await ctx.apply({ ...ConfigMap, metadata: { name: "note" }, data: { text: write } });
        if (wait && found !== write) await sys.pass(HOUR);
        return { status: { found } };
      },
    };
    const [forwarder, worker] = [sys.forwarder(), sys.worker(notes)];
    await sys.widget("reader", { write: "one" });
    await sys.pass(5 * SECOND);
    forwarder.laggingKind = "ConfigMap";
    await sys.widget("reader", { write: "two", wait: true });
    await sys.until(() => sys.find(ConfigMap, "note").data.text === "two");
    worker.kill();
    sys.worker(notes);
    await sys.until(() => expect(sys.find(Widget, "reader").status.found).toBe("two"), 6 * SECOND);
    expect(sys.stored("events.*.*.ConfigMap.*")).toMatchObject([{ object: { data: { text: "one" } } }]);
    expect(sys.cluster.objects(ConfigMap)).toHaveLength(1);
  }),
);

it.each([HOUR, -HOUR])(
  "a key that last ran on a clock %i ms off is not held up, and runs once",
  onVirtualTime(async (sys, skewMs: number) => {
    const [forwarder, skewed] = [sys.forwarder(), sys.worker(ECHO, { skewMs })];
    const idle = await sys.widget("idle", { again: "5m" });
    await sys.widget("changed", { text: "one", again: "5m" });
    await sys.until(() => sys.runs().length === 2);
    await sys.stop(skewed, forwarder);

    // A list finds both changed. The timer of the one whose status alone has changed is not overdue.
    await sys.cluster.patch(
      refOf(idle),
      { status: { note: "hi" } },
      { manager: "test", subresource: "status" },
    );
    await sys.widget("changed", { text: "two" });
    sys.forwarder();
    sys.worker(ECHO);
    await sys.until(() => sys.find(Widget, "changed").status.text === "two", 2 * SECOND);
    await sys.pass(4 * MINUTE);
    expect(sys.runs("idle")).toHaveLength(1);
    await sys.pass(MINUTE + SECOND);
    expect(sys.runs("idle")).toMatchObject([{}, { why: "timer" }]);
  }),
);

it(
  "an old worker whose heartbeats fail, and which is so taken for departed, runs no more keys",
  onVirtualTime(async (sys) => {
    const code = (by) => ({ name: "echo", for: ECHO.for, reconcile: () => ({ status: { by } }) });
    sys.forwarder();
    const old = sys.worker(code("old"));
    await sys.pass(5 * SECOND);
    const [heartbeat] = sys.subjects("leases.workers.>");
    const account = sys.account();
    const { publish } = account;
    account.publish = (subject, ...rest) => {
      if (subject === heartbeat) throw new Error("no answer");
      return publish(subject, ...rest);
    };
    sys.worker(code("new"), { revision: "2" });
    await sys.until(() => sys.subjects("control.subscription.>").length === 2);
    await sys.until(() => sys.subjects("control.subscription.>").length === 1);
    const names = ["a", "b", "c", "d", "e", "f"];
    for (const name of names) await sys.widget(name);
    await sys.pass(SECOND);
    old.kill();
    await sys.until(() => {
      expect(names.map((name) => sys.find(ECHO.for, name).status?.by)).toEqual(names.map(() => "new"));
    });
  }),
);
