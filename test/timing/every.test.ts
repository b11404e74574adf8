// `every` and `backoff`: when a key runs again with no change.
import { expect, it } from "vitest";
import { explanationText } from "../../infra/cli/explain/text.js";
import { TerminalError } from "../../shared/api/errors.js";
import { readExplanation } from "../../shared/inspect/explain.js";
import { HOME, HOUR, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const PERIODIC = {
  name: "periodic",
  for: Widget,
  every: "10s",
  reconcile({ spec }) {
    if (spec.terminal) throw new TerminalError("never");
    if (spec.fails) throw new Error("the outside system is down");
    return { requeueAfter: spec.again };
  },
};
/** What the requests between a timer and the end of its run take. */
const TRANSIT_MS = 50;

const gapsOf = (runs): number[] => runs.slice(1).map(({ at }, index) => at - runs[index].at);
function expectGaps(runs, fromMs: number, toMs: number): void {
  expect(runs.length).toBeGreaterThan(2);
  expect(Math.min(...gapsOf(runs))).toBeGreaterThanOrEqual(fromMs);
  expect(Math.max(...gapsOf(runs))).toBeLessThanOrEqual(toMs + TRANSIT_MS);
}

it(
  "runs each key at the interval or a tenth sooner, whatever the replicas' clocks say, and spreads the keys",
  onVirtualTime(async (sys) => {
    const names = Array.from({ length: 20 }, (_, index) => `w${index}`);
    for (const name of names) await sys.widget(name);
    sys.forwarder();
    for (const skewMs of [HOUR, -HOUR]) sys.worker(PERIODIC, { skewMs });
    await sys.pass(55 * SECOND);
    for (const name of names) expectGaps(sys.runs(name), 9 * SECOND, 10 * SECOND);
    const fifths = names.map((name) => sys.runs(name)[4].at);
    expect(Math.max(...fifths) - Math.min(...fifths)).toBeGreaterThan(SECOND);
  }),
);

it(
  "takes the sooner of the interval and requeueAfter, and counts from the last run",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker(PERIODIC);
    await Promise.all([sys.widget("sooner", { again: "2s" }), sys.widget("later", { again: "1h" })]);
    for (let edit = 0; edit < 7; edit++, await sys.pass(5 * SECOND)) await sys.widget("edited", { edit });
    expectGaps(sys.runs("sooner"), 2 * SECOND, 2 * SECOND);
    expectGaps(sys.runs("later"), 9 * SECOND, 10 * SECOND);
    expect(sys.runs("edited")).toHaveLength(7);
  }),
);

it(
  "stops for a terminal error, an object that is not selected, and one that is being deleted",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker({ ...PERIODIC, selector: "!off", finalize() {} });
    const dying = await sys.widget("dying", {}, { finalizers: ["example.com/other"] });
    const [, , gone] = await Promise.all(["terminal", "off", "gone"].map((name) => sys.widget(name)));
    await sys.until(() => sys.subjects("timers.>").length === 4);

    await sys.widget("terminal", { terminal: true });
    await sys.widget("off", {}, { labels: { off: "yes" } });
    await Promise.all([sys.delete(dying), sys.delete(gone)]);
    await sys.pass(SECOND);
    expect(sys.subjects("timers.>")).toEqual([]);

    await sys.widget("terminal", { terminal: false });
    await sys.pass(25 * SECOND);
    expectGaps(sys.runs("terminal").slice(2), 9 * SECOND, 10 * SECOND);
  }),
);

it(
  "is no backlog until it is due, and then waits for a worker",
  onVirtualTime(async (sys) => {
    await sys.widget("a");
    sys.forwarder();
    const start = () => sys.worker({ ...PERIODIC, every: "1m" }, { idleExitMs: SECOND });
    await start().ended;
    await sys.pass(45 * SECOND);
    expect(sys.subjects("work.>")).toEqual([]);
    await sys.until(() => sys.subjects("work.>").length === 1, 15 * SECOND);
    await start().ended;
    expect(sys.runs()).toMatchObject([{}, { why: "timer" }]);
    expect(sys.subjects("timers.>")).toHaveLength(1);
  }),
);

it.each([undefined, "TIMERS"] as const)(
  "goes on after NATS has lost its store, or only one stream (%s)",
  onVirtualTime(async (sys, stream) => {
    await sys.widget("a");
    const processes = [sys.forwarder(), sys.worker(PERIODIC)];
    await sys.pass(5 * SECOND);
    for (const process of processes) process.disconnect();
    sys.account().wipe(stream);
    for (const process of processes) process.reconnect();
    await sys.pass(45 * SECOND);
    expectGaps(sys.runs().slice(-3), 9 * SECOND, 10 * SECOND);
  }),
);

it(
  "a new interval holds at once, and none ends the timers, even if the version is pinned",
  onVirtualTime(async (sys) => {
    await sys.widget("a");
    sys.forwarder();
    const hourly = sys.worker({ ...PERIODIC, every: "1h" });
    await sys.until(() => sys.runs().length === 1);
    await sys.stop(hourly);
    const often = sys.worker(PERIODIC);
    await sys.pass(35 * SECOND);
    expectGaps(sys.runs().slice(1), 9 * SECOND, 10 * SECOND);
    await sys.stop(often);
    sys.worker({ ...PERIODIC, every: undefined });
    await sys.until(() => sys.subjects("timers.>").length === 0, SECOND);
  }),
);

it(
  "explain says that the next run is at the interval",
  onVirtualTime(async (sys) => {
    await sys.widget("a");
    sys.forwarder();
    sys.worker(PERIODIC);
    await sys.until(() => sys.runs().length === 2);
    const asked = { kind: "widget", namespace: HOME, name: "a" };
    const explanation = await readExplanation(sys.bus(), asked);
    expect(explanation.functions[0]!.key).toMatchObject({ state: "waiting", next: { why: "interval" } });
    expect(explanationText(asked, [{ name: null, ...explanation }])).toMatch(
      /Because: +its timer was due\n.*\n +Next run: .*, at the function's interval/,
    );
  }),
);

it(
  "a function's backoff doubles from first to max, across replicas, and a success resets it",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    const fn = { ...PERIODIC, every: "1s", backoff: { first: "2s", max: "8s" } };
    for (const skewMs of [HOUR, -HOUR]) sys.worker(fn, { skewMs });
    await sys.widget("a", { fails: true });
    await sys.until(() => sys.runs().length === 5);
    for (const [index, seconds] of [2, 4, 8, 8].entries()) {
      expect(gapsOf(sys.runs())[index]).toBeGreaterThanOrEqual(0.75 * seconds * SECOND);
      expect(gapsOf(sys.runs())[index]).toBeLessThanOrEqual(seconds * SECOND + TRANSIT_MS);
    }
    await sys.widget("a", { fails: false });
    await sys.until(() => sys.runs().length === 6, SECOND / 2);
    await sys.widget("a", { fails: true });
    await sys.until(() => sys.runs().length === 8, 3 * SECOND);
  }),
);

it(
  "without a max of its own, the backoff stops at the interval",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    sys.worker(PERIODIC);
    await sys.widget("a", { fails: true });
    await sys.pass(MINUTE);
    expectGaps(sys.runs().slice(-4), 7.5 * SECOND, 10 * SECOND);
  }),
);
