// How a changed object finds the keys that listed it, without looking at the others.
//
// A list's **pattern** names the labels and fields that it demands, such as "the label app, in one namespace". Its
// **bucket** is a hash of the pattern and the demanded values, such as "app=db, in shop". A function has few patterns,
// so an event puts its object's values into each of them, and looks up only those buckets.
import { z } from "zod";
import { compileFieldSelector, fieldOf, fieldTerms, isMetadataField } from "../api/field-selector.js";
import { kindId, type KubeObject, type ObjectRef, refOf, sameKind } from "../api/objects.js";
import { compileSelector, demandedLabels } from "../api/selector.js";
import { digestJson } from "../util/hash.js";

/** What a list asked for. */
export const ListScope = z.object({
  kind: z.object({ apiVersion: z.string(), kind: z.string() }),
  /** "" means all. */
  namespace: z.string(),
  selector: z.string(),
  fieldSelector: z.string(),
});
export type ListScope = z.infer<typeof ListScope>;

export const Pattern = z.object({
  /** The version in which `fields` are read. */
  apiVersion: z.string(),
  inOneNamespace: z.boolean(),
  /** The labels whose values are part of the bucket, and those that only have to be there. */
  labels: z.array(z.string()),
  present: z.array(z.string()),
  fields: z.array(z.string()),
  /** The list has a field selector, so its key is also registered as a reader of each member. */
  readsMembers: z.boolean(),
});
export type Pattern = z.infer<typeof Pattern>;

/** `key in (a,b)` takes a bucket for each value. Beyond this many, the label only has to be there. */
const MAX_BUCKETS = 32;

export function listId({ kind, namespace, selector, fieldSelector }: ListScope): string {
  return digestJson([kind.apiVersion, kind.kind, namespace, selector, fieldSelector]);
}

/** Such as "Pod shop app=db". */
export function describeList({ kind, namespace, selector, fieldSelector }: ListScope): string {
  return [kindId(kind), namespace || "*", selector, fieldSelector].filter(Boolean).join(" ");
}

/** Whether the list covers the object's kind and namespace, whatever its selectors. */
export function reaches({ kind, namespace }: ListScope, ref: ObjectRef): boolean {
  return sameKind(kind, ref) && (namespace === "" || namespace === ref.namespace);
}

export function scopeTest(scope: ListScope): (object: KubeObject) => boolean {
  const [hasLabels, hasFields] = [compileSelector(scope.selector), compileFieldSelector(scope.fieldSelector)];
  return (object) => reaches(scope, refOf(object)) && hasLabels(object.metadata.labels) && hasFields(object);
}

/** Every object that the list selects falls into one of `buckets`. Others may too. */
export function placeOf(scope: ListScope): { pattern: Pattern; buckets: string[] } {
  const equalities = fieldTerms(scope.fieldSelector).filter(({ equals }) => equals);
  const pattern: Pattern = {
    apiVersion: scope.kind.apiVersion,
    inOneNamespace: scope.namespace !== "",
    labels: [],
    present: [],
    fields: equalities.map(({ field }) => field),
    readsMembers: scope.fieldSelector !== "",
  };
  let choices = [equalities.map(({ value }) => value)];
  for (const { key, values } of demandedLabels(scope.selector)) {
    if (!values || choices.length * values.length > MAX_BUCKETS) {
      pattern.present.push(key);
    } else {
      pattern.labels.push(key);
      choices = choices.flatMap((choice) => values.map((value) => [...choice, value]));
    }
  }
  const buckets = choices.map((values) => bucket(kindId(scope.kind), pattern, scope.namespace, values));
  return { pattern, buckets };
}

/** The buckets to look in. `states` are those of one object, such as under its present and its former labels. */
export function bucketsFor(pattern: Pattern, states: KubeObject[]): string[] {
  return [...new Set(states.flatMap((state) => bucketOf(pattern, state) ?? []))];
}

/** Undefined if the object lacks a label that the pattern demands. */
function bucketOf(pattern: Pattern, object: KubeObject): string | undefined {
  const { labels = {}, namespace = "" } = object.metadata;
  if (![...pattern.labels, ...pattern.present].every((key) => Object.hasOwn(labels, key))) return undefined;
  const values = [
    ...pattern.fields.map((field) => fieldOf(object, field)),
    ...pattern.labels.map((key) => labels[key]!),
  ];
  return bucket(kindId(object), pattern, pattern.inOneNamespace ? namespace : "", values);
}

/** Whether an object's metadata is not enough to tell if the list selects it. */
export function needsWholeObject({ fieldSelector }: ListScope): boolean {
  return fieldTerms(fieldSelector).some(({ field }) => !isMetadataField(field));
}

export function patternId({
  apiVersion,
  inOneNamespace,
  labels,
  present,
  fields,
  readsMembers,
}: Pattern): string {
  return digestJson([apiVersion, inOneNamespace, labels, present, fields, readsMembers]);
}

function bucket(kind: string, pattern: Pattern, namespace: string, values: string[]): string {
  return digestJson([kind, patternId(pattern), namespace, values]);
}
