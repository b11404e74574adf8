// From a CRD's OpenAPI schema to the plain JSON Schema of its type.
//
// The result is built anew from the few keywords that shape a type. So nothing else in a CRD reaches the compiler,
// which would follow a `$ref`, and copy a `tsType` into the code.
import { z } from "zod";
import { isRecord } from "../../shared/util/json.js";
import { parseAt } from "./parse.js";

export interface TypeSchema {
  description?: string;
  type?: "string" | "number" | "boolean" | "null" | "array" | "object";
  enum?: (string | number | boolean)[];
  anyOf?: TypeSchema[];
  items?: TypeSchema;
  properties?: Record<string, TypeSchema>;
  required?: string[];
  additionalProperties?: TypeSchema | false;
  tsType?: "unknown" | "never";
}

const TYPES = ["string", "integer", "number", "boolean", "array", "object"] as const;
const flag = z.boolean("must be true or false").nullish();
const mapping = z.custom<Record<string, unknown>>(isRecord, "must be a mapping");

/** One level of a schema. `anyOf`, `oneOf` and the like are absent, since in a CRD they can only restrict values. */
const Level = z.object(
  {
    $ref: z.never("is not allowed in a CRD").optional(),
    description: z.string("must be text").nullish(),
    type: z.enum(TYPES, `must be one of ${TYPES.join(", ")}`).nullish(),
    nullable: flag,
    enum: z.array(z.unknown(), "must be a list").nullish(),
    items: mapping.nullish(),
    properties: mapping.nullish(),
    required: z.array(z.string("must be text"), "must be a list").nullish(),
    additionalProperties: z.union([z.boolean(), mapping], "must be true, false or a mapping").nullish(),
    "x-kubernetes-int-or-string": flag,
    "x-kubernetes-preserve-unknown-fields": flag,
    "x-kubernetes-embedded-resource": flag,
  },
  "must be a mapping",
);
type Level = z.infer<typeof Level>;

const UNKNOWN: TypeSchema = { tsType: "unknown" };
const TEXT = { type: "string" };
const TEXT_MAP = { type: "object", additionalProperties: TEXT };
const ANY_OBJECT = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
/** The API server keeps these in a whole object, whatever the schema says of them. */
const STANDARD_FIELDS = {
  apiVersion: TEXT,
  kind: TEXT,
  metadata: {
    ...ANY_OBJECT,
    properties: { name: TEXT, namespace: TEXT, labels: TEXT_MAP, annotations: TEXT_MAP },
  },
};

/** The fields of a kind beside `apiVersion`, `kind` and `metadata`. Without a schema, they may be any. */
export function fieldsSchema(openApi: unknown, path: PropertyKey[]): TypeSchema {
  const root = parseAt(path, Level, openApi ?? ANY_OBJECT);
  const own = Object.entries(root.properties ?? {}).filter(([name]) => !Object.hasOwn(STANDARD_FIELDS, name));
  const fields = objectSchema({ ...root, properties: Object.fromEntries(own) }, path);
  // An index of `never` would also forbid the three standard fields.
  if (own.length === 0 && fields.additionalProperties === NEVER) fields.additionalProperties = false;
  return { ...fields, description: commentText(root.description) };
}

function schemaOf(openApi: unknown, path: PropertyKey[]): TypeSchema {
  const level = parseAt(path, Level, openApi ?? {});
  const value = valueSchema(level, path);
  return {
    ...(level.nullable ? { anyOf: [value, { type: "null" }] } : value),
    description: commentText(level.description),
  };
}

function valueSchema(level: Level, path: PropertyKey[]): TypeSchema {
  const choices = literalsOf(level);
  if (choices.length > 0) return { enum: choices };
  if (level["x-kubernetes-int-or-string"]) return { anyOf: [{ type: "number" }, { type: "string" }] };
  const type = level.type ?? (level.properties ? "object" : undefined);
  if (type === undefined) return { ...UNKNOWN };
  if (type === "array") return { type, items: schemaOf(level.items, [...path, "items"]) };
  if (type !== "object") return { type: type === "integer" ? "number" : type };
  return objectSchema(level["x-kubernetes-embedded-resource"] ? withStandardFields(level) : level, path);
}

/** Empty if there is no enum, or if it holds what has no literal type, such as objects or very large integers. */
function literalsOf({ enum: values, type }: Level): (string | number | boolean)[] {
  const choices = values?.filter((choice) => choice !== null) ?? [];
  if (!choices.every(isLiteral)) return [];
  // The API server admits no choice of another type, such as a string's unquoted `on`.
  return choices.filter((choice) => !type || typeof choice === (type === "integer" ? "number" : type));
}

const isLiteral = (value: unknown): value is string | number | boolean =>
  typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);

function withStandardFields(level: Level): Level {
  const { apiVersion, kind } = { ...STANDARD_FIELDS, ...level.properties };
  return {
    ...level,
    properties: { ...level.properties, ...STANDARD_FIELDS, apiVersion, kind },
    required: [...(level.required ?? []), "apiVersion", "kind"],
  };
}

const NEVER: TypeSchema = { tsType: "never" };

function objectSchema(level: Level, path: PropertyKey[]): TypeSchema {
  // Sorted, as the API server serves them, so that a file and a cluster give the same code.
  const fields = Object.entries(level.properties ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    type: "object",
    properties: Object.fromEntries(
      fields.map(([name, field]) => [name, schemaOf(field, [...path, "properties", name])]),
    ),
    // The API server fills in a default before it asks for a required field.
    required: fields
      .filter(
        ([name, field]) => level.required?.includes(name) && !(isRecord(field) && field.default != null),
      )
      .map(([name]) => name),
    additionalProperties: otherFields(level, fields.length > 0, path),
  };
}

function otherFields(level: Level, hasFields: boolean, path: PropertyKey[]): TypeSchema | false {
  const { additionalProperties } = level;
  if (isRecord(additionalProperties) && !hasFields)
    return schemaOf(additionalProperties, [...path, "additionalProperties"]);
  if (additionalProperties || level["x-kubernetes-preserve-unknown-fields"]) return { ...UNKNOWN };
  // The API server prunes all that such an object holds, but TypeScript's `{}` would accept anything.
  return hasFields ? false : NEVER;
}

/** Text that cannot end the comment that it stands in. */
export function commentText(text: string | null | undefined): string | undefined {
  return text?.replaceAll("*/", "*\\/").replace(/\r\n?/g, "\n").replaceAll("\t", "  ").trim() || undefined;
}
