// `ctx.metrics`. Calls are checked here, so a mistake fails a test or a replay as it would fail a live run.
import type { Measurement, MetricDefinition, MetricDefinitions } from "../api/metrics.js";
import { isRecord } from "../util/json.js";

const METHODS = { counter: "inc", gauge: "set", histogram: "observe" };
const MAX_LABEL_LENGTH = 256;

export function metricsOf(
  definitions: MetricDefinitions = {},
  measure: ((measurement: Measurement) => void) | undefined,
): unknown {
  const instruments = Object.entries(definitions).map(([name, definition]) => {
    function call(...args: unknown[]): void {
      const measurement = checked(name, definition, args);
      measure?.(measurement);
    }
    return [name, { [METHODS[definition.type]]: call }] as const;
  });
  return Object.fromEntries(instruments);
}

/** Quotes no label's value, since it may come from a Secret. */
function checked(name: string, { type, labels: names = [] }: MetricDefinition, args: unknown[]): Measurement {
  function misuse(problem: string): TypeError {
    const usage = `${names.length > 0 ? `{ ${names.join(", ")} }, ` : ""}${type === "counter" ? "by?" : "value"}`;
    return new TypeError(`${problem}: the call is ctx.metrics.${name}.${METHODS[type]}(${usage})`);
  }
  const [given, value = type === "counter" ? 1 : undefined] = isRecord(args[0]) ? args : [{}, ...args];
  const values = given as Record<string, unknown>;
  const unknown = Object.keys(values).find((label) => !names.includes(label));
  if (unknown !== undefined) throw misuse(`there is no label ${JSON.stringify(unknown)}`);
  const labels: Measurement["labels"] = {};
  for (const label of names) {
    const text = values[label];
    if (typeof text !== "string" && typeof text !== "number" && typeof text !== "boolean")
      throw misuse(`the label ${label} must be a string, a number or a boolean`);
    labels[label] = String(text).slice(0, MAX_LABEL_LENGTH);
  }
  if (typeof value !== "number" || !Number.isFinite(value)) throw misuse("the value must be a finite number");
  if (type === "counter" && value < 0) throw misuse("a counter cannot go down");
  return { name, labels, value };
}
