// Lays a manifest over a stored object, much as server-side apply does, and lets the caller decide on the fields that
// the manifest lacks. There is no schema here: `managedFields` shows which lists are merged, and by which keys.
import type { FieldManager, FieldTree } from "../api/managed-fields.js";
import { contains } from "../protocol/fingerprint.js";
import { parseExact, stringifyExact } from "../util/exact-json.js";
import { digest } from "../util/hash.js";
import { isRecord } from "../util/json.js";

const HASH_LENGTH = 8;
const MAX_HASHES = 5000;

/** One manager's part of the field tree at some place in an object. */
interface Holder {
  manager: FieldManager;
  tree: FieldTree;
}

/** A place in an object. */
export interface Field {
  /** Steps of a field tree, from the root. */
  path: string[];
  value: unknown;
  /** The managers that hold this field, or something inside it. */
  holders: Holder[];
}

export function rootField(value: unknown, managers: FieldManager[]): Field {
  return { path: [], value, holders: managers.map((manager) => ({ manager, tree: manager.fieldsV1 ?? {} })) };
}

/** Go escapes more characters in JSON than JavaScript does. */
function canonical(step: string): string {
  return step.startsWith("f:") || !step.includes("\\")
    ? step
    : step.slice(0, 2) + stringifyExact(parseExact(step.slice(2)));
}

function stepsOf(tree: FieldTree): [string, FieldTree][] {
  return Object.entries(tree).flatMap(([step, inner]) => (step === "." ? [] : [[canonical(step), inner]]));
}

/** Most objects of a function have the same fields, and each write would hash them all again. */
const hashes = new Map<string, string>();

function hashOf(path: string[]): string {
  const text = path.join("\n");
  if (hashes.size > MAX_HASHES) hashes.clear();
  return hashes.get(text) ?? hashes.set(text, digest(text).slice(0, HASH_LENGTH)).get(text)!;
}

/** The leaves and list items that `managers` hold, as short hashes in one string. No value can be read from it. */
export function packFields(managers: FieldManager[]): string {
  const pack = (tree: FieldTree, path: string[]): string =>
    stepsOf(tree)
      .map(([step, inner]) => {
        const below = pack(inner, [...path, step]);
        return below === "" || step.startsWith("k:") ? hashOf([...path, step]) + below : below;
      })
      .join("");
  return managers.map(({ fieldsV1 = {} }) => pack(fieldsV1, [])).join("");
}

export function unpackFields(packed: string): (field: Pick<Field, "path">) => boolean {
  const packedHashes = new Set(packed.match(new RegExp(`.{${HASH_LENGTH}}`, "g")));
  return ({ path }) => packedHashes.has(hashOf(path));
}

/** The members of `value`, by step. Undefined if `field` is only ever replaced whole. */
function membersOf(value: unknown, { holders }: Field): Map<string, unknown> | undefined {
  const example = holders.flatMap(({ tree }) => Object.keys(tree)).find((step) => step !== ".");
  if (isRecord(value)) {
    const isAtomic = holders.length > 0 && holders.every(({ tree }) => Object.keys(tree).length === 0);
    return isAtomic ? undefined : new Map(Object.entries(value).map(([name, inner]) => [`f:${name}`, inner]));
  }
  if (!Array.isArray(value) || example === undefined) return undefined;
  const keys = example.startsWith("k:") && Object.keys(JSON.parse(example.slice(2)) as object);
  const stepOf = (item: unknown): string => {
    if (!keys || !isRecord(item)) return `v:${stringifyExact(item)}`;
    // Of the built-in keys, a port's protocol is the one that manifests leave to its default.
    const filled: Record<string, unknown> = { protocol: "TCP", ...item };
    return `k:${stringifyExact(Object.fromEntries(keys.map((key) => [key, filled[key]])))}`;
  };
  const members = new Map<string, unknown>(value.map((item) => [stepOf(item), item]));
  return members.size === value.length ? members : undefined;
}

/** The fields inside `field`, by step. Undefined if it is only ever replaced whole. */
export function fieldsIn(field: Field): Map<string, Field> | undefined {
  const members = membersOf(field.value, field);
  const trees = field.holders.map(({ manager, tree }) => ({ manager, steps: new Map(stepsOf(tree)) }));
  const inner = ([step, value]: [string, unknown]): [string, Field] => {
    const holders = trees.flatMap(({ manager, steps }) =>
      steps.has(step) ? [{ manager, tree: steps.get(step)! }] : [],
    );
    return [step, { path: [...field.path, step], value, holders }];
  };
  return members && new Map([...members].map(inner));
}

function assemble(like: unknown, members: [string, unknown][]): unknown {
  const present = members.filter(([, value]) => value !== undefined);
  return Array.isArray(like)
    ? present.map(([, value]) => value)
    : Object.fromEntries(present.map(([step, value]) => [step.slice(2), value]));
}

/**
 * `wanted` over `field`. For each outermost field that `wanted` lacks, `extra` gives what stays, if anything.
 * Only where `takes` says so do the values of `wanted` count.
 */
export function overlay(
  field: Field,
  wanted: unknown,
  extra: (field: Field) => unknown,
  takes: (field: Field) => boolean,
): unknown {
  const has = fieldsIn(field);
  const wants = Array.isArray(wanted) === Array.isArray(field.value) ? membersOf(wanted, field) : undefined;
  if (!has || !wants) return takes(field) ? (wanted ?? undefined) : field.value;
  return assemble(wanted, [
    ...[...has].map(([step, inner]): [string, unknown] => [
      step,
      wants.has(step) ? overlay(inner, wants.get(step), extra, takes) : extra(inner),
    ]),
    ...[...wants].filter(([step]) => !has.has(step) && takes(field)),
  ]);
}

/** The outermost fields that `wanted` has, and that `field` lacks or has another value for. A missing one has no holders. */
export function differences(field: Field, wanted: unknown): (Field & { wanted: unknown })[] {
  const has = fieldsIn(field);
  const wants = Array.isArray(wanted) === Array.isArray(field.value) ? membersOf(wanted, field) : undefined;
  if (!has || !wants) return contains(field.value, wanted) ? [] : [{ ...field, wanted }];
  return [...wants].flatMap(([step, inner]) =>
    has.has(step)
      ? differences(has.get(step)!, inner)
      : [{ path: [...field.path, step], value: undefined, holders: [], wanted: inner }],
  );
}

/** The names on a field's path, without the items of lists. */
export function namesOf({ path }: Field): string[] {
  return path.filter((step) => step.startsWith("f:")).map((step) => step.slice(2));
}

/** The value of `field` without the leaves and list items that are `unwanted`. A map or list goes with its last member. */
export function without(field: Field, unwanted: (field: Field) => boolean): unknown {
  const has = fieldsIn(field);
  if (!has?.size || !field.path.at(-1)?.startsWith("f:")) return unwanted(field) ? undefined : field.value;
  const members = [...has].map(([step, inner]): [string, unknown] => [step, without(inner, unwanted)]);
  return members.some(([, value]) => value !== undefined) ? assemble(field.value, members) : undefined;
}

/**
 * Whether a field was applied before, and now stays only because others have edited it. One that another controller
 * applies, or that an autoscaler writes through its subresource, has been handed over.
 */
export function isLeftOver(
  previous: string,
  isOwn: (manager: FieldManager) => boolean,
): (field: Field) => boolean {
  const wasApplied = unpackFields(previous);
  const isClaim = (held: FieldManager): boolean =>
    !isOwn(held) && (held.operation === "Apply" || held.subresource === "scale");
  return (field) => wasApplied(field) && !field.holders.some(({ manager }) => isClaim(manager));
}
