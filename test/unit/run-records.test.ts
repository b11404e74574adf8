// Replay of run records that are made by hand, to place them exactly, and the bounds of a record.
import { defineExternalFunction, defineFunction } from "kube-sluice";
import { describe, expect, it } from "vitest";
import { Redactor } from "../../infra/record/redact.js";
import { decodeRecord } from "../../shared/replay/capture/format.js";
import { replay } from "../../shared/replay/engine.js";
import { RunNotes } from "../../shared/runtime/record/notes.js";

const Widget = { apiVersion: "example.com/v1", kind: "Widget" };
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
const [WIDGET, CHILD] = ["Widget.example.com n/a", "ConfigMap n/a"];

const stored = (kind, version, rest) => ({
  ...kind,
  metadata: { namespace: "n", name: "a", uid: kind.kind, resourceVersion: `${version}` },
  ...rest,
});
const event = (at, object, type = "upsert") => ({ type, at, object, partial: false });
const widget = (at, version, type?) => event(at, stored(Widget, version, { spec: { version } }), type);
const covered = [Widget, ConfigMap].map((kind) => ({ type: "covered", at: 0, kind, namespaces: ["n"] }));

/** A run from `start` to `at` that saw this version of the Widget. */
const run = (start, at, saw, fields = {}) => ({
  type: "run",
  at,
  run: {
    v: 1,
    function: "f",
    revision: "r",
    kind: Widget,
    key: { namespace: "n", name: "a" },
    why: "recorded",
    causes: [],
    durationMs: at - start,
    clock: [],
    versions: { [WIDGET]: { saw: `${saw}` } },
    calls: [],
    outcome: "reconciled",
    ...fields,
  },
});

const fn = (reconcile) => defineFunction({ name: "f", for: Widget, owns: [ConfigMap], reconcile });
const logsVersion = fn(({ spec }, ctx) => void ctx.log.info(`${spec.version}`));
const never = () => expect.unreachable();

async function play(records, code, revision = "r") {
  const steps = [];
  for await (const step of replay([[...covered, ...records]], [code], { revisions: { f: revision } }))
    steps.push(step);
  const of = (type) => steps.filter((step) => step.type === type);
  return { runs: of("run"), warnings: of("warning"), seen: of("run").map(({ logs }) => logs[0]?.message) };
}

describe("a recorded run", () => {
  it("sees the state that the live run saw, whatever the times say", async () => {
    const late = [widget(0, 1), widget(10, 2), widget(20, 3), run(25, 30, 1), run(30, 40, 3)];
    expect((await play(late, logsVersion)).seen).toEqual(["1", "3"]);
    const early = [widget(0, 1), run(5, 6, 2), widget(10, 2)];
    expect((await play(early, logsVersion)).seen).toEqual(["2"]);
  });

  it("is found thousands of events behind its start", async () => {
    const noise = Array.from({ length: 3000 }, (_, index) => event(50, stored(ConfigMap, 10 + index, {})));
    const { runs } = await play(
      [widget(0, 1), run(1, 2, 1), widget(5, 2), ...noise, run(6, 60, 2)],
      logsVersion,
    );
    expect(runs).toMatchObject([{ at: 1 }, { at: 6, matches: true }]);
  });

  it("gets someone else's change in the answer to its write, as the live run did", async () => {
    const child = (at, version, data) => event(at, stored(ConfigMap, version, { data }));
    const code = fn(async (_, ctx) => {
      const { data } = await ctx.patch({ ...ConfigMap, metadata: { name: "a" } }, { data: { own: "x" } });
      ctx.log.info(Object.keys(data).sort().join());
    });
    const versions = { [WIDGET]: { saw: "2" }, [CHILD]: { saw: "1", wrote: ["4"] } };
    const calls = [{ verb: "patch", target: CHILD, version: "4" }];
    const records = [child(0, 1, {}), widget(1, 2), child(3, 3, { other: "y" })];
    records.push(child(4, 4, { other: "y", own: "x" }), run(2, 5, 2, { versions, calls }) as never);
    expect((await play(records, code)).seen).toEqual(["other,own"]);
  });

  it("does not call the function for a primary that was deleted before its finalizer landed", async () => {
    const code = defineFunction({ name: "f", for: Widget, reconcile: never, finalize: never });
    const calls = [{ verb: "finalizer", target: `on ${WIDGET}` }];
    const records = [
      widget(0, 1),
      widget(2, 2, "delete"),
      run(1, 3, 1, { calls, outcome: "ignored" }),
      run(4, 5, 0, { versions: { [WIDGET]: {} }, outcome: "gone" }),
    ];
    expect((await play(records, code)).runs).toMatchObject([{ matches: true }, { matches: true }]);
  });

  it("does not see its own later write, when that was published together with its finalizer", async () => {
    const code = defineFunction({
      name: "f",
      for: Widget,
      finalize: never,
      async reconcile(primary, ctx) {
        if (!primary.metadata.labels) await ctx.patch(primary, { metadata: { labels: { seen: "yes" } } });
      },
    });
    const both = widget(3, 1);
    const metadata = { resourceVersion: "3", finalizers: ["kube-sluice.dev/f"], labels: { seen: "yes" } };
    Object.assign(both.object.metadata, metadata);
    const versions = { [WIDGET]: { saw: "2", wrote: ["2", "3"] } };
    const calls = [
      { verb: "finalizer", target: `on ${WIDGET}` },
      { verb: "patch", target: WIDGET, version: "3" },
    ];
    const { runs } = await play([widget(0, 1), both, run(1, 4, 2, { versions, calls })], code);
    expect(runs).toMatchObject([{ matches: true }]);
  });

  it("names a state that the capture lacks when it diverges", async () => {
    const { runs } = await play([widget(0, 1), run(5, 6, 2, { outcome: "ignored" })], logsVersion);
    expect(runs[0].diverges).toEqual({
      recorded: [`saw ${WIDGET} at version 2, which the replay did not have`, "=> ignored"],
      replayed: ["=> reconciled"],
    });
  });

  it("times out at once where the live run hung in an effect", async () => {
    const error = "the run timed out after 300 s";
    const calls = [{ verb: "effect", target: "slow", lacks: "unfinished" }];
    const code = defineFunction({
      name: "f",
      for: Widget,
      timeout: "5m",
      reconcile: (_, ctx) => ctx.effect("slow", never).catch(() => {}),
    });
    const { runs } = await play(
      [widget(0, 1), run(1, 300_001, 1, { calls, outcome: "failed", error })],
      code,
    );
    expect(runs).toMatchObject([{ error, matches: true }]);
  });

  it("answers an external function's exchange, and says so if the program has changed", async () => {
    const code = defineExternalFunction({
      name: "f",
      for: Widget,
      run: { command: ["no-such-program"], directory: "/" },
    });
    const calls = [{ verb: "effect", target: "external function", result: { requeueAfter: "1m" } }];
    const records = () => [widget(0, 1), run(1, 2, 1, { calls, againAfterMs: 60_000 })];
    expect(await play(records(), code)).toMatchObject({ runs: [{ matches: true }], warnings: [] });
    expect((await play(records(), code, "other")).warnings).toMatchObject([
      { message: expect.stringContaining("its program is not run") },
    ]);
  });

  it("is refused with the field's name if it is damaged, or of a later version", () => {
    const decode = (fields) => () => decodeRecord({ ...run(0, 1, 1, fields), at: "2030-01-01T00:00:00Z" });
    expect(decode({ calls: [{ verb: "get", target: "", objects: [{}] }] })).toThrow(
      "run.calls[0].objects[0]: must be a Kubernetes object",
    );
    expect(decode({ v: 2 })).toThrow("upgrade Sluice");
  });
});

describe("a key with records", () => {
  it("still runs for a change that no live run followed, and for a requeue that is new", async () => {
    const records = () => [widget(0, 1), run(1, 2, 1), widget(60_000, 2)];
    expect((await play(records(), logsVersion)).runs.map(({ at }) => at)).toEqual([1, 60_000]);
    const { runs } = await play(
      records(),
      fn(() => ({ requeueAfter: "25s" })),
      "other",
    );
    expect(runs.slice(0, 4).map(({ at }) => at)).toEqual([1, 25_001, 50_001, 60_000]);
  });

  it("gets no effect from another run's record, and does not run on the snapshot if it has effects", async () => {
    const calls = [{ verb: "effect", target: "call" }];
    const records = [widget(0, 1, "snapshot"), run(30_000, 30_001, 1, { calls }), widget(60_000, 2)];
    const { runs } = await play(
      records,
      fn((_, ctx) => ctx.effect("call", never)),
    );
    expect(runs).toMatchObject([
      { at: 30_000, matches: true },
      { notCaptured: true, error: expect.stringContaining('"call"') },
    ]);
  });
});

describe("a record", () => {
  const last = { at: 0, why: "", outcome: "reconciled" } as const;

  it("stays within its size, and says what it lacks", async () => {
    const notes = new RunNotes(logsVersion);
    for (let count = 0; count < 6; count++)
      await notes.call({ verb: "effect", target: "big", keep: "result" }, async () => "x".repeat(60_000));
    for (let count = 0; count < 1000; count++)
      await notes.call({ verb: "delete", target: CHILD }, async () => {});
    const account = notes.account(last);
    expect(account.calls.filter(({ lacks }) => lacks === "too large")).toHaveLength(2);
    expect(account.cut).toBe(true);
    expect(JSON.stringify(account).length).toBeLessThan(260 << 10);
  });

  it("guarantee 9: holds no value of a Secret that a reply makes, nor the hash of a write that may", async () => {
    const notes = new RunNotes(logsVersion);
    const secret = {
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "a" },
      stringData: { key: "hunter2" },
    };
    const reply = { status: { note: "it is hunter2" }, children: [secret] };
    await notes.call({ verb: "effect", target: "external function", keep: "result" }, async () => reply);
    await notes.call({ verb: "status", target: WIDGET, hash: "guessable" }, async () => {});
    const text = JSON.stringify(notes.account(last));
    expect(text).toContain('"note":"it is ***"');
    expect(text).toContain('"stringData":{"key":"sluice-placeholder"}');
    expect(text).not.toMatch(/hunter2|guessable/);
  });

  it("guarantee 9: holds no part of a value that is longer than an error may be, nor one in a selector", async () => {
    const notes = new RunNotes(logsVersion);
    const stringData = { token: "hunter2".repeat(400), tenant: "acme" };
    const secret = stored({ apiVersion: "v1", kind: "Secret" }, 1, { stringData });
    notes.saw({ ...secret, ...secret.metadata }, secret);
    await notes.call({ verb: "list", target: "Pod n tenant=acme", keep: "objects" }, async () => []);
    const thrown = new Error(`bad token ${stringData.token}`);
    expect(notes.account({ ...last, error: thrown.message.slice(0, 1024) }, thrown)).toMatchObject({
      calls: [{ target: "Pod n tenant=***" }],
      error: "bad token ***",
    });
  });

  it("under --redact, holds no hidden text that is escaped, cut short or in a selector", () => {
    const redactor = new Redactor(["spec"]);
    const hidden = { tenant: "acme", conf: 'user "root"\npass x', page: "private text. ".repeat(400) };
    const { spec } = redactor.apply(stored(Widget, 1, { spec: { ...hidden } })) as any;
    const message = `Invalid value: ${JSON.stringify(hidden.conf)}`;
    const calls = [
      { verb: "list", target: "Pod acme tenant=acme" },
      { verb: "apply", target: CHILD, error: { name: "Error", message } },
    ];
    const error = `too long: ${hidden.page}`.slice(0, 2048);
    expect(redactor.applyToRun(run(0, 1, 1, { calls, error }).run as never)).toMatchObject({
      calls: [
        { target: `Pod acme tenant=${spec.tenant}` },
        { error: { message: `Invalid value: "${spec.conf}"` } },
      ],
      error: `too long: ${spec.page}`,
    });
  });
});
