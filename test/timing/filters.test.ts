// `selector` and `metadataOnly`: what enters a team's account, and what wakes a key.
import { expect, it } from "vitest";
import { refOf } from "../../shared/api/objects.js";
import { defineFunction } from "../../shared/index.js";
import {
  ConfigMap,
  ECHO,
  HOME,
  onVirtualTime,
  SECOND,
  type VirtualSystem,
  Widget,
} from "../support/virtual.js";

/** Long enough for a message that every consumer has read to be deleted. */
const CLEARED_MS = 12 * SECOND;

const put = (sys: VirtualSystem, name: string, labels: object, text = "one", more = {}) =>
  sys.apply({ ...ConfigMap, metadata: { name, namespace: HOME, labels, ...more }, data: { text } });
const stored = (sys: VirtualSystem, kind = "ConfigMap") =>
  sys
    .stored(`events.*.*.${kind}.*`)
    .map(({ object }) => object.metadata.name)
    .sort();
const published = (sys: VirtualSystem, name: string) =>
  sys.events().filter(({ object }) => object.metadata.name === name);

/** Copies the text of the ConfigMap `spec.from` into its status. */
const reader = (watch: object, name = "reader") => ({
  name,
  for: Widget,
  watches: [{ kind: ConfigMap, ...watch }],
  async reconcile({ spec }, ctx) {
    return { status: { [name]: (await ctx.get(ConfigMap, { name: spec.from }))?.data.text ?? "none" } };
  },
});

it.each([
  ["its readers", {}],
  ["the keys of its map", { map: ({ data }) => (data.text ? [{ name: "a" }] : []) }],
])(
  "an object wakes %s as it enters, changes in and leaves a selector, and is otherwise never sent",
  onVirtualTime(async (sys, _, watch) => {
    await put(sys, "input", { app: "web" });
    await put(sys, "noise", {});
    sys.forwarder();
    const worker = sys.worker(reader({ selector: { app: "db" }, ...watch }));
    await sys.widget("a", { from: "input" });
    async function after(labels: object, text: string) {
      await put(sys, "input", labels, text);
      await sys.pass(SECOND);
      return sys.find(Widget, "a").status.reader;
    }
    await sys.pass(3 * SECOND);
    expect([await after({ app: "web" }, "outside"), published(sys, "input")]).toEqual(["one", []]);
    expect(await after({ app: "db" }, "entered")).toBe("entered");
    expect(await after({ app: "db" }, "inside")).toBe("inside");
    expect(await after({}, "left")).toBe("left");
    // The message that says so is still there, and must not be read as the object.
    expect([await after({}, "later"), stored(sys)]).toEqual(["left", ["input"]]);
    await sys.widget("a", { from: "input", again: true });
    await sys.pass(CLEARED_MS);
    expect([sys.find(Widget, "a").status.reader, stored(sys), sys.buried()]).toEqual(["later", [], []]);
    expect([published(sys, "input").length, published(sys, "noise")]).toEqual([3, []]);
    expect(worker.logs.filter(({ level }) => level >= 40)).toEqual([]);
  }),
);

it(
  "an object that enters and leaves at once, or while no forwarder runs, still wakes the keys of both states",
  onVirtualTime(async (sys) => {
    let forwarder = sys.forwarder();
    sys.worker({ ...reader({ selector: "for", map: ({ metadata }) => [{ name: metadata.labels.for }] }) });
    for (const name of ["a", "b"]) await sys.widget(name, { from: "input" });
    await put(sys, "input", { for: "a" });
    await sys.pass(3 * SECOND);
    const texts = () => ["a", "b"].map((name) => sys.find(Widget, name).status.reader);
    forwarder.laggingKind = "ConfigMap";
    await put(sys, "input", { for: "b" }, "two");
    await put(sys, "input", {}, "three");
    forwarder.laggingKind = undefined;
    await sys.pass(SECOND);
    expect(texts()).toEqual(["three", "three"]);

    await put(sys, "input", { for: "a" }, "four");
    await sys.pass(SECOND);
    await sys.stop(forwarder);
    await put(sys, "input", {}, "five");
    forwarder = sys.forwarder();
    await sys.until(() => texts()[0] === "five");
    expect(sys.buried()).toEqual([]);
  }),
);

it(
  "metadataOnly sends annotations and no body, map needs no read, and ctx.get gives the whole object",
  onVirtualTime(async (sys) => {
    const given: object[] = [];
    sys.forwarder();
    const map = (object) => (given.push(object), [{ name: object.metadata.annotations.for }]);
    const worker = sys.worker(reader({ metadataOnly: true, map }));
    await sys.widget("a", { from: "input" });
    await sys.pass(3 * SECOND);
    const reads = () =>
      worker.requests.filter(({ verb, kind }) => verb === "get" && kind === "ConfigMap").length;
    await put(sys, "other", {}, "private", { annotations: { for: "nobody" } });
    const before = reads();
    await sys.pass(SECOND);
    expect(reads()).toBe(before);
    await put(sys, "input", {}, "wanted", { annotations: { for: "a" } });
    await sys.until(() => sys.find(Widget, "a").status.reader === "wanted");
    expect(given.map(Object.keys)).toEqual(Array(2).fill(["apiVersion", "kind", "metadata"]));
    expect(JSON.stringify(sys.published)).not.toContain("private");
  }),
);

it(
  "a team gets what any of its functions wants, each wakes for its own, and a cached list is never short",
  onVirtualTime(async (sys) => {
    for (const app of ["db", "web", "cache"]) await put(sys, app, { app });
    sys.forwarder();
    sys.worker(reader({ selector: "app=db" }));
    await sys.widget("a", { from: "web" });
    await sys.pass(3 * SECOND);
    expect(stored(sys)).toEqual(["db"]);

    const counts: number[] = [];
    const counter = (watch: object) => ({
      ...reader(watch, "counter"),
      reconcile: async (_, ctx) => void counts.push((await ctx.list(ConfigMap, { cached: true })).length),
    });
    // A new revision keeps its grant, so only the forwarder's own word says that the cache is not whole yet.
    const narrow = sys.worker(counter({ selector: "app=web", metadataOnly: true }));
    await sys.pass(3 * SECOND);
    expect(sys.stored("events.*.*.ConfigMap.*").map(({ partial }) => partial)).toEqual([false, true]);
    await sys.stop(narrow);
    const whole = sys.worker(counter({}), { revision: "2" });
    await sys.pass(10 * SECOND);
    await put(sys, "web", { app: "web" }, "two");
    await sys.pass(SECOND);
    expect([stored(sys), sys.find(Widget, "a").status.reader]).toEqual([["cache", "db", "web"], "one"]);
    const lists = whole.requests.filter(({ verb }) => verb === "list").length;
    await put(sys, "web", { app: "web" }, "three");
    await sys.pass(SECOND);
    expect(whole.requests.filter(({ verb }) => verb === "list")).toHaveLength(lists);

    await sys.stop(whole);
    sys.worker(counter({ selector: "app=db" }), { revision: "3" });
    await sys.pass(10 * SECOND + CLEARED_MS);
    expect([stored(sys), sys.buried(), new Set(counts)]).toEqual([["db"], [], new Set([3])]);
  }),
);

it(
  "a primary that leaves is still finalized, its soft child goes with it, and one that never matched is never sent",
  onVirtualTime(async (sys) => {
    let forwarder = sys.forwarder();
    const reconcile = async ({ metadata: { name } }, ctx) =>
      void (await ctx.apply({ ...ConfigMap, metadata: { name, namespace: "away" } }, { owner: "soft" }));
    sys.worker([
      { ...ECHO, name: "final", selector: "by=final", reconcile, finalize() {} },
      { ...ECHO, name: "plain", selector: "by=plain", reconcile },
    ]);
    for (const by of ["final", "plain", "nobody"]) await sys.widget(by, {}, { labels: { by } });
    await sys.pass(3 * SECOND);
    for (const name of ["final", "plain"]) await sys.widget(name, {}, { labels: {} });
    await sys.pass(CLEARED_MS);
    await sys.stop(forwarder);
    forwarder = sys.forwarder();
    await sys.pass(CLEARED_MS);
    const sent = published(sys, "plain").length;
    await sys.widget("plain", { text: "unseen" }, { labels: {} });
    await sys.pass(SECOND);
    expect([published(sys, "plain").length, sys.cluster.objects(ConfigMap).length]).toEqual([sent, 2]);

    for (const widget of sys.cluster.objects(Widget)) await sys.cluster.delete(refOf(widget), {});
    await sys.pass(SECOND);
    expect([sys.cluster.objects(Widget), sys.cluster.objects(ConfigMap)]).toEqual([[], []]);
    await sys.pass(CLEARED_MS);
    expect([published(sys, "nobody"), stored(sys, "Widget"), sys.subjects("leases.key.>")]).toEqual([
      [],
      [],
      [],
    ]);
  }),
);

it(
  "a child that loses its label wakes its owner, which puts it back, and a selector that no forwarder can read gets everything",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker({
      ...ECHO,
      owns: [{ kind: ConfigMap, selector: "own" }],
      prune: true,
      reconcile: async (_, ctx) =>
        void (await ctx.apply({ ...ConfigMap, metadata: { name: "child", labels: { own: "" } } })),
    });
    await Promise.all([sys.widget("a"), put(sys, "noise", {})]);
    await sys.pass(3 * SECOND);
    const { metadata } = sys.find(ConfigMap, "child");
    await sys.cluster.patch(
      refOf(sys.find(ConfigMap, "child")),
      { metadata: { labels: null } },
      { manager: "user" },
    );
    await sys.pass(SECOND);
    expect(sys.find(ConfigMap, "child").metadata).toMatchObject({ uid: metadata.uid, labels: { own: "" } });
    expect(stored(sys)).toEqual(["child"]);

    const [subject] = sys.subjects("control.subscription.>");
    const filters = { ConfigMap: [{ selector: "a in (" }] };
    sys.account().publish(subject!, JSON.stringify({ ...sys.stored(subject!)[0], filters }));
    await sys.until(() => stored(sys).includes("noise"));
  }),
);

it.each([
  [{ watches: [{ kind: ConfigMap, selector: "a in (" }] }, /watches\[0\].selector is a bad label selector/],
  [{ owns: [{ kind: ConfigMap, metadataOnly: "yes" }] }, /owns\[0\].metadataOnly must be true or false/],
  [{ owns: [{ kind: ConfigMap, selectr: "a" }] }, /owns\[0\] has no option "selectr"/],
  [{ owns: [{ ...ConfigMap, selector: "a" }] }, /owns\[0\] must be \{ kind, selector, metadataOnly \}/],
])("refuses %j", (options, message) =>
  expect(() => defineFunction({ ...ECHO, ...options } as any)).toThrow(message),
);
