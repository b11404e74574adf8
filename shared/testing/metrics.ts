// What functions gave to `ctx.metrics`, for a test to read.
import type { SluiceFunction } from "../api/function.js";
import type { Measurement } from "../api/metrics.js";

/** Values by series, such as `calls_total{code="200"}`. A histogram has a `_count` and a `_sum`. */
export type Series = Record<string, number>;

/** Adds each measurement to `series`. Labels are in alphabetical order, and `controller` is left out. */
export function tallyInto(series: Series): (fn: SluiceFunction, measurement: Measurement) => void {
  return (fn, { name, labels, value }) => {
    const pairs = Object.keys(labels)
      .sort()
      .map((label) => `${label}=${JSON.stringify(labels[label])}`);
    const idOf = (suffix: string): string => name + suffix + (pairs.length > 0 ? `{${pairs.join()}}` : "");
    const add = (suffix: string, by: number): void => {
      series[idOf(suffix)] = (series[idOf(suffix)] ?? 0) + by;
    };
    const { type } = fn.metrics![name]!;
    if (type === "gauge") series[idOf("")] = value;
    else if (type === "counter") add("", value);
    else {
      add("_count", 1);
      add("_sum", value);
    }
  };
}
