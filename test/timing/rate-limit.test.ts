// `runsPerSecond`: its bound across replicas and under faults, and what waiting for it costs.
import { expect, it } from "vitest";
import { readExplanation } from "../../shared/inspect/explain.js";
import { HOME, HOUR, MINUTE, onVirtualTime, SECOND, type VirtualSystem, Widget } from "../support/virtual.js";
import { seeded } from "../workload/random.js";
import { RateChecker } from "../workload/rate.js";

function limited(sys: VirtualSystem, runsPerSecond: number, more: any = {}) {
  const calls: { at: number; namespace: string; name: string; spec: any }[] = [];
  const note = ({ metadata: { namespace, name }, spec }) =>
    void calls.push({ at: sys.time.now, namespace, name, spec });
  const fn = {
    name: "limited",
    for: Widget,
    runsPerSecond,
    ...more,
    reconcile: (widget, ctx) => (note(widget), more.reconcile?.(widget, ctx)),
    finalize: more.finalize && note,
  };
  return {
    fn,
    calls,
    /** The calls that were too many. */
    excess() {
      const checker = new RateChecker();
      return calls.filter(({ at }) => !checker.allows(at, runsPerSecond));
    },
    async fill(count: number, namespace = HOME) {
      for (let index = 0; index < count; index++) await sys.widget(`w${index}`, {}, { namespace });
    },
  };
}

const obstaclesOf = async (sys: VirtualSystem, name: string) =>
  (await readExplanation(sys.bus(), { kind: "widget", namespace: HOME, name })).functions[0]!.key!.obstacles;

it.each([
  [0.1, 3, 8],
  [0.5, 3, 20],
  [10, 1, 100],
  [10, 4, 100],
  [200, 2, 300],
])(
  "reaches %d runs a second and no more, on %d replicas whose clocks disagree",
  onVirtualTime(async (sys, rate, replicas, keys) => {
    const { fn, calls, excess, fill } = limited(sys, rate);
    await fill(keys);
    sys.forwarder();
    for (let index = 0; index < replicas; index++) sys.worker(fn, { skewMs: (index - 1) * HOUR });
    await sys.until(() => calls.length === keys, 2 * MINUTE);
    const measured = ((keys - 1) * SECOND) / (calls.at(-1)!.at - calls[0]!.at);
    expect(measured / rate).toBeGreaterThan(0.9);
    expect(measured / rate).toBeLessThan(1.01);
    expect(excess()).toEqual([]);
    await sys.until(() => sys.subjects("work.>").length === 0, 2 * MINUTE);
    expect(new Set(calls.map(({ name }) => name)).size).toBe(calls.length);
  }),
);

it(
  "counts retries, requeues, finalize and every scope, and no run that does not call the function",
  onVirtualTime(async (sys) => {
    const { fn, calls, excess } = limited(sys, 2, {
      finalize: true,
      reconcile: ({ spec }) =>
        spec.fails ? Promise.reject(new Error("down")) : { requeueAfter: spec.again },
    });
    sys.forwarder();
    for (const namespace of [HOME, "other"]) sys.worker(fn, { scope: { namespaces: [namespace] } });
    const doomed = await Promise.all([1, 2, 3, 4, 5, 6].map((index) => sys.widget(`doomed${index}`)));
    await sys.until(() => calls.length === 6);
    await Promise.all(doomed.map((widget) => sys.delete(widget)));
    await sys.until(() => sys.subjects("leases.key.>").length === 0, 3.5 * SECOND);
    expect(calls).toHaveLength(12);

    await sys.widget("failing", { fails: true });
    await sys.widget("eager", { again: 0 }, { namespace: "other" });
    await sys.pass(10 * SECOND);
    expect(calls.length).toBeGreaterThan(12 + 15);
    expect(excess()).toEqual([]);
  }),
);

it.each(["1", "2"])(
  "holds, and loses no change, as replicas come, go, freeze, lag and are cut off (seed %s)",
  onVirtualTime(async (sys, seed) => {
    const random = seeded(seed);
    const { fn, calls, excess } = limited(sys, 5, { reconcile: () => sys.pass(random.between(0, 300)) });
    const start = () => sys.worker(fn, { skewMs: random.pick([0, HOUR, -HOUR]) });
    const outage = () => sys.pass(random.between(100, 7000));
    sys.forwarder();
    let isOver = false;
    async function torment() {
      for (let worker = start(); !isOver; await sys.pass(random.between(0, 3000))) {
        await random.pick([
          () => (worker.kill(), outage().then(() => (worker = start()))),
          () => (worker.terminate(), (worker = start())),
          () => (worker.clock.freeze(), outage().then(() => worker.clock.thaw())),
          () => (worker.disconnect(), outage().then(() => worker.reconnect())),
          () => (
            (worker.natsLatencyMs = random.between(20, 400)),
            outage().then(() => (worker.natsLatencyMs = 1))
          ),
          () => ((worker.intercept = outage), outage().then(() => (worker.intercept = () => {}))),
        ])();
      }
    }
    const faults = Promise.all([torment(), torment(), torment()]);
    const wanted = new Map<string, number>();
    for (let serial = 0; serial < 600; serial++, await sys.pass(100)) {
      const [name, namespace] = [`w${random.between(0, 49)}`, random.pick(["a", "b", "c"])];
      await sys.widget(name, { serial }, { namespace });
      wanted.set(`${namespace}/${name}`, serial);
    }
    isOver = true;
    await faults;
    expect(calls.length).toBeGreaterThan(150);
    const seen = () =>
      new Map(calls.map(({ namespace, name, spec }) => [`${namespace}/${name}`, spec.serial]));
    await sys.until(() => expect(seen()).toEqual(wanted), 2 * MINUTE);
    expect(excess()).toEqual([]);
  }),
);

it(
  "keeps calls apart when runs that were stuck before their call all go on at once",
  onVirtualTime(async (sys) => {
    const { fn, calls, excess, fill } = limited(sys, 2, { finalize: true });
    await fill(8);
    sys.forwarder();
    const recovered = sys.pass(10 * SECOND);
    sys.worker(fn).intercept = ({ verb }) => verb !== "resource" && recovered;
    await sys.until(() => calls.length === 8);
    expect(calls[0]!.at).toBeGreaterThan(10 * SECOND);
    expect(excess()).toEqual([]);
  }),
);

const leasesHeld = (sys: VirtualSystem) => sys.stored("leases.key.>").filter(({ holder }) => holder).length;

it(
  "a run that has missed its turn waits for a distant one with no lease, and then sees the newest object",
  onVirtualTime(async (sys) => {
    const { fn, calls } = limited(sys, 0.01, { finalize: true });
    await sys.widget("w", { serial: 1 });
    sys.forwarder();
    const recovered = sys.pass(10 * SECOND);
    sys.worker(fn).intercept = ({ verb }) => verb !== "resource" && recovered;
    await sys.pass(20 * SECOND);
    expect([calls.length, leasesHeld(sys)]).toEqual([0, 0]);
    await sys.widget("w", { serial: 2 });
    await sys.until(() => calls.length > 0, 90 * SECOND);
    expect(calls[0]!.spec).toEqual({ serial: 2 });
  }),
);

it.each(["runs", "drains"])(
  "a key that is late for every turn still %s",
  onVirtualTime(async (sys, ending) => {
    const { fn, calls, fill } = limited(sys, 0.01, { finalize: true });
    await fill(1);
    sys.forwarder();
    const worker = sys.worker(fn);
    worker.intercept = ({ verb }) => verb !== "resource" && sys.pass(SECOND);
    await sys.pass(120 * SECOND);
    expect([calls.length, leasesHeld(sys)]).toEqual([0, 1]);
    if (ending === "drains") {
      worker.terminate();
      await sys.until(() => leasesHeld(sys) === 0, SECOND);
      sys.worker(fn);
    }
    await sys.until(() => calls.length === 1, 100 * SECOND);
  }),
);

it(
  "a backlog waits with no lease and at a cost that does not grow with it, and hides no other namespace",
  onVirtualTime(async (sys) => {
    const { fn, calls, fill } = limited(sys, 1);
    await fill(1500);
    await fill(5, "late");
    sys.forwarder();
    let requests = 0;
    for (const worker of [sys.worker(fn), sys.worker(fn)]) worker.onNatsSend = () => requests++;
    const inNamespace = (name: string) => calls.filter(({ namespace }) => namespace === name).length;
    await sys.until(() => inNamespace("late") === 5, 40 * SECOND);
    expect(calls.length).toBeLessThan(40);

    requests = 0;
    await sys.pass(10 * SECOND);
    expect(requests / 10).toBeLessThan(100);
    expect(sys.stored("leases.key.>").filter(({ holder }) => holder).length).toBeLessThanOrEqual(1);

    // A change waits neither for its own namespace's backlog, nor for another's flood of changes.
    await sys.widget("w999", { edited: true });
    await sys.until(() => calls.some(({ spec }) => spec.edited), 6 * SECOND);
    await fill(200, "flood");
    await fill(1, "quiet");
    await sys.until(() => inNamespace("quiet") === 1, 10 * SECOND);
  }),
);

it(
  "busy namespaces get equal shares",
  onVirtualTime(async (sys) => {
    const { fn, calls, fill } = limited(sys, 10);
    for (const namespace of ["a", "b", "c"]) await fill(200, namespace);
    sys.forwarder();
    sys.worker(fn);
    sys.worker(fn);
    await sys.until(() => calls.length >= 240);
    for (const name of ["a", "b", "c"])
      expect(calls.slice(0, 240).filter(({ namespace }) => namespace === name).length).toBeGreaterThan(65);
  }),
);

it(
  "a replica whose runs hang leaves the turns to the others, and a hanging namespace leaves slots",
  onVirtualTime(async (sys) => {
    const { fn, calls, fill } = limited(sys, 2, {
      reconcile: ({ metadata }) => (metadata.namespace === "stuck" ? sys.pass(4 * MINUTE) : undefined),
    });
    await fill(50, "stuck");
    sys.forwarder();
    sys.worker(fn, { concurrency: 1 });
    sys.worker(fn);
    await sys.until(() => calls.length === 1 + 7);
    await fill(20);
    // As without a limit, the full replica keeps the one message that it has pulled.
    await sys.until(() => calls.length >= 8 + 19, 12 * SECOND);
  }),
);

it(
  "restarts do not use up turns, and a higher limit holds at once",
  onVirtualTime(async (sys) => {
    const { fn, calls, fill } = limited(sys, 1 / 60);
    await fill(5);
    sys.forwarder();
    for (let restart = 0; restart < 5; restart++) {
      const worker = sys.worker(fn);
      await sys.pass(5 * SECOND);
      worker.kill();
    }
    const last = sys.worker(fn);
    await sys.until(() => calls.length === 2, 40 * SECOND);
    await sys.stop(last);
    sys.worker({ ...fn, runsPerSecond: 10 });
    await sys.until(() => calls.length === 5, 2 * SECOND);
  }),
);

it.each([0.02, 5])(
  "explain names the limit of %d while a key waits for it",
  onVirtualTime(async (sys, rate) => {
    const { fn, calls, fill } = limited(sys, rate);
    await fill(100);
    sys.forwarder();
    sys.worker(fn);
    await sys.pass(10 * SECOND);
    const waiting = ["w99", "w98"].find((name) => !calls.some((call) => call.name === name))!;
    expect(await obstaclesOf(sys, waiting)).toEqual([
      { code: "rate-limited", message: `it waits for its turn: the function has runsPerSecond ${rate}` },
    ]);
    expect(await obstaclesOf(sys, calls[0]!.name)).toEqual([]);
  }),
);

it(
  "explain does not blame the limit when it is the slots that are full",
  onVirtualTime(async (sys) => {
    const { fn, fill } = limited(sys, 5, { reconcile: () => sys.pass(MINUTE) });
    await fill(20);
    sys.forwarder();
    sys.worker(fn, { concurrency: 2 });
    await sys.pass(10 * SECOND);
    expect(await obstaclesOf(sys, "w19")).toMatchObject([{ code: "no-slot" }]);
  }),
);

it(
  "says so if NATS is too slow for any turn to be used",
  onVirtualTime(async (sys) => {
    const { fn, calls, fill } = limited(sys, 5);
    await fill(1);
    sys.forwarder();
    const worker = Object.assign(sys.worker(fn), { natsLatencyMs: 200 });
    await sys.until(() => worker.logsMatching("runsPerSecond needs two answers from NATS").length === 1);
    worker.natsLatencyMs = 1;
    await sys.until(() => calls.length === 1);
  }),
);
