// From a zod schema to a structural one: every field has one type, and nothing refers to anything else.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { checksOf, lengthOf, numberOf, stringOf } from "./constraints.js";
import { refuseRulesInZod, type Schema, withMeta } from "./meta.js";
import { inexpressible, KEEP_UNKNOWN, orNull, unionOf } from "./openapi.js";

type Zod = z.core.$ZodType;
type Child = (schema: Zod, step?: string) => Schema;

/** Stops a z.lazy that builds a new schema at every level, in which no repeat can be seen. */
const MAX_DEPTH = 200;

const ADVICE: Record<string, string> = {
  bigint: "use z.int()",
  catch: "use .default()",
  date: "use z.iso.datetime()",
  intersection: "use .extend()",
  map: "use z.record()",
  set: "use z.array()",
  tuple: "use z.array() or z.object()",
};

/** Throws a UsageError that names the construct and its path if there is no such schema. */
export function structuralOf(schema: Zod, path: string, parents: readonly Zod[] = []): Schema {
  if (parents.includes(schema) || parents.length > MAX_DEPTH) {
    inexpressible(path, "recursion", "use z.unknown() for the nested part");
  }
  const child: Child = (inner, step = "") => structuralOf(inner, path + step, [...parents, schema]);
  return withMeta(convert(schema, path, child), schema, path);
}

function convert(schema: Zod, path: string, child: Child): Schema {
  const { def } = (schema as z.core.$ZodTypes)._zod;
  const checks = checksOf(schema);
  if (def.type === "pipe" || def.type === "transform" || checks.some(({ check }) => check === "overwrite")) {
    inexpressible(
      path,
      "a transform (such as .transform(), .pipe() or .trim())",
      "convert it in the function",
    );
  }
  // z.coerce takes a value of any type.
  if ("coerce" in def && def.coerce && ["string", "number", "boolean"].includes(def.type))
    return orNull(KEEP_UNKNOWN);
  refuseRulesInZod(undescribed(def), path, "only zod checks the part of this field that has it");
  switch (def.type) {
    case "string":
      return stringOf(checks, path);
    case "template_literal":
      return { type: "string" };
    case "number":
      return numberOf(checks);
    case "boolean":
      return { type: "boolean" };
    case "any":
    case "unknown":
      return orNull(KEEP_UNKNOWN);
    case "enum":
    case "literal":
      return enumOf([...schema._zod.values!], path);
    case "array":
      return { type: "array", items: child(def.element, "[]"), ...lengthOf(checks, "Items") };
    case "object":
      return objectOf(def, child);
    case "record":
      if (def.mode === "loose") return { type: "object", ...KEEP_UNKNOWN };
      return { type: "object", additionalProperties: child(def.valueType, ".*") };
    case "union": {
      const options = def.options.filter((option) => !isEmpty(option));
      const union = unionOf(
        options.map((option) => child(option)),
        path,
      );
      return def.options.some(({ _zod }) => _zod.def.type === "null") ? orNull(union) : union;
    }
    case "nullable":
      return orNull(child(def.innerType));
    case "optional":
    case "nonoptional":
    case "readonly":
      return child(def.innerType);
    case "lazy":
      return child((schema as z.core.$ZodLazy)._zod.innerType);
    case "default":
    case "prefault":
      return { ...child(def.innerType), ...defaultOf(def, path) };
    default:
      inexpressible(path, `z.${def.type}()`, ADVICE[def.type]);
  }
}

const isEmpty = ({ _zod }: Zod): boolean => ["null", "undefined"].includes(_zod.def.type);

/** The schemas inside this one that have no place in the CRD. */
function undescribed(def: z.core.$ZodTypes["_zod"]["def"]): unknown {
  if (def.type === "object") return def.catchall;
  if (def.type === "record") return def.mode === "loose" ? [def.keyType, def.valueType] : def.keyType;
  if (def.type === "union") return def.options.filter(isEmpty);
  if (def.type === "template_literal") return def.parts;
}

function enumOf(values: unknown[], path: string): Schema {
  const options = values
    .filter((value) => value !== null && value !== undefined)
    .map((value): Schema => {
      const type = Number.isSafeInteger(value) ? "integer" : typeof value;
      if (type === "string" || type === "integer" || type === "number" || type === "boolean")
        return { type, enum: [value] };
      inexpressible(path, `a ${type} literal`);
    });
  return values.includes(null) ? orNull(unionOf(options, path)) : unionOf(options, path);
}

function objectOf({ shape, catchall }: z.core.$ZodObjectDef, child: Child): Schema {
  const fields = Object.entries(shape);
  const properties = Object.fromEntries(fields.map(([name, field]) => [name, child(field, `.${name}`)]));
  const required = fields.filter(([, field]) => field._zod.optin === undefined).map(([name]) => name);
  return {
    type: "object",
    properties,
    ...(required.length > 0 && { required }),
    // A CRD cannot give a type to the rest of an object that has named fields, so zod checks those.
    ...(catchall && catchall._zod.def.type !== "never" && KEEP_UNKNOWN),
  };
}

function defaultOf(def: z.core.$ZodDefaultDef | z.core.$ZodPrefaultDef, path: string): Schema {
  // Each read calls the default, if it is a function.
  const value = def.defaultValue;
  if (!isDeepStrictEqual(value, def.defaultValue)) inexpressible(path, "a default that changes each time");
  const { data, error } = z.safeParse(def.innerType, value);
  if (error) inexpressible(path, `a default that its own schema refuses (${error.issues[0]!.message})`);
  return data === null || data === undefined ? {} : { default: data };
}
