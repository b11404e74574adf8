// Keeps an object's `managedFields`. An apply owns the fields of its manifest, any other write owns the fields that
// it changed, and either takes what it changed or removed away from the other managers.
import type { FieldManager } from "../../../api/managed-fields.js";
import type { KubeObject } from "../../../api/objects.js";
import { difference, type FieldSet, node, union } from "./field-trees.js";
import type { Fields } from "./fields.js";
import type { Schema } from "./schema.js";
import { isEqual } from "./values.js";

/** What tells one entry of `managedFields` from another. */
export type Writer = Pick<FieldManager, "manager" | "operation" | "subresource">;

export interface Change {
  writer: Writer;
  time: string;
  schema: Schema;
  /** Both are cut down by `ownable`. */
  before: unknown;
  after: unknown;
}

export const isEntryOf = (entry: FieldManager, { manager, operation, subresource }: Writer): boolean =>
  entry.manager === manager && entry.operation === operation && entry.subresource === subresource;

/** The part of an object whose fields a write can own. */
export function ownable(object: KubeObject | undefined, part: "status" | "all but status" | "all"): unknown {
  if (!object) return { metadata: {} };
  const { apiVersion, kind, metadata, ...rest } = object;
  const { labels, annotations, finalizers, ownerReferences } = metadata;
  const owned = { labels, annotations, finalizers, ownerReferences };
  // A write to the status subresource does not change the metadata, and yet comes to own what it says of it.
  if (part === "status") return { metadata: owned, status: object.status };
  return { ...rest, metadata: owned, status: part === "all" ? object.status : undefined };
}

export function afterApply(managers: FieldManager[], change: Change, manifest: unknown): FieldManager[] {
  const { writer, schema, before, after } = change;
  const touched = union(differing(after, before, schema, true), differing(before, after, schema, false));
  const time = touched ? change.time : managers.find((entry) => isEntryOf(entry, writer))?.time;
  return withEntry(managers, touched, writer, time, appliedFields(manifest, schema));
}

export function afterUpdate(managers: FieldManager[], change: Change): FieldManager[] {
  const { writer, schema, before, after } = change;
  const changed = differing(after, before, schema, true);
  const removed = differing(before, after, schema, false);
  const own = managers.find((entry) => isEntryOf(entry, writer));
  const fields = union(difference(own?.fieldsV1, removed), changed);
  return withEntry(managers, union(changed, removed), writer, changed ? change.time : own?.time, fields);
}

/** A write that would change nothing but these entries' times is not stored. */
export function ownTheSame(a: FieldManager[], b: FieldManager[]): boolean {
  return (
    a.length === b.length &&
    a.every((entry) => isEqual(entry.fieldsV1, b.find((other) => isEntryOf(other, entry))?.fieldsV1))
  );
}

function withEntry(
  managers: FieldManager[],
  taken: FieldSet,
  writer: Writer,
  time: string | undefined,
  own: FieldSet,
): FieldManager[] {
  const entries: FieldManager[] = own ? [{ ...writer, ...(time && { time }), fieldsV1: own }] : [];
  for (const entry of managers) {
    const fieldsV1 = isEntryOf(entry, writer) ? undefined : difference(entry.fieldsV1, taken);
    if (fieldsV1) entries.push({ ...entry, fieldsV1 });
  }
  const rank = ({ operation, time = "", manager, subresource = "" }: FieldManager): string =>
    `${operation} ${time} ${manager} ${subresource}`;
  return entries.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

/** A manifest owns its leaves, its empty maps, and every node that the schema does not declare. */
function appliedFields(value: unknown, schema: Schema): FieldSet {
  if (value === undefined) return undefined;
  const fields = schema.fieldsOf(value);
  if (!fields) return node(true);
  const isEmptyMap = fields.size === 0 && !Array.isArray(value);
  return nodeOf(isEmptyMap || !schema.isDeclared, value, fields, schema, (name, inner) =>
    appliedFields(fields.get(name), inner),
  );
}

/** The fields of `value` that `other` lacks, and with `orChanged` those too where it has another value. */
function differing(value: unknown, other: unknown, schema: Schema, orChanged: boolean): FieldSet {
  if (value === undefined || isEqual(value, other)) return undefined;
  const fields = schema.fieldsOf(value);
  if (!fields) return node(other === undefined || orChanged);
  const others = schema.fieldsOf(other);
  return nodeOf(other === undefined || (orChanged && !others), value, fields, schema, (name, inner) =>
    differing(fields.get(name), others?.get(name), inner, orChanged),
  );
}

function nodeOf(
  isMember: boolean,
  value: unknown,
  fields: Fields,
  schema: Schema,
  setOf: (name: string, schema: Schema) => FieldSet,
): FieldSet {
  const isList = Array.isArray(value);
  const steps = [...fields.keys()].map((name) => (isList ? name : `f:${name}`));
  return node(isMember, steps, (step) => {
    const name = isList ? step : step.slice(2);
    return setOf(name, schema.inner(name, isList));
  });
}
