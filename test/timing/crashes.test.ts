// Runs that block their worker, or end it. test/slow/watchdog.test.ts has the real threads and processes.
import { expect, it } from "vitest";
import { readStatus } from "../../shared/inspect/status.js";
import {
  ConfigMap,
  HOME,
  MINUTE,
  onVirtualTime,
  SECOND,
  type VirtualSystem,
  Widget,
} from "../support/virtual.js";

/** Two replicas that start again as under a kubelet. A Widget's spec says what its run does to them. */
function fleet(sys: VirtualSystem) {
  const calls: { name: string; at: number }[] = [];
  const ends: number[] = [];
  function start(restarts: number) {
    async function reconcile({ metadata: { name }, spec: { does, ms, again } }) {
      calls.push({ name, at: sys.time.now });
      await worker.clock.sleep(20);
      if (does === "block") await worker.watchdog.block(`${HOME}/${name}`, ms ?? Infinity);
      if (does === "exit") await worker.watchdog.exit(`${HOME}/${name}`);
      if (does === "exit untraced") await worker.watchdog.exit("");
      if (does === "die") await new Promise(() => worker.kill());
      await worker.clock.sleep(does === "wait" ? ms : 0);
      return { requeueAfter: again };
    }
    const worker = sys.worker({ name: "risky", for: Widget, reconcile }, { hasWatchdog: true });
    void worker.ended.then(async () => {
      ends.push(sys.time.now);
      await sys.pass(SECOND + (restarts === 0 ? 0 : 5 * SECOND * 2 ** restarts));
      start(restarts + 1);
    });
  }
  sys.forwarder();
  [0, 0].forEach(start);
  const status = async () => {
    const bus = await sys.workers[0]!.connect(sys.account(), sys.clock);
    return (await readStatus(bus)).functions[0]!;
  };
  return { ends, status, callsOf: (name) => calls.filter((call) => call.name === name).map(({ at }) => at) };
}

const logged = (sys, match) => sys.workers.flatMap((worker) => worker.logsMatching(match));

it(
  "keeps every lease and the heartbeat while runs block for 30 s, and repeats no run",
  onVirtualTime(async (sys) => {
    const { callsOf, status, ends } = fleet(sys);
    await sys.pass(5 * SECOND);
    const names = ["a", "b", "c", "d"];
    for (const name of names) await sys.widget(name, { does: "wait", ms: 2 * SECOND });
    await sys.widget("blocks", { does: "block", ms: 30 * SECOND, again: "1m" });
    await sys.pass(20 * SECOND);
    expect((await status()).workersAlive).toBe(true);
    // The second run is for a timer, whose message NATS delivers again during the block.
    await sys.pass(2 * MINUTE);
    expect([...names, "blocks"].map((name) => callsOf(name).length)).toEqual([1, 1, 1, 1, 2]);
    expect([ends, logged(sys, "cut short")]).toEqual([[], []]);
  }),
);

it(
  "yields the keys of a blocked worker that is also cut off within 6 s",
  onVirtualTime(async (sys) => {
    const { callsOf } = fleet(sys);
    await sys.pass(5 * SECOND);
    await sys.widget("blocks", { does: "block", ms: 30 * SECOND });
    await sys.pass(10 * SECOND);
    sys.workers.find(({ clock }) => clock.isFrozen)!.disconnect();
    await sys.until(() => callsOf("blocks").length === 2, 6 * SECOND);
  }),
);

it.each([
  ["exit", "its run ended its worker with exit code 1"],
  ["exit untraced", expect.stringMatching(/^its worker died/)],
  ["die", expect.stringMatching(/^its worker died or was cut off during each of its last \d+ runs/)],
])(
  "backs off a key whose runs %s, and serves each healthy change within 10 s",
  onVirtualTime(async (sys, does, error) => {
    const { callsOf, status } = fleet(sys);
    await sys.pass(5 * SECOND);
    const healthy = ["a", "b", "c", "d", "e", "f"];
    const changeAll = async (round) => {
      const before = healthy.map((name) => sys.runs(name).length);
      await Promise.all(healthy.map((name) => sys.widget(name, { round })));
      await sys.until(() => healthy.every((name, n) => sys.runs(name).length > before[n]!), 10 * SECOND);
    };
    await sys.widget("poison", { does });
    for (let round = 0; sys.time.now < 2.2 * MINUTE; await sys.pass(4 * SECOND)) await changeAll(round++);

    const calls = callsOf("poison");
    const gaps = calls.slice(1).map((at, n) => Math.round((at - calls[n]!) / SECOND));
    expect(gaps.slice(-3)).toEqual([15, 30, 60].map((gap) => expect.closeTo(gap, -0.5)));
    expect((await status()).failing).toMatchObject({ count: 1, keys: [{ name: "poison", error }] });
    expect(new Set(logged(sys, /^backed off/).map(({ object }) => object))).toEqual(new Set(["home/poison"]));

    await sys.widget("poison", {});
    await sys.until(() => sys.runs("poison")[0], MINUTE);
    expect((await status()).failing.count).toBe(0);
  }),
);

it(
  "stops a run that never yields, blames only its key, and hands its neighbours over at once",
  onVirtualTime(async (sys) => {
    const { status, ends } = fleet(sys);
    await sys.pass(5 * SECOND);
    const names = ["a", "b", "c", "d"];
    for (const name of names) await sys.widget(name, { does: "wait", ms: 200 });
    await sys.widget("loops", { does: "block" });
    await sys.until(() => ends[0], 46 * SECOND);
    await sys.until(() => names.every((name) => sys.runs(name).length === 1), SECOND);
    expect((await status()).failing.keys).toMatchObject([
      { name: "loops", error: "its run blocked its worker for over 45 s" },
    ]);
  }),
);

it(
  "forgets a blamed key whose object is deleted",
  onVirtualTime(async (sys) => {
    const { status } = fleet(sys);
    await sys.pass(5 * SECOND);
    const poison = await sys.widget("poison", { does: "exit" });
    await sys.pass(MINUTE);
    await sys.delete(poison);
    await sys.until(async () => (await status()).failing.count === 0, SECOND);
  }),
);

it(
  "stops giving map an object that ends its worker, and wakes the keys without it",
  onVirtualTime(async (sys) => {
    let ends = 0;
    function start() {
      const map = () => (ends++, worker.kill(), []);
      const worker = sys.worker({
        name: "maps",
        for: Widget,
        watches: [{ kind: ConfigMap, map }],
        reconcile() {},
      });
      void worker.ended.then(() => sys.pass(SECOND)).then(start);
    }
    sys.forwarder();
    start();
    await sys.widget("reader");
    await sys.pass(5 * SECOND);
    await sys.apply({ ...ConfigMap, metadata: { name: "poison", namespace: HOME } });
    await sys.pass(MINUTE);
    expect([ends, sys.runs("reader")[1]?.why]).toEqual([2, "resync"]);
    expect(logged(sys, "no worker has finished with ConfigMap home/poison")).toHaveLength(1);
  }),
);
