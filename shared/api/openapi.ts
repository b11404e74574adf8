// The part of OpenAPI that a CRD may use, and how alternatives fit into it.
import { isDeepStrictEqual } from "node:util";
import { UsageError } from "./errors.js";
import { refuseMeta, refuseRulesIn, type Rules, type Schema } from "./meta.js";

export const KEEP_UNKNOWN = { "x-kubernetes-preserve-unknown-fields": true } as const;

export function inexpressible(path: string, construct: string, advice?: string): never {
  throw new UsageError(`${path}: a CRD cannot express ${construct}${advice ? `; ${advice}` : ""}`);
}

/** The API server checks null against `enum` too, and never finds it there. */
export function orNull({ enum: values, ...schema }: Schema): Schema {
  return { ...schema, nullable: true };
}

/**
 * One schema that admits all that any of `options` does. A structural schema gives each field one type and one
 * default, so what the options disagree on is left to zod, which checks before each run.
 */
export function unionOf(options: Schema[], path: string): Schema {
  const [first = inexpressible(path, "a field that can hold no value but null")] = options;
  if (options.every((option) => isDeepStrictEqual(option, first))) return first;
  const { description, rules } = first;
  for (const key of options.flatMap((option) => Object.keys(option.rules ?? {}) as (keyof Rules)[])) {
    if (options.some((option) => !isDeepStrictEqual(option.rules?.[key], rules?.[key])))
      refuseMeta(path, key, "the options of a union differ in it; give it to the union, or to each option");
  }
  const merged = { ...widened(options, path), ...(description && { description }), ...(rules && { rules }) };
  return options.some(({ nullable }) => nullable) ? orNull(merged) : merged;
}

function widened(options: Schema[], path: string): Schema {
  const types = new Set(
    options.flatMap((option) =>
      option["x-kubernetes-int-or-string"] ? (["integer", "string"] as const) : [option.type],
    ),
  );
  const only = (...allowed: Schema["type"][]): boolean => [...types].every((type) => allowed.includes(type));
  if (types.has(undefined)) {
    for (const { rules, ...option } of options) refuseRulesIn(option, path, "a union allows any value there");
    return KEEP_UNKNOWN;
  }
  if (only("object")) return mergedObjects(options, path);
  if (only("array"))
    return {
      type: "array",
      items: unionOf(
        options.map(({ items }) => items!),
        `${path}[]`,
      ),
    };
  if (types.size === 1) {
    const values = options.every((option) => option.enum) && options.flatMap((option) => option.enum);
    return { type: options[0]!.type, ...(values && { enum: [...new Set(values)] }) };
  }
  if (only("integer", "number")) return { type: "number" };
  if (only("integer", "string")) return { "x-kubernetes-int-or-string": true };
  inexpressible(path, `a union of ${[...types].join(" and ")}`, "only z.int() and z.string() mix");
}

function mergedObjects(options: Schema[], path: string): Schema {
  const maps = options.flatMap(({ additionalProperties }) => additionalProperties ?? []);
  if (maps.length === options.length)
    return { type: "object", additionalProperties: unionOf(maps, `${path}.*`) };
  if (maps.length > 0) inexpressible(path, "a union of a record and an object");

  const fields = new Map<string, Schema[]>();
  for (const { properties = {} } of options) {
    // One option's default would be filled into the objects of all.
    for (const [name, { default: dropped, ...field }] of Object.entries(properties)) {
      fields.set(name, [...(fields.get(name) ?? []), field]);
    }
  }
  // An option that keeps unknown fields may have any value under the name of another option's field.
  const loose = options.filter((option) => option["x-kubernetes-preserve-unknown-fields"]);
  for (const [name, all] of fields) {
    if (loose.every(({ properties = {} }) => Object.hasOwn(properties, name))) continue;
    for (const field of all) refuseRulesIn(field, `${path}.${name}`, "a union allows any value there");
    fields.set(name, [orNull(KEEP_UNKNOWN)]);
  }
  const required = [...fields.keys()].filter((name) =>
    options.every((option) => option.required?.includes(name)),
  );
  return {
    type: "object",
    properties: Object.fromEntries([...fields].map(([name, all]) => [name, unionOf(all, `${path}.${name}`)])),
    ...(required.length > 0 && { required }),
    ...(loose.length > 0 && KEEP_UNKNOWN),
    anyOf: options.map(demandsOf),
  };
}

/** What tells one option from the others: its required fields, and the values of those that are enums. */
function demandsOf({ required = [], properties = {} }: Schema): Schema {
  const enums = required.flatMap((name) =>
    properties[name]?.enum ? [[name, { enum: properties[name].enum }] as const] : [],
  );
  return {
    ...(required.length > 0 && { required }),
    ...(enums.length > 0 && { properties: Object.fromEntries(enums) }),
  };
}
