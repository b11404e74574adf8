// A function's own metrics: how it declares them, and what `ctx.metrics` then offers.
import { z } from "zod";
import { UsageError } from "./errors.js";
import { listOf, options, text } from "./options.js";

export interface MetricDefinition {
  readonly type: "counter" | "gauge" | "histogram";
  readonly help: string;
  /** The names of its labels. Sluice adds `controller`, the function's name. */
  readonly labels?: readonly string[];
  /** A histogram's upper bounds, in ascending order. Defaults to 0.005 to 1800, which suits seconds. */
  readonly buckets?: readonly number[];
}

/** By the name that Prometheus sees. */
export type MetricDefinitions = Readonly<Record<string, MetricDefinition>>;

/** As in prom-client, the labels come first if there are any. */
type LabelsOf<Metric> = Metric extends { labels: readonly [string, ...string[]] }
  ? [labels: Record<Metric["labels"][number], string | number | boolean>]
  : [];

export type MetricsOf<Metrics extends MetricDefinitions> = {
  readonly [Name in keyof Metrics]: {
    counter: { inc(...args: [...LabelsOf<Metrics[Name]>, by?: number]): void };
    gauge: { set(...args: [...LabelsOf<Metrics[Name]>, value: number]): void };
    histogram: { observe(...args: [...LabelsOf<Metrics[Name]>, value: number]): void };
  }[Metrics[Name]["type"]];
};

/** One call on `ctx.metrics`, checked. */
export interface Measurement {
  name: string;
  labels: Record<string, string>;
  value: number;
}

const MAX = { metrics: 100, labels: 10, buckets: 50 };
/** What Sluice, Node.js and Prometheus itself report. */
const RESERVED = /^(sluice|controller_runtime|workqueue|leader_election|process|nodejs|scrape)(_|$)|^up$/;
const isName = (name: string): boolean => /^[A-Za-z]\w{0,199}$/.test(name);
const NAME_RULE = 'made of letters, digits and "_", and start with a letter';

const metric = options({
  type: z.enum(["counter", "gauge", "histogram"], 'must be "counter", "gauge" or "histogram"'),
  help: text("text that says what it measures", (help) => /^[^\p{Cc}]+$/u.test(help)),
  labels: listOf(
    text(NAME_RULE, isName).refine((name) => name !== "controller" && name !== "le", "is set by Sluice"),
  )
    .refine((names) => names.length <= MAX.labels, `must be at most ${MAX.labels}`)
    .refine((names) => new Set(names).size === names.length, "must differ"),
  buckets: z
    .array(z.number("must be a finite number"), "must be an array")
    .refine((all) => all.length > 0 && all.length <= MAX.buckets, `must be 1 to ${MAX.buckets} numbers`)
    .refine((all) => all.every((bound, index) => index === 0 || bound > all[index - 1]!), "must ascend")
    .optional(),
}).refine(({ type, buckets }) => type === "histogram" || !buckets, {
  path: ["buckets"],
  error: "are only for a histogram",
});

export const metricsOption = z
  .record(z.string(), metric, "must be an object of metrics by name")
  .superRefine((metrics, ctx) => {
    const names = Object.keys(metrics);
    if (names.length > MAX.metrics) ctx.addIssue(`must be at most ${MAX.metrics}`);
    for (const name of names) {
      const refuse = (message: string): void => ctx.addIssue({ code: "custom", path: [name], message });
      const prefix = RESERVED.exec(name)?.[0];
      if (!isName(name)) refuse(`must be ${NAME_RULE}`);
      else if (prefix) refuse(`must not start with "${prefix}", which is reserved`);
    }
  })
  .optional();

/** The functions of one worker share its registry. Throws UsageError if two metrics would have the same series. */
export function checkMetricNames(functions: { name: string; metrics?: MetricDefinitions }[]): void {
  const owners = new Map<string, { fn: string; name: string; shape: string }>();
  for (const { name: fn, metrics = {} } of functions) {
    for (const [name, { type, labels = [], buckets }] of Object.entries(metrics)) {
      const shape = JSON.stringify([name, type, labels.toSorted(), buckets]);
      for (const suffix of type === "histogram" ? ["", "_bucket", "_sum", "_count"] : [""]) {
        const other = owners.get(name + suffix) ?? { fn, name, shape };
        if (other.shape !== shape)
          throw new UsageError(
            `the metric ${name} of ${fn} clashes with ${other.name} of ${other.fn}: ` +
              "rename one, or give both the same name, type, labels and buckets",
          );
        owners.set(name + suffix, other);
      }
    }
  }
}
