// The replay engine, on records made by hand. The cluster test of fidelity holds it against real servers.
import { join } from "node:path";
import fc from "fast-check";
import { defineFunction, NotCapturedError } from "kube-sluice";
import { replay as replayFile, runOnce } from "kube-sluice/testing";
import { describe, expect, it } from "vitest";
import { writeExpectation } from "../../shared/replay/compare/expectation.js";
import { effectsOf } from "../../shared/replay/compare/effects.js";
import { replay } from "../../shared/replay/engine.js";
import { Timers } from "../../shared/replay/timers.js";
import { tempDir } from "../support/cleanup.js";

const Widget = { apiVersion: "example.com/v1", kind: "Widget" };
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
const Secret = { apiVersion: "v1", kind: "Secret" };
const HOUR = 3_600_000;

const stored = (kind, version, rest = {}, metadata = {}) => ({
  ...kind,
  metadata: {
    namespace: "n",
    name: "a",
    uid: kind.kind,
    creationTimestamp: "1970-01-01T00:00:00Z",
    resourceVersion: `${version}`,
    ...metadata,
  },
  ...rest,
});
const widget = (version, text, rest = {}, metadata = {}) =>
  stored(Widget, version, { spec: { text }, ...rest }, metadata);
const owner = { ...Widget, name: "a", uid: "Widget", controller: true, blockOwnerDeletion: true };
const child = (version, text) => stored(ConfigMap, version, { data: { text } }, { ownerReferences: [owner] });
const record =
  (type) =>
  (object, at = 0) => ({ type, at, object, partial: object.kind === "Secret" });
const [snapshot, upsert, deletion] = ["snapshot", "upsert", "delete"].map(record);
const covered = [Widget, ConfigMap, Secret].map((kind) => ({
  type: "covered",
  at: 0,
  kind,
  namespaces: ["n"],
}));

const fn = (reconcile, more = {}) =>
  defineFunction({ name: "f", for: Widget, owns: [ConfigMap], reconcile, ...more });
const copying = (change = (text) => text) =>
  fn(async ({ spec }, ctx) => {
    await ctx.apply({ ...ConfigMap, metadata: { name: "a" }, data: { text: change(spec.text) } });
    return { status: { text: change(spec.text) } };
  });

async function play(records, functions, options = {}) {
  const steps: any[] = [];
  const running = replay([[...covered, ...records]], [functions].flat(), options);
  let next;
  while (!(next = await running.next()).done) steps.push(next.value);
  const of = (type) => steps.filter((step) => step.type === type);
  const changes = of("run").flatMap(({ writes }) => writes.filter(({ unchanged }) => !unchanged));
  const left = (kind) => next.value.find((object) => object.kind === kind.kind);
  return {
    steps,
    runs: of("run"),
    events: of("event"),
    unsettled: of("unsettled"),
    warnings: of("warning"),
    changes,
    left,
  };
}

describe("a capture that holds the recorded controller's writes", () => {
  // The second edit came before the first one's writes were seen.
  const capture = [
    upsert(widget(1, "one")),
    upsert(child(2, "one"), 10),
    upsert(widget(3, "one", { status: { text: "one" } }), 20),
    upsert(widget(4, "two", { status: { text: "one" } }), 1000),
    upsert(widget(5, "three", { status: { text: "one" } }), 1001),
    upsert(child(6, "two"), 1010),
    upsert(child(7, "three"), 1020),
    upsert(widget(8, "three", { status: { text: "three" } }), 1030),
  ];

  it("wakes the same code for none of them, and ends as the cluster did", async () => {
    const { runs, left } = await play(capture, copying());
    expect(runs.map(({ event }) => event)).toEqual([1, 4, 5]);
    expect([left(ConfigMap), left(Widget)]).toEqual([capture[6]!.object, capture[7]!.object]);
  });

  it("does not undo what other code writes", async () => {
    const { runs, left } = await play(
      capture,
      copying((text) => text.toUpperCase()),
    );
    expect(runs.map(({ event }) => event)).toEqual([1, 4, 5]);
    expect([left(ConfigMap).data, left(Widget).status]).toEqual([{ text: "THREE" }, { text: "THREE" }]);
  });

  it("keeps a status that the recorded controller spoilt, and takes the rest", async () => {
    const spoilt = widget(4, "one", { status: { text: "wrong", other: 1 } });
    const { left } = await play([...capture.slice(0, 3), upsert(spoilt, HOUR)], copying());
    expect(left(Widget).status).toEqual({ text: "one", other: 1 });
  });

  it("still shows someone else's edit of a child, and its repair", async () => {
    const { changes } = await play([...capture.slice(0, 3), upsert(child(4, "edited"), HOUR)], copying());
    expect(changes.at(-1)).toMatchObject({
      before: { data: { text: "edited" } },
      after: { data: { text: "one" } },
    });
  });

  it("changes nothing in a converged snapshot", async () => {
    const records = [capture[2]!.object, capture[1]!.object].map((object) => snapshot(object));
    expect(await play(records, copying())).toMatchObject({ runs: [{ event: 0 }], changes: [] });
  });

  it("stops at an event, and narrows to a key", async () => {
    expect((await play(capture, copying(), { until: 4 })).left(ConfigMap).data.text).toBe("two");
    expect((await play(capture, copying(), { only: () => false })).runs).toEqual([]);
  });
});

describe("the clock", () => {
  const input = [snapshot(widget(1, "one"))];

  it("fires timers in order between events, and lets a harmless requeue rest", async () => {
    const { runs, unsettled } = await play(
      [...input, upsert(widget(2, "two"), 2.5 * HOUR)],
      fn(() => ({ requeueAfter: "1h" })),
    );
    expect(runs.map(({ at }) => at / HOUR)).toEqual([0, 1, 2, 2.5, 3.5, 4.5, 5.5]);
    expect(unsettled).toEqual([]);
  });

  it.each([
    ["changes something", (_, ctx) => ({ status: { at: ctx.now() }, requeueAfter: "1s" })],
    ["fails (no)", () => Promise.reject(new Error("no"))],
  ])("reports a function that for ever %s", async (reason, reconcile) => {
    expect((await play(input, fn(reconcile))).unsettled).toMatchObject([
      { reason: expect.stringContaining(reason) },
    ]);
  });

  it("waits only once for a function that hangs", async () => {
    const { runs, unsettled } = await play(
      input,
      fn(() => new Promise(() => {}), { timeout: "1ms" }),
    );
    expect(runs).toMatchObject([{ outcome: "failed" }]);
    expect(unsettled).toMatchObject([{ reason: expect.stringContaining("timed out") }]);
  });

  it("reports two functions that fight", async () => {
    const rival = (name) =>
      fn(
        async (_, ctx) => {
          await ctx.get(ConfigMap, { name: "a" });
          await ctx.apply({ ...ConfigMap, metadata: { name: "a" }, data: { name } });
        },
        { name, watches: [{ kind: ConfigMap }] },
      );
    expect((await play(input, [rival("x"), rival("y")])).unsettled).toMatchObject([
      { reason: expect.stringMatching(/[xy] n\/a changed ConfigMap n\/a/) },
    ]);
  });

  it("crosses a year of requeues that never wait", async () => {
    const { warnings, events } = await play(
      [...input, upsert(widget(2, "two"), 8760 * HOUR)],
      fn(() => ({ requeueAfter: 0 })),
    );
    expect([warnings.length, events.length]).toEqual([1, 1]);
  });

  it("keeps timers in order, however they are set and cleared", () => {
    const operations = fc.array(fc.tuple(fc.nat(15), fc.option(fc.nat(9))), { size: "medium" });
    fc.assert(
      fc.property(operations, (list) => {
        const [timers, model, fired] = [new Timers(), new Map(), [] as unknown[]];
        for (const [key, at] of list) {
          model.delete(key);
          if (at === null) timers.clear(key);
          else timers.set(key, model.set(key, at).get(key));
        }
        for (let first; (first = timers.first); timers.clear(first.owner))
          fired.push([first.owner, first.at]);
        expect(fired).toEqual([...model].sort((a, b) => a[1] - b[1]));
      }),
      { seed: 1 },
    );
  });
});

it.each([
  ["Pod in namespace n", (ctx) => ctx.get({ apiVersion: "v1", kind: "Pod" }, { name: "a" })],
  ["ConfigMap in all namespaces", (ctx) => ctx.list(ConfigMap, { namespace: "*" })],
  ["only its metadata", (ctx) => ctx.get(ConfigMap, { name: "a" })],
  ["--can", (ctx) => ctx.can({ serviceAccount: { namespace: "n", name: "a" }, verb: "get", kind: Secret })],
])("throws NotCapturedError, once, naming %s", async (message, read) => {
  const thrown: unknown[] = [];
  const { runs } = await play(
    [snapshot(widget(1, "one")), { ...snapshot(stored(ConfigMap, 2)), partial: true }],
    fn((_, ctx) => read(ctx).catch((error) => Promise.reject((thrown[0] = error)))),
  );
  expect(thrown[0]).toBeInstanceOf(NotCapturedError);
  expect(runs).toMatchObject([{ notCaptured: true, error: expect.stringContaining(message) }]);
});

describe("Secrets", () => {
  it("read as placeholders under any key, which change with the Secret", async () => {
    const { runs } = await play(
      [snapshot(widget(1, "one")), snapshot(stored(Secret, 2)), upsert(stored(Secret, 3), 5)],
      fn(async (_, ctx) => ctx.log.info(atob((await ctx.get(Secret, { name: "a" })).data.token)), {
        watches: [{ kind: Secret }],
      }),
    );
    expect(runs.map(({ logs }) => logs[0].message)).toEqual([
      "sluice-placeholder:n/a@2/token",
      "sluice-placeholder:n/a@3/token",
    ]);
  });

  it("keep the values written, and show none, so that two replays give the same bytes", async () => {
    const random = fn(async (_, ctx) => {
      const password = btoa(`${Math.random()}`);
      const secret = await ctx.apply({
        ...Secret,
        metadata: { name: "a", annotations: { password } },
        data: { password },
      });
      await ctx.patch(secret, [{ op: "add", path: "/data/more", value: password }]);
      await ctx.patch(secret, { stringData: { password } });
      ctx.event({ reason: "Made", message: "a password" });
      return { status: { kept: (await ctx.get(Secret, { name: "a" })).data.more === password } };
    });
    const [one, two] = [
      await play([snapshot(widget(1, ""))], random),
      await play([snapshot(widget(1, ""))], random),
    ];
    expect(JSON.stringify(one.steps)).toBe(JSON.stringify(two.steps));
    expect(one.left(Widget).status.kept).toBe(true);
    expect(one.changes[2].after.data).toEqual({ more: "(hidden)", password: "(hidden, changed)" });
  });
});

it("finalizes an object that the recorded cluster deleted outright, and collects its children", async () => {
  const finalizing = { ...copying(), finalize: () => {} };
  const { runs, left } = await play([snapshot(widget(1, "one")), deletion(widget(2, "one"), 5)], finalizing);
  expect(runs.map(({ outcome }) => outcome)).toEqual(["reconciled", "finalized", "gone"]);
  expect([left(Widget), left(ConfigMap)]).toEqual([undefined, undefined]);
});

describe("the API in memory", () => {
  const Deployment = { apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "a" } };
  const withContainers = (...containers) => ({ template: { spec: { containers } } });

  it("removes the fields that a manager drops, and keeps defaults and those of others", async () => {
    const sidecar = { name: "sidecar", image: "s" };
    const spec = {
      replicas: 3,
      ...withContainers({ name: "app", image: "1", imagePullPolicy: "Always" }, sidecar),
    };
    const { get } = await runOnce(
      fn(async (_, ctx) => {
        await ctx.apply({
          ...Deployment,
          spec: { paused: true, ...withContainers({ name: "app", args: ["x"] }, { name: "old" }) },
        });
        await ctx.apply({
          ...Deployment,
          spec: withContainers({ name: "app", image: "2" }),
          status: { replicas: 9 },
        });
      }),
      [
        { ...Widget, metadata: { name: "a" } },
        { ...Deployment, spec, status: { replicas: 3 } },
      ],
    );
    const { metadata, ...after } = get(Deployment, { name: "a" })!;
    expect(after.spec).toEqual({
      replicas: 3,
      ...withContainers({ name: "app", image: "2", imagePullPolicy: "Always" }, sidecar),
    });
    expect([metadata.generation, after.status]).toEqual([3, { replicas: 3 }]);
  });

  it.each([
    [409, (object, ctx) => ctx.patch(object, { metadata: { resourceVersion: "0" } })],
    [409, (object, ctx) => ctx.patch({ ...object, metadata: { name: "a", uid: "other" } }, {})],
    [404, (_, ctx) => ctx.patch(Deployment, {})],
    [422, (object, ctx) => ctx.patch(object, [{ op: "remove", path: "/nothing" }])],
  ])("refuses with %i", async (code, reconcile) => {
    expect(await runOnce(fn(reconcile), [widget(1, "one")])).toMatchObject({ error: { code }, writes: [] });
  });
});

it("holds a file against a saved expectation, and shows how other code differs", async () => {
  const dir = tempDir({ "input.json": JSON.stringify(widget(1, "one")) });
  const [input, saved] = [join(dir, "input.json"), join(dir, "expected.json")];
  const first = await replayFile(input, copying());
  expect(first.get(ConfigMap, { name: "a" })?.data).toEqual({ text: "one" });
  await writeExpectation(saved, await effectsOf(first.runs));
  await replayFile(input, copying(), { expect: saved });
  await expect(
    replayFile(
      input,
      copying(() => "other"),
      { expect: saved },
    ),
  ).rejects.toThrow(/apply ConfigMap n\/a[^]*other/);
});

it("warns a test of a read that its file cannot answer", async () => {
  const input = join(tempDir({ "input.json": JSON.stringify(widget(1, "one")) }), "input.json");
  const { warnings } = await replayFile(
    input,
    fn((_, ctx) => ctx.get(Secret, { name: "a" })),
  );
  expect(warnings).toEqual([expect.stringContaining("does not cover Secret")]);
});

it("gives the default namespace to a manifest that has a uid", async () => {
  const { get } = await runOnce(copying(), [
    { ...Widget, metadata: { name: "a", uid: "u" }, spec: { text: "one" } },
  ]);
  expect(get(Widget, { name: "a" })?.metadata.namespace).toBe("default");
});

it("applies a soft-owned child where the input covers nothing", async () => {
  const { runs } = await play(
    [snapshot(widget(1, "one"))],
    fn(async (_, ctx) => {
      await ctx.apply({ ...ConfigMap, metadata: { name: "a", namespace: "far" } }, { owner: "soft" });
    }),
  );
  expect(runs).toMatchObject([{ outcome: "reconciled", writes: [{ ref: { namespace: "far" } }] }]);
});

it("wakes a key for what enters, changes in or leaves its list, and for nothing else", async () => {
  const map = (version, name, app, text = "") =>
    stored(ConfigMap, version, { data: { text } }, { name, uid: name, labels: { app } });
  const lister = fn(async (_, ctx) => {
    const listed = await ctx.list(ConfigMap, { selector: { app: "db" }, cached: true });
    ctx.log.info(listed.map(({ metadata, data }) => metadata.name + data.text).join());
  });
  const { runs } = await play(
    [
      upsert(widget(1, "one")),
      upsert(map(2, "x", "db"), 1000),
      upsert(map(3, "y", "web"), 2000),
      upsert(map(4, "x", "db", "!"), 3000),
      upsert(map(5, "x", "web"), 4000),
      deletion(map(6, "x", "web"), 5000),
    ],
    lister,
  );
  expect(runs.map(({ logs }) => logs[0].message)).toEqual(["", "x", "x!", ""]);
});
