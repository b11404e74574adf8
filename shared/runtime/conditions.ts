// From `ctx.condition` to the conditions that a kind's schema can hold. No I/O.
import type { ConditionInput } from "../api/context.js";
import { kubeTime } from "../api/objects.js";
import { isRecord } from "../util/json.js";
import type { FieldSchema } from "../ports/kube.js";

const MAX_MESSAGE = 32_768;

/** A condition as it is stored. Other people's schemas differ in all of its fields. */
export type StoredCondition = Record<string, unknown>;

export function checkCondition(condition: ConditionInput): ConditionInput {
  const { type, status, reason } = condition;
  if (!type || !reason || ![true, false, "True", "False", "Unknown"].includes(status)) {
    throw new TypeError('a condition needs a type, a reason, and a status of true, false or "Unknown"');
  }
  return { ...condition };
}

/** The schema of one field of an object; undefined if the object cannot have it. An unknown schema allows all. */
export function fieldOf(schema: FieldSchema | undefined, name: string): FieldSchema | undefined {
  if (!schema || schema.properties?.[name]) return schema?.properties?.[name] ?? {};
  if (isRecord(schema.additionalProperties)) return schema.additionalProperties;
  const isOpen =
    schema.additionalProperties ?? schema["x-kubernetes-preserve-unknown-fields"] ?? !schema.type;
  return isOpen ? {} : undefined;
}

/** The schema of a condition; undefined if the status has no list of them. */
export function conditionSchemaOf(status: FieldSchema | undefined): FieldSchema | undefined {
  const list = fieldOf(status, "conditions");
  const item = list && (list.type ?? "array") === "array" ? (list.items ?? {}) : undefined;
  return (item?.type ?? "object") === "object" ? item : undefined;
}

export function conditionsIn(list: unknown): StoredCondition[] | undefined {
  return Array.isArray(list) && list.every(isRecord) ? list : undefined;
}

/** What tells a condition from the others. Where there is no `type`, as in OLM, the list is a log of reasons. */
export function idOf({ type, reason }: StoredCondition): string {
  return String(type ?? reason);
}

/** `value` in the type and spelling that `field` has; undefined if there is none. */
export function fit(value: string | number | Date | undefined, field: FieldSchema | undefined): unknown {
  if (value === undefined || !field) return undefined;
  if (field.type === "integer" || field.type === "number") {
    return value instanceof Date ? Math.floor(+value / 1000) : typeof value === "number" ? value : undefined;
  }
  if (field.type === "boolean") return { True: true, False: false }[String(value)];
  if (field.type === undefined && typeof value === "number") return value;
  if ((field.type ?? "string") !== "string") return undefined;
  const text = value instanceof Date ? kubeTime(value) : String(value);
  return field.enum?.find((option) => String(option).toLowerCase() === text.toLowerCase()) ?? text;
}

interface Moment {
  now: Date;
  /** The primary's, if its status can tell it. */
  generation: number | undefined;
}

/** A condition whose status is as in `stored` keeps its `lastTransitionTime`. */
export function conditionFor(
  input: ConditionInput,
  stored: StoredCondition[],
  schema: FieldSchema,
  { now, generation }: Moment,
): StoredCondition {
  const { type, status, reason, message = "", ...more } = input;
  const field = (name: string): FieldSchema | undefined => fieldOf(schema, name);
  const { minLength = 0, maxLength = MAX_MESSAGE } = field("message") ?? {};
  const text = [...(message.length < minLength ? reason : message).slice(0, MAX_MESSAGE)].slice(0, maxLength);
  const condition: StoredCondition = {
    type: fit(type, field("type")),
    status: fit(status === true ? "True" : status === false ? "False" : status, field("status")),
    reason: fit(reason, field("reason")),
    message: fit(text.join(""), field("message")),
  };
  const old = stored.find((other) => idOf(other) === idOf(condition));
  const isAsBefore = (...names: string[]): boolean =>
    old !== undefined && names.every((name) => (old[name] ?? "") === (condition[name] ?? ""));
  condition.lastTransitionTime =
    (isAsBefore("status") && old?.lastTransitionTime) || fit(now, field("lastTransitionTime"));
  condition.observedGeneration = fit(generation, field("observedGeneration"));
  for (const [name, value] of Object.entries(more)) if (schema.properties?.[name]) condition[name] ??= value;

  for (const name of schema.required ?? []) {
    const required = field(name) ?? {};
    const isTime = required.format === "date-time" || /Time(stamp)?$/.test(name);
    if (required.default !== undefined) continue;
    condition[name] ??=
      (isAsBefore("status", "reason", "message") ? old?.[name] : undefined) ??
      (isTime ? fit(now, required) : zeroOf(required));
  }
  return condition;
}

/** What a Go controller would send for a required field that it has not set. */
function zeroOf({ type = "", enum: options }: FieldSchema): unknown {
  return options
    ? undefined
    : { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} }[type];
}

/** `base`, with each of `set` in place of its namesake, or else at the end. */
export function withConditions(base: StoredCondition[], set: StoredCondition[]): StoredCondition[] {
  const merged = [...base];
  for (const condition of set) {
    const index = merged.findIndex((other) => idOf(other) === idOf(condition));
    merged[index < 0 ? merged.length : index] = condition;
  }
  return merged;
}
