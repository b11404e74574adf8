// What one namespace, event or key may cost the others.
import { expect, it } from "vitest";
import { explainKey } from "../../shared/inspect/explain-key.js";
import { readAccount } from "../../shared/inspect/account.js";
import { ConfigMap, ECHO, HOME, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const never = () => new Promise(() => {});
const HANGS = { name: "hangs", for: Widget, reconcile: ({ spec }) => (spec.hangs ? never() : undefined) };

it.each([
  ["change", false, SECOND],
  ["first list", true, 3 * SECOND],
])(
  "serves a quiet namespace while 80 runs hang in another, from a %s",
  onVirtualTime(async (sys, _, isListed, withinMs) => {
    const start = () => [sys.forwarder(), sys.worker(HANGS, { concurrency: 16 })];
    if (!isListed) start();
    await sys.pass(5 * SECOND);
    await Promise.all(times(80, (n) => sys.widget(`hung-${n}`, { hangs: true })));
    await sys.pass(100);
    await sys.widget("single", {}, { namespace: "quiet" });
    if (isListed) start();
    await sys.until(() => sys.runs("single")[0], withinMs);
    await sys.pass(6 * SECOND);
    await sys.widget("later", {}, { namespace: "quiet" });
    await sys.until(() => sys.runs("later")[0], 100);
  }),
);

it.each([
  [{}, 14],
  [{ namespaces: [HOME] }, 16],
])(
  "runs every key of a slow namespace once, in the scope %j with %i slots",
  onVirtualTime(async (sys, scope, slots) => {
    let [running, most] = [0, 0];
    async function reconcile() {
      most = Math.max(most, ++running);
      await sys.pass(3 * SECOND);
      running--;
    }
    sys.forwarder();
    sys.worker({ name: "slow", for: Widget, reconcile }, { concurrency: 16, scope });
    await Promise.all(times(70, (n) => sys.widget(`slow-${n}`)));
    await sys.pass(20 * SECOND);
    expect([most, sys.runs().length, sys.subjects("work.>")]).toEqual([slots, 70, []]);
  }),
);

it(
  "routes an event once, however long its keys take to queue",
  onVirtualTime(async (sys) => {
    let calls = 0;
    const map = () => (calls++, times(1500, (n) => ({ name: `key-${n}` })));
    const fn = { name: "wide", for: Widget, watches: [{ kind: ConfigMap, map }], reconcile() {} };
    sys.forwarder();
    const workers = times(2, () => sys.worker(fn, { scope: { namespaces: [HOME] } }));
    await sys.pass(5 * SECOND);
    for (const worker of workers) worker.natsLatencyMs = 500;
    await sys.apply({ ...ConfigMap, metadata: { name: "all", namespace: HOME } });
    const queued = () => sys.published.filter(({ subject }) => /^work.*key-/.test(subject)).length;
    await sys.until(() => queued() >= 1500);
    await sys.pass(10 * SECOND);
    expect([calls, queued()]).toEqual([1, 1500]);
  }),
);

it(
  "spends about ten times the bytes on a primary with ten times the children",
  onVirtualTime(async (sys) => {
    async function reconcile({ metadata, spec: { children, text } }, ctx) {
      for (let n = 0; n < children; n++) {
        await ctx.apply({ ...ConfigMap, metadata: { name: `${metadata.name}-${n}` }, data: { text } });
        await sys.pass(50);
      }
      return { status: { text } };
    }
    const fn = { name: "parent", for: Widget, owns: [ConfigMap], prune: true, reconcile };
    sys.forwarder();
    const workers = [sys.worker(fn), sys.worker(fn)];
    async function bytesOfAChange(children) {
      const total = () => workers.reduce((sum, { natsBytes }) => sum + natsBytes, 0);
      let before = 0;
      for (const text of ["first", "second"]) {
        before = total();
        await sys.widget(`of-${children}`, { children, text });
        await sys.until(() => sys.find(Widget, `of-${children}`).status?.text === text, 2 * MINUTE);
        await sys.until(() => sys.subjects("work.>").length === 0);
      }
      return total() - before;
    }
    const [few, many] = [await bytesOfAChange(20), await bytesOfAChange(200)];
    expect(many / few).toBeLessThan(13);
    expect(sys.subjects("leases.key.>")).toHaveLength(2);
  }),
);

it(
  "keeps a large memo through a crash in a long run",
  onVirtualTime(async (sys) => {
    async function reconcile({ spec: { children, waitMs } }, ctx) {
      await sys.pass(waitMs);
      for (let n = 0; n < children; n++) await ctx.apply({ ...ConfigMap, metadata: { name: `child-${n}` } });
    }
    const fn = { name: "parent", for: Widget, owns: [ConfigMap], prune: true, reconcile };
    sys.forwarder();
    const first = sys.worker(fn);
    await sys.widget("large", { children: 100, waitMs: 0 });
    await sys.pass(10 * SECOND);
    await sys.widget("large", { children: 1, waitMs: 3 * SECOND });
    await sys.pass(2 * SECOND);
    expect(sys.subjects("leases.key.>")).toHaveLength(2);
    first.kill();
    sys.worker(fn);
    await sys.until(() => sys.cluster.objects(ConfigMap).length === 1, 10 * SECOND);
    await sys.until(() => sys.subjects("leases.key.>").length === 1);
  }),
);

async function explain(sys, name) {
  const bus = await sys.workers[0].connect(sys.account());
  const { subscriptions, forwarderAlive } = await readAccount(bus);
  return explainKey(
    bus,
    { subscription: subscriptions[0], forwarderAlive },
    { ...Widget, namespace: HOME, name },
  );
}

it(
  "does not explain a finished key as queued while another run hangs",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker(HANGS);
    await sys.pass(5 * SECOND);
    await sys.widget("hung", { hangs: true });
    await sys.widget("done");
    await sys.pass(4 * SECOND);
    expect([(await explain(sys, "hung")).state, (await explain(sys, "done")).state]).toEqual([
      "running",
      "idle",
    ]);
  }),
);

it(
  "explains that a key waits for a slot",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker(HANGS, { concurrency: 1 });
    await sys.widget("hung", { hangs: true });
    await sys.pass(5 * SECOND);
    await sys.widget("behind");
    await sys.pass(7 * SECOND);
    expect((await explain(sys, "behind")).obstacles).toMatchObject([{ code: "no-slot" }]);
  }),
);

it(
  "explains that a key is being deleted while its finalize waits",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker({ ...ECHO, finalize: () => ({ requeueAfter: "1h" }) });
    const widget = await sys.widget("going");
    await sys.pass(5 * SECOND);
    await sys.delete(widget);
    await sys.pass(5 * SECOND);
    expect(await explain(sys, "going")).toMatchObject({
      state: "waiting",
      obstacles: [{ code: "deleting", message: expect.stringContaining("kube-sluice.dev/echo") }],
    });
  }),
);
