// The metrics that functions declare, in the worker's registry. Functions may share one, and `controller` tells them apart.
import type { Logger } from "pino";
import { Counter, Gauge, Histogram, type Registry } from "prom-client";
import type { MetricDefinition } from "../api/metrics.js";
import { BUCKETS, type Labels } from "./instruments.js";
import type { Meter } from "./vitals.js";

/** For each metric of each function. A label that names an object would otherwise grow without end. */
const MAX_LABEL_SETS = 1000;

interface Instrument {
  /** `rate` misses the first count of a new series, so a series that is known beforehand starts at zero. */
  start?(labels: Labels): void;
  take(labels: Labels, value: number): void;
}

export function ownMetrics(registry: Registry, log: Logger): Pick<Meter, "declare"> {
  const instruments = new Map<string, Instrument>();
  return {
    declare({ name: controller, metrics = {} }) {
      const labelSets = new Map<string, Set<string>>();
      const full = new Set<string>();
      for (const [name, definition] of Object.entries(metrics)) {
        if (!instruments.has(name)) instruments.set(name, register(registry, name, definition));
        if (!definition.labels?.length) instruments.get(name)!.start?.({ controller });
        labelSets.set(name, new Set());
      }
      return ({ name, labels, value }) => {
        const [known, id] = [labelSets.get(name)!, JSON.stringify(labels)];
        if (known.has(id) || known.size < MAX_LABEL_SETS) {
          known.add(id);
          instruments.get(name)!.take({ ...labels, controller }, value);
        } else if (!full.has(name)) {
          full.add(name);
          log.warn(
            { function: controller },
            `the metric ${name} has ${MAX_LABEL_SETS} sets of labels, and further ones are dropped`,
          );
        }
      };
    },
  };
}

function register(registry: Registry, name: string, definition: MetricDefinition): Instrument {
  const { type, help, labels = [], buckets = BUCKETS } = definition;
  const config = { name, help, labelNames: [...labels, "controller"], registers: [registry] };
  if (type === "gauge") {
    const gauge = new Gauge(config);
    return { take: (of, value) => gauge.set(of, value) };
  }
  if (type === "counter") {
    const counter = new Counter(config);
    return { start: (of) => counter.inc(of, 0), take: (of, value) => counter.inc(of, value) };
  }
  const histogram = new Histogram({ ...config, buckets: [...buckets] });
  return { start: (of) => histogram.zero(of), take: (of, value) => histogram.observe(of, value) };
}
