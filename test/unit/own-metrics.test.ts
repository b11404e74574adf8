// A function's own metrics: their definitions, the test kit, and the registry that serves them.
import { join } from "node:path";
import { defineExternalFunction, defineFunction } from "kube-sluice";
import { replay, runOnce } from "kube-sluice/testing";
import { pino } from "pino";
import { expect, it } from "vitest";
import { systemClock } from "../../shared/adapters/clock.js";
import { checkMetricNames } from "../../shared/api/metrics.js";
import { loadFunctions } from "../../shared/loader/load.js";
import { serveTelemetry } from "../../shared/telemetry/server.js";
import { Vitals } from "../../shared/telemetry/vitals.js";
import { tempDir } from "../support/cleanup.js";

const Widget = { apiVersion: "example.com/v1", kind: "Widget" };
const widget = (name: string) => ({ ...Widget, metadata: { name, namespace: "n" } });
const [counter, gauge, histogram] = ["counter", "gauge", "histogram"].map((type) => ({
  type,
  help: "Help.",
}));
const METRICS = {
  calls_total: { ...counter, labels: ["region", "code"] },
  plain_total: counter,
  left: gauge,
  took_seconds: { ...histogram, buckets: [1, 5] },
};
const fn = (metrics, use = (_): unknown => _, name = "f") =>
  defineFunction({ name, for: Widget, metrics, reconcile: (_, ctx) => void use(ctx.metrics) });

/** A worker's /metrics, with no port. */
async function served(...functions) {
  const [vitals, warnings] = [new Vitals(systemClock), [] as string[]];
  const log = pino({ level: "warn" }, { write: (line) => warnings.push(JSON.parse(line).msg) });
  let answer;
  await serveTelemetry({ host: "", port: 0 }, vitals, log, async (_, given) => ((answer = given), ""));
  const { signal } = new AbortController();
  const state = { concurrency: 1, setupProblem() {}, grants() {}, unserved: () => 0, backlog: async () => 0 };
  const account = vitals.account({ team: "" }, signal);
  const measures = functions.map((one) => account.serving({ ...one, ...state }, signal).measure!);
  return { measures, warnings, lines: async () => (await answer("/metrics")).body.split("\n") as string[] };
}

it.each([
  [[], "metrics must be an object of metrics by name"],
  [{ "a-b": counter }, 'metrics["a-b"] must be made of letters, digits and "_"'],
  [{ sluice_a: counter }, 'metrics.sluice_a must not start with "sluice_", which is reserved'],
  [{ a: { type: "summary", help: "A." } }, 'metrics.a.type must be "counter", "gauge" or "histogram"'],
  [{ a: { type: "gauge" } }, "metrics.a.help must be text that says what it measures, but is missing"],
  [{ a: { ...counter, labels: ["controller"] } }, "metrics.a.labels[0] is set by Sluice"],
  [{ a: { ...counter, labels: ['b"}'] } }, "metrics.a.labels[0] must be made of letters"],
  [{ a: { ...counter, labels: ["b", "b"] } }, "metrics.a.labels must differ"],
  [{ a: { ...counter, buckets: [1] } }, "metrics.a.buckets are only for a histogram"],
  [{ a: { ...histogram, buckets: [2, 1] } }, "metrics.a.buckets must ascend"],
])("names what is wrong with a definition: %j", (metrics, message) => {
  expect(() => fn(metrics)).toThrow(message);
});

it("an external function has no ctx, and so no metrics", () => {
  const given = { name: "f", for: Widget, run: { command: ["true"], directory: "/" }, metrics: METRICS };
  expect(() => defineExternalFunction(given)).toThrow("metrics is not an option of an external function");
});

it("refuses the name of every metric that Sluice serves", async () => {
  const names = (await (await served(fn({}))).lines()).flatMap(
    (line) => /^# TYPE (\w+)/.exec(line)?.[1] ?? [],
  );
  expect(names.length).toBeGreaterThan(40);
  for (const name of names) expect(() => fn({ [name]: counter })).toThrow("which is reserved");
});

it("functions share a metric only if they declare it alike", async () => {
  expect(() => checkMetricNames([fn(METRICS), fn(METRICS, undefined, "g")])).not.toThrow();
  expect(() => checkMetricNames([fn({ a: histogram, a_count: counter })])).toThrow(
    "the metric a_count of f clashes with a of f",
  );
  const source = (name, metric) => `import { defineFunction } from "kube-sluice";
    export default defineFunction({ ...${JSON.stringify({ name, for: Widget, metrics: { a: metric } })}, reconcile() {} });`;
  const dir = tempDir({ "f.mjs": source("f", counter), "g.mjs": source("g", gauge) });
  // Loading registers nothing, so a file can be loaded again.
  await loadFunctions([join(dir, "f.mjs")]);
  await expect(loadFunctions(["f.mjs", "g.mjs"].map((file) => join(dir, file)))).rejects.toThrow(
    /cannot load .*g.mjs: the metric a of g clashes with a of f/,
  );
});

it("a test reads what one run, or a whole replay, has measured", async () => {
  const measuring = fn(METRICS, ({ calls_total, plain_total, left, took_seconds }) => {
    calls_total.inc({ region: "eu", code: 200 });
    calls_total.inc({ code: "200", region: "eu" }, 2);
    plain_total.inc();
    for (const value of [7, -1]) left.set(value);
    for (const value of [0.5, 2]) took_seconds.observe(value);
  });
  const after = (runs: number) => ({
    'calls_total{code="200",region="eu"}': 3 * runs,
    plain_total: runs,
    left: -1,
    took_seconds_count: 2 * runs,
    took_seconds_sum: 2.5 * runs,
  });
  for (const name of ["a", "b"]) expect((await runOnce(measuring, [widget(name)])).metrics).toEqual(after(1));
  const input = join(tempDir({ input: JSON.stringify([widget("a"), widget("b")]) }), "input");
  expect((await replay(input, measuring)).metrics).toEqual(after(2));
});

it.each([
  [
    ({ calls_total }) => calls_total.inc({ region: "eu" }),
    "the label code must be a string, a number or a boolean: the call is ctx.metrics.calls_total.inc({ region, code }, by?)",
  ],
  [
    ({ left }) => left.set({ name: "a" }, 1),
    'there is no label "name": the call is ctx.metrics.left.set(value)',
  ],
  [({ left }) => left.set(), "the value must be a finite number"],
  [({ took_seconds }) => took_seconds.observe(NaN), "the value must be a finite number"],
  [({ plain_total }) => plain_total.inc(-1), "a counter cannot go down"],
])("a wrong call fails the run: %#", async (use, message) => {
  const { outcome, error, metrics } = await runOnce(fn(METRICS, use), [widget("a")]);
  expect([outcome, (error as Error).message, metrics]).toEqual([
    "failed",
    expect.stringContaining(message),
    {},
  ]);
});

it("serves each function's series, from zero, and a label's value stays text", async () => {
  const { measures, lines } = await served(fn(METRICS), fn(METRICS, undefined, "g"));
  measures[0]({ name: "calls_total", labels: { region: 'a"} 1\nb\\', code: "200" }, value: 2 });
  measures[1]({ name: "took_seconds", labels: {}, value: 3 });
  measures[1]({ name: "left", labels: {}, value: 4 });
  expect(await lines()).toEqual(
    expect.arrayContaining([
      String.raw`calls_total{region="a\"} 1\nb\\",code="200",controller="f"} 2`,
      'plain_total{controller="f"} 0',
      'left{controller="g"} 4',
      'took_seconds_count{controller="f"} 0',
      'took_seconds_bucket{le="1",controller="g"} 0',
      'took_seconds_bucket{le="5",controller="g"} 1',
    ]),
  );
});

it("keeps 1,000 sets of labels, goes on counting those, and warns once", async () => {
  const { measures, lines, warnings } = await served(fn(METRICS));
  for (const region of [...Array(1500).keys(), 0])
    measures[0]({ name: "calls_total", labels: { region: `${region}`, code: "200" }, value: 1 });
  const series = (await lines()).filter((line) => line.startsWith("calls_total{"));
  expect([series.length, series[0]]).toEqual([1000, 'calls_total{region="0",code="200",controller="f"} 2']);
  expect(warnings).toEqual(["the metric calls_total has 1000 sets of labels, and further ones are dropped"]);
});
