// What a list wakes, and when the cache answers it.
import { describe, expect, it, vi } from "vitest";
import { ConfigMap, HOME, onVirtualTime, SECOND, Secret, Widget } from "../support/virtual.js";

const Pod = { apiVersion: "v1", kind: "Pod" };
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Lists by the Widget's spec, and shows the names that it got. */
const lister = (kind, declares: object = { watches: [{ kind }] }) => ({
  name: "lister",
  for: Widget,
  ...declares,
  async reconcile({ spec: { options } }, ctx) {
    const listed = options ? await ctx.list(kind, options) : [];
    return { status: { names: listed.map(({ metadata }) => metadata.name).join() } };
  },
});

function helpers(sys) {
  return {
    put: (name, labels = {}, rest: object = {}, namespace = HOME) =>
      sys.apply({ ...ConfigMap, metadata: { name, namespace, labels }, ...rest }),
    shows: (name, names) =>
      sys.until(() => expect(sys.find(Widget, name).status?.names).toBe(names), 10 * SECOND),
    /** How many runs `change` causes, by key. */
    async runsAfter(change) {
      await sys.pass(2 * SECOND);
      const before = sys.runs().length;
      await change();
      await sys.pass(2 * SECOND);
      return sys
        .runs()
        .slice(before)
        .map(({ object }) => object.split("/")[1]);
    },
    /** Counts the workers' lists from now on. */
    apiLists: () => vi.spyOn(sys.cluster, "list").mock.calls,
  };
}

describe.each([false, true])("a list with cached %s", (cached) => {
  it.each([
    ["watches", { watches: [{ kind: ConfigMap }] }],
    ["owns", { owns: [ConfigMap] }],
  ])(
    "wakes its key when an object enters, changes or leaves, by %s",
    onVirtualTime(async (sys, _, declares) => {
      const { put, shows, runsAfter } = helpers(sys);
      sys.forwarder();
      times(2, () => sys.worker(lister(ConfigMap, declares)));
      const expressions = [
        { key: "app", operator: "In", values: ["db", "cache"] },
        { key: "skip", operator: "DoesNotExist" },
      ];
      await sys.widget("some", { options: { cached, selector: { matchExpressions: expressions } } });
      await sys.widget("all", { options: { cached, namespace: "*", selector: "everywhere" } });
      await shows("some", "");

      expect(await runsAfter(() => put("a", { app: "db" }))).toEqual(["some"]);
      await shows("some", "a");
      expect(await runsAfter(() => put("a", { app: "db" }, { data: { x: "1" } }))).toEqual(["some"]);
      expect(await runsAfter(() => put("b", { app: "web" }))).toEqual([]);
      expect(await runsAfter(() => put("c", { app: "db", skip: "" }))).toEqual([]);
      expect(await runsAfter(() => put("d", { app: "db" }, {}, "other"))).toEqual([]);
      expect(await runsAfter(() => put("d", { everywhere: "" }, {}, "other"))).toEqual(["all"]);
      expect(await runsAfter(() => put("b", { app: "cache" }))).toEqual(["some"]);
      await shows("some", "a,b");
      expect(await runsAfter(() => put("a"))).toEqual(["some"]);
      expect(await runsAfter(() => sys.delete(sys.find(ConfigMap, "b")))).toEqual(["some"]);
      await shows("some", "");

      await sys.widget("some", {});
      await sys.delete(sys.find(Widget, "all"));
      expect(await runsAfter(() => put("a", { app: "db", everywhere: "" }))).toEqual([]);
      expect(sys.subjects("readers.*.*.*.*")).toEqual([]);
    }),
  );

  it(
    "wakes its key when an object enters or leaves a field selector",
    onVirtualTime(async (sys) => {
      const { shows, runsAfter } = helpers(sys);
      const pod = (name, nodeName, restartPolicy = "Always") =>
        sys.apply({ ...Pod, metadata: { name, namespace: HOME }, spec: { nodeName, restartPolicy } });
      sys.forwarder();
      sys.worker(lister(Pod, { owns: [Pod] }));
      for (const node of ["n1", "n2"]) {
        const fieldSelector = `spec.nodeName=${node},spec.restartPolicy!=Never`;
        await sys.widget(node, { options: { cached, fieldSelector } });
      }
      await shows("n2", "");
      expect(await runsAfter(() => pod("a", "n1"))).toEqual(["n1"]);
      expect(await runsAfter(() => pod("b", "n1", "Never"))).toEqual([]);
      expect((await runsAfter(() => pod("a", "n2"))).sort()).toEqual(["n1", "n2"]);
      await shows("n1", "");
      await shows("n2", "a");
      expect(await runsAfter(() => pod("a", "n2", "Never"))).toEqual(["n2"]);
      await shows("n2", "");
    }),
  );

  it(
    "shows the run's own writes, and is not woken by them",
    onVirtualTime(async (sys) => {
      const { put, shows, apiLists } = helpers(sys);
      await put("old", { app: "db" });
      await put("moved", { app: "db" });
      sys.forwarder();
      sys.worker({
        ...lister(ConfigMap, { owns: [ConfigMap] }),
        async reconcile(_, ctx) {
          const options = { cached, selector: { app: "db" } };
          const [moved, old] = await ctx.list(ConfigMap, options);
          await ctx.apply({ ...ConfigMap, metadata: { name: "new", labels: { app: "db" } } });
          await ctx.patch(moved, { metadata: { labels: { app: "web" } } });
          await ctx.delete(old);
          const after = await ctx.list(ConfigMap, options);
          return { status: { names: after.map(({ metadata }) => metadata.name).join() } };
        },
      });
      await sys.pass(5 * SECOND);
      const lists = apiLists();
      await sys.widget("w");
      await shows("w", "new");
      await sys.pass(20 * SECOND);
      expect([sys.runs().length, lists.length]).toEqual([1, cached ? 0 : 2]);
    }),
  );
});

it(
  "a change costs NATS no more with 100 keys that list than with 10",
  onVirtualTime(async (sys) => {
    const { put, shows } = helpers(sys);
    sys.forwarder();
    sys.worker(lister(ConfigMap));
    const costs: number[] = [];
    for (const count of [10, 100]) {
      const options = (n) => ({ selector: { app: "db", instance: `i${n}` } });
      await Promise.all(times(count, (n) => sys.widget(`w${n}`, { options: options(n) })));
      await sys.pass(10 * SECOND);
      const stream = sys.account().stream("READERS");
      const reads = vi.spyOn(stream, "matching");
      await put(`c${count}`, { app: "db", instance: `i${count - 1}` });
      await shows(`w${count - 1}`, `c${count}`);
      costs.push(reads.mock.results.reduce((sum, { value }) => sum + 1 + value.length, 0));
      reads.mockRestore();
    }
    expect(costs[0]).toBeGreaterThan(0);
    expect(costs[1]).toBeLessThanOrEqual(costs[0]!);
  }),
);

it.each([["READERS"], ["READERS CONTROL"]])(
  "a key is woken as before, after %s was lost while no forwarder ran",
  onVirtualTime(async (sys, lost) => {
    const { put, shows } = helpers(sys);
    const forwarder = sys.forwarder();
    sys.worker(lister(ConfigMap));
    await sys.widget("w", { options: { selector: "app" } });
    await shows("w", "");
    await sys.stop(forwarder);
    for (const stream of lost.split(" ")) sys.account().wipe(stream as any);
    await sys.pass(10 * SECOND);
    sys.forwarder();
    await sys.pass(10 * SECOND);
    await put("a", { app: "db" });
    await shows("w", "a");
  }),
);

it(
  "a key that lists runs again once an older revision has left, whose workers may have dropped its events",
  onVirtualTime(async (sys) => {
    const { put, shows } = helpers(sys);
    sys.forwarder();
    // Its watch has a map, so it wakes no key for a list.
    const old = sys.worker(lister(ConfigMap, { watches: [{ kind: ConfigMap, map: () => [] }] }));
    await sys.pass(5 * SECOND);
    const next = sys.worker(lister(ConfigMap), { revision: "2" });
    await sys.until(async () => {
      await sys.widget("w", { options: { selector: "app" }, at: sys.time.now });
      await sys.pass(SECOND);
      return next.logsMatching(/^reconciled/).at(-1)?.at > sys.time.now - SECOND;
    });
    await sys.stop(next);
    await put("a", { app: "db" });
    await sys.pass(SECOND);
    sys.worker(lister(ConfigMap), { revision: "2" });
    await sys.stop(old);
    await sys.pass(20 * SECOND);
    await shows("w", "a");
  }),
);

describe("the API server answers a cached list", () => {
  async function started(sys, count = 2) {
    const { put, shows } = helpers(sys);
    await Promise.all(times(count, (n) => put(`c${1000 + n}`, { app: "db" })));
    const forwarder = sys.forwarder();
    sys.worker(lister(ConfigMap));
    await sys.pass(5 * SECOND);
    const options = { cached: true, selector: { app: "db" } };
    await sys.widget("w", { options });
    const names = times(count, (n) => `c${1000 + n}`).join();
    await shows("w", names);
    let serial = 0;
    /** Runs the key with no help from the forwarder. */
    async function run() {
      const [subscription] = sys.subjects("control.subscription.>").map((subject) => subject.split(".")[2]);
      const work = { v: 1, key: { namespace: HOME, name: "w" }, trigger: { why: "timer" } };
      const before = sys.runs().length;
      await sys.bus().publish(`work.${subscription}.fresh.${HOME}.w.${++serial}`, JSON.stringify(work));
      await sys.until(() => sys.runs().length > before);
      return sys.find(Widget, "w").status.names;
    }
    return { forwarder, names, run, options };
  }

  it(
    "not at all, if the cache is complete",
    onVirtualTime(async (sys) => {
      const lists = helpers(sys).apiLists();
      const { names, run } = await started(sys);
      expect([await run(), lists]).toEqual([names, []]);
    }),
  );

  it(
    "while no forwarder leads",
    onVirtualTime(async (sys) => {
      const { forwarder, names, run } = await started(sys);
      await sys.stop(forwarder);
      await helpers(sys).put("late", { app: "db" });
      expect(await run()).toBe(`${names},late`);
    }),
  );

  it.each([2, 150])(
    "if the cache has lost one of %i members",
    onVirtualTime(async (sys, count) => {
      const { names, run } = await started(sys, count);
      await sys.bus().purge("EVENTS", `events.${HOME}.core.ConfigMap.c1001`);
      const statuses = vi.spyOn(sys.cluster, "apply").mock.calls;
      expect([await run(), statuses]).toEqual([names, []]);
    }),
  );

  it(
    "for a new key, while a forwarder publishes a lost EVENTS again",
    onVirtualTime(async (sys) => {
      const { forwarder, names, options } = await started(sys);
      const { pages } = sys.cluster;
      vi.spyOn(sys.cluster, "pages").mockImplementation(async function* (kind: any, rest: any) {
        if (kind.kind === "ConfigMap") await sys.pass(4 * SECOND);
        yield* pages.call(sys.cluster, kind, rest);
      });
      await sys.stop(forwarder);
      await sys.bus().purge("EVENTS", "events.>");
      await sys.widget("new", { options });
      sys.forwarder();
      await sys.until(() => sys.runs("new")[0], 2 * SECOND);
      expect(sys.find(Widget, "new").status.names).toBe(names);
    }),
  );

  it(
    "of all namespaces, if the function is served only some",
    onVirtualTime(async (sys) => {
      const { put, shows } = helpers(sys);
      await put("far", {}, {}, "other");
      sys.forwarder();
      sys.worker(lister(ConfigMap), { scope: { namespaces: [HOME] } });
      await sys.pass(5 * SECOND);
      await sys.widget("w", { options: { cached: true, namespace: "*" } });
      await shows("w", "far");
    }),
  );

  it(
    "of Secrets, whose values it lacks",
    onVirtualTime(async (sys) => {
      await sys.apply({ ...Secret, metadata: { name: "s", namespace: HOME }, data: { a: "QQ==" } });
      sys.forwarder();
      sys.worker({
        ...lister(Secret),
        reconcile: async (_, ctx) => ({
          status: { names: (await ctx.list(Secret, { cached: true }))[0].data.a },
        }),
      });
      await sys.pass(5 * SECOND);
      await sys.widget("w");
      await helpers(sys).shows("w", "QQ==");
    }),
  );
});
