// `every`, `backoff` and `runsPerSecond` as options, and in a replay and the test kit.
import { defineExternalFunction, defineFunction } from "kube-sluice";
import { runOnce } from "kube-sluice/testing";
import { describe, expect, it } from "vitest";
import { effectsOf } from "../../shared/replay/compare/effects.js";
import { replay } from "../../shared/replay/engine.js";

const Widget = { apiVersion: "example.com/v1", kind: "Widget" };
const [MINUTE, HOUR] = [60_000, 3_600_000];
const fn = (more) => defineFunction({ name: "f", for: Widget, reconcile() {}, ...more });

const widget = (version: number) => ({
  ...Widget,
  metadata: { namespace: "n", name: "a", uid: "u", resourceVersion: `${version}` },
  spec: { version },
});
const change = (at: number, version: number) => ({
  type: "upsert",
  at,
  object: widget(version),
  partial: false,
});
const recorded = (at: number, calls: object[] = []) => ({
  type: "run",
  at,
  run: {
    ...{ v: 1, function: "f", revision: "r", kind: Widget, key: { namespace: "n", name: "a" } },
    ...{ why: "timer", causes: [], durationMs: 0, clock: [], outcome: "reconciled", calls },
    versions: { "Widget.example.com n/a": { saw: "1" } },
  },
});

async function play(records, code) {
  const steps: any[] = [];
  const covered = { type: "covered", at: 0, kind: Widget, namespaces: ["n"] };
  for await (const step of replay([[covered, ...records]], [code], { revisions: { f: "r" } }))
    if (step.type !== "event") steps.push(step);
  return steps;
}
const minutesOf = (steps) => steps.map(({ type, at }) => (type === "run" ? at / MINUTE : type));

describe("the options", () => {
  it.each([
    [{ every: "10" }, 'every must be a duration above zero, such as "30s" or "10m", not "10"'],
    [{ every: 0 }, "every must be a duration above zero"],
    [{ every: "-1m" }, "every must be a duration above zero"],
    [{ every: Infinity }, "every must be a duration above zero"],
    [{ backoff: "1s" }, "backoff must be an object with first, max"],
    [{ backoff: { min: "1s" } }, 'backoff has no option "min" (it has first, max)'],
    [{ backoff: { first: 0 } }, "backoff.first must be a duration above zero"],
    [{ backoff: { first: "1m", max: "1s" } }, "backoff.max must not be less than first"],
    [{ runsPerSecond: "5" }, 'runsPerSecond must be a number from 0.00001 up, such as 10 or 0.5, not "5"'],
    [{ runsPerSecond: 0 }, "runsPerSecond must be a number"],
    [{ runsPerSecond: NaN }, "runsPerSecond must be a number"],
  ])("name what is wrong: %j", (given, message) => expect(() => fn(given)).toThrow(message));

  it("are an external function's too", () => {
    const run = { command: ["true"], directory: "/" };
    const pacing = { every: "1m", backoff: { max: "1h" }, runsPerSecond: 0.5 };
    const external = defineExternalFunction({ name: "f", for: Widget, run, ...pacing });
    expect(external).toMatchObject({ every: MINUTE, backoff: { max: HOUR }, runsPerSecond: 0.5 });
  });
});

describe("a replay", () => {
  it("runs at the interval with no jitter, and rests three intervals past the end, whatever they write", async () => {
    const stamps = fn({ every: "10m", reconcile: (_, ctx) => ({ status: { at: ctx.now().getTime() } }) });
    const records = [change(0, 1), change(25 * MINUTE, 2)];
    const steps = await play(records, stamps);
    expect(minutesOf(steps)).toEqual([0, 10, 20, 25, 35, 45, 55]);
    expect(await play(records, stamps)).toEqual(steps);
  });

  it("does not count the interval as something that the function returned", async () => {
    const effects = async (every) => effectsOf(await play([change(0, 1)], fn({ every })));
    expect(await effects("10m")).toEqual(await effects(undefined));
  });

  it("follows the recorded runs, with their jitter, and adds none", async () => {
    const records = [change(0, 1), ...[0, 9, 18.5].map((minutes) => recorded(minutes * MINUTE))];
    const steps = await play(records, fn({ every: "10m" }));
    expect(minutesOf(steps)).toEqual([0, 9, 18.5]);
    expect(steps.every(({ matches }) => matches)).toBe(true);
  });

  it("makes no run at the interval that no record could answer", async () => {
    const calls = [{ verb: "effect", target: "ask", result: 1 }];
    const changed = fn({
      every: "1m",
      reconcile: async (_, ctx) => ({ status: { answer: await ctx.effect("ask", () => 0) } }),
    });
    const steps = await play([change(0, 1), recorded(0, calls), recorded(9 * MINUTE, calls)], changed);
    expect(steps.map(({ outcome }) => outcome)).toEqual(["reconciled", "reconciled"]);
  });

  it("does not wait for the limit of runs a second, since it reaches no outside system", async () => {
    const steps = await play([change(0, 1), change(MINUTE, 2)], fn({ runsPerSecond: 0.001 }));
    expect(minutesOf(steps)).toEqual([0, 1]);
  });

  it("retries by the function's backoff", async () => {
    const failing = fn({ backoff: { first: "1m", max: "4m" }, reconcile: () => Promise.reject(new Error()) });
    const minutes = minutesOf(await play([change(0, 1)], failing));
    expect([minutes.slice(0, 5), minutes.at(-1)]).toEqual([[0, 1, 3, 7, 11], "unsettled"]);
  });
});

it("runOnce gives what the function returned, and when the key would run again", async () => {
  const once = (reconcile) => runOnce(fn({ every: "10m", backoff: { first: "3s" }, reconcile }), [widget(1)]);
  expect(await once(() => {})).toMatchObject({ requeueAfter: undefined, nextRunAfter: 10 * MINUTE });
  expect(await once(() => ({ requeueAfter: "1h" }))).toMatchObject({
    requeueAfter: HOUR,
    nextRunAfter: 10 * MINUTE,
  });
  expect(await once(() => Promise.reject(new Error()))).toMatchObject({ nextRunAfter: 3000 });
});
