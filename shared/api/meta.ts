// What zod's `.meta()` says about a CRD. A key is passed on, or refused; only one that no schema knows is ignored.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { UsageError } from "./errors.js";

const count = z.int().min(0);
const Validation = z.strictObject({
  rule: z.string(),
  message: z.string().optional(),
  messageExpression: z.string().optional(),
  reason: z.string().optional(),
  fieldPath: z.string().optional(),
  optionalOldSelf: z.boolean().optional(),
});
const subschema = z.record(z.string(), z.json());

/** The keys that change what the API server does with a value. */
const Rules = z
  .object({
    /** Sluice's own key, which immutable.ts turns into CEL rules. */
    immutable: z.boolean(),
    "x-kubernetes-validations": z.array(Validation),
    "x-kubernetes-list-type": z.enum(["atomic", "set", "map"]),
    "x-kubernetes-list-map-keys": z.array(z.string()),
    "x-kubernetes-map-type": z.enum(["atomic", "granular"]),
    "x-kubernetes-preserve-unknown-fields": z.literal(true),
    "x-kubernetes-embedded-resource": z.boolean(),
    "x-kubernetes-int-or-string": z.boolean(),
    format: z.string(),
    pattern: z.string(),
    enum: z.array(z.json()),
    minimum: z.number(),
    maximum: z.number(),
    exclusiveMinimum: z.boolean(),
    exclusiveMaximum: z.boolean(),
    multipleOf: z.number(),
    minLength: count,
    maxLength: count,
    minItems: count,
    maxItems: count,
    minProperties: count,
    maxProperties: count,
    allOf: z.array(subschema),
    anyOf: z.array(subschema),
    oneOf: z.array(subschema),
    not: subschema,
  })
  .partial();
export type Rules = z.infer<typeof Rules>;

/** The keys that only document. Since they harm nothing, one that does not fit a CRD is left out. */
const Notes = z.object({
  description: z.string().min(1).optional().catch(undefined),
  title: z.string().optional().catch(undefined),
  example: z.json().optional().catch(undefined),
  externalDocs: z.object({ url: z.string(), description: z.string().optional() }).optional().catch(undefined),
});
export type Notes = z.infer<typeof Notes>;

/** An OpenAPI schema, as a CRD holds it. */
export interface Schema extends Notes {
  /** From `.meta()`. They are kept apart until the CRD is written, so that none is dropped unnoticed. */
  rules?: Rules;
  type?: "object" | "array" | "string" | "integer" | "number" | "boolean";
  default?: unknown;
  nullable?: boolean;
  enum?: unknown[];
  format?: string;
  pattern?: string;
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: boolean;
  exclusiveMaximum?: boolean;
  multipleOf?: number;
  items?: Schema;
  minItems?: number;
  maxItems?: number;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  required?: string[];
  allOf?: Schema[];
  anyOf?: Schema[];
  "x-kubernetes-int-or-string"?: boolean;
  "x-kubernetes-preserve-unknown-fields"?: boolean;
  "x-kubernetes-list-type"?: "map";
  "x-kubernetes-list-map-keys"?: string[];
}

/** The keywords that follow from the zod schema, and those that a CRD does not have. */
const REFUSED = new Set(
  `type default nullable required properties additionalProperties items uniqueItems const $ref if then else contains
  minContains maxContains prefixItems additionalItems unevaluatedItems patternProperties propertyNames
  unevaluatedProperties dependencies dependentRequired dependentSchemas`.split(/\s+/),
);
const isRule = (key: string): boolean => Object.hasOwn(Rules.shape, key);
const isRefused = (key: string): boolean => !isRule(key) && (REFUSED.has(key) || /^x-?(kub|k8s)/i.test(key));

const defined = (object: object = {}): [string, unknown][] =>
  Object.entries(object).filter(([, value]) => value !== undefined);

export function refuseMeta(path: string, key: string, why: string): never {
  throw new UsageError(`${path}: cannot pass "${key}" from .meta() to the CRD: ${why}`);
}

/** `converted`, with the metadata of the zod schema that it was made from. */
export function withMeta(converted: Schema, source: z.core.$ZodType, path: string): Schema {
  const meta = z.globalRegistry.get(source);
  if (!meta) return converted;
  for (const [key, value] of defined(meta)) {
    if (isRefused(key) && !isDeepStrictEqual(value, converted[key as keyof Schema]))
      refuseMeta(path, key, REFUSED.has(key) ? "say it with zod, or in a CEL rule" : "a CRD has no such key");
  }
  const { data, error } = Rules.safeParse(meta);
  if (error) {
    const [issue] = error.issues;
    refuseMeta(path, issue!.path.join("."), issue!.message);
  }
  // A wrapper such as .optional() adds its CEL rules to those of the schema inside.
  const validations = [converted.rules, data].flatMap((rules) => rules?.["x-kubernetes-validations"] ?? []);
  const rules: Rules = { ...converted.rules, ...Object.fromEntries(defined(data)) };
  if (validations.length > 0) rules["x-kubernetes-validations"] = validations;
  return {
    ...converted,
    ...Object.fromEntries(defined(Notes.parse(meta))),
    ...(Object.keys(rules).length > 0 && { rules }),
  };
}

/** The part of a converted schema that came from `.meta()`. */
export function metaOf(schema: Schema = {}): Schema {
  return Object.fromEntries(defined(schema).filter(([key]) => key === "rules" || key in Notes.shape));
}

/** Stops a z.lazy that builds a new schema at every level. */
const MAX_SEARCHED = 1000;

/** For a part of a zod schema that the CRD does not describe: throws if anything in it has a rule. */
export function refuseRulesInZod(part: unknown, path: string, why: string, seen = new Set<unknown>()): void {
  if (typeof part !== "object" || part === null || seen.has(part) || seen.size > MAX_SEARCHED) return;
  seen.add(part);
  if (part instanceof z.core.$ZodType) {
    const [key] = defined(z.globalRegistry.get(part)).find(([key]) => isRule(key) || isRefused(key)) ?? [];
    if (key) refuseMeta(path, key, why);
    refuseRulesInZod(part instanceof z.core.$ZodLazy ? part._zod.innerType : part._zod.def, path, why, seen);
  } else for (const inner of Object.values(part)) refuseRulesInZod(inner, path, why, seen);
}

/** The same, for a converted schema that is about to be dropped. */
export function refuseRulesIn(schema: Schema | undefined, path: string, why: string): void {
  if (!schema) return;
  for (const key of Object.keys(schema.rules ?? {})) refuseMeta(path, key, why);
  refuseRulesIn(schema.items, `${path}[]`, why);
  refuseRulesIn(schema.additionalProperties, `${path}.*`, why);
  for (const [name, field] of Object.entries(schema.properties ?? {}))
    refuseRulesIn(field, `${path}.${name}`, why);
}

/** The schema as a CRD holds it, with each rule in place of whatever zod gave for that key. */
export function withRulesInlined({ rules: { immutable, ...rules } = {}, ...schema }: Schema): object {
  const { items, additionalProperties, properties } = schema;
  const fields = Object.entries(properties ?? {}).map(
    ([name, field]) => [name, withRulesInlined(field)] as const,
  );
  return {
    ...schema,
    ...(items && { items: withRulesInlined(items) }),
    ...(additionalProperties && { additionalProperties: withRulesInlined(additionalProperties) }),
    ...(properties && { properties: Object.fromEntries(fields) }),
    ...rules,
  };
}
