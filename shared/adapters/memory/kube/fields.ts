// An object as a tree of fields. The lists that Kubernetes merges item by item count as maps from each item's key.
// There are no schemas here, so such a list is known by its name.
import { stringifyExact } from "../../../util/exact-json.js";
import { isRecord } from "../../../util/json.js";

export type Fields = Map<string, unknown>;

/** The fields that identify an item, with their names in order. Undefined if the item lacks them. */
type KeyOf = (item: Record<string, unknown>) => Record<string, unknown> | undefined;

const by =
  (field: string): KeyOf =>
  (item) =>
    item[field] === undefined ? undefined : { [field]: item[field] };

/** By the name of the field that holds the list. */
const EVERYWHERE = new Map<string, KeyOf>([
  ["conditions", by("type")],
  ["ownerReferences", by("uid")],
]);
const BUILT_IN = new Map<string, KeyOf>([
  ...EVERYWHERE,
  ...["containers", "initContainers", "env", "volumes", "imagePullSecrets", "secrets", "webhooks"].map(
    (field) => [field, by("name")] as const,
  ),
  ["volumeMounts", by("mountPath")],
  [
    "ports",
    ({ containerPort, port, protocol = "TCP" }) =>
      port === undefined ? { containerPort, protocol } : { port, protocol },
  ],
]);

/**
 * The fields of a map by name, or the items of a list as `managedFields` names them: `k:{"type":"Ready"}`, or
 * `v:"text"` in a set. Undefined for a value that is only ever replaced whole. `custom` is for custom resources.
 */
export function fieldsOf(value: unknown, name: string, custom: boolean): Fields | undefined {
  if (isRecord(value)) {
    const fields: Fields = new Map();
    for (const field of Object.keys(value)) fields.set(field, value[field]);
    return fields;
  }
  if (!Array.isArray(value)) return undefined;
  if (name === "finalizers") return new Map(value.map((item) => [`v:${JSON.stringify(String(item))}`, item]));
  const keyOf = (custom ? EVERYWHERE : BUILT_IN).get(name);
  if (!keyOf) return undefined;
  const items: Fields = new Map();
  for (const item of value) {
    const key = isRecord(item) && keyOf(item);
    if (!key) return undefined;
    items.set(`k:${stringifyExact(key)}`, item);
  }
  return items.size === value.length ? items : undefined;
}

/** Whether `fieldsOf` gave this name to an item of a keyed list. */
export const isItem = (name: string): boolean => name.startsWith("k:{");

/** A list or a map, as `like` is, with what `valueOf` gives for each of `names`. */
export function rebuild(like: unknown, names: Iterable<string>, valueOf: (name: string) => unknown): unknown {
  const entries: [string, unknown][] = [];
  for (const name of new Set(names)) {
    const value = valueOf(name);
    if (value !== undefined) entries.push([name, value]);
  }
  return Array.isArray(like) ? entries.map(([, value]) => value) : Object.fromEntries(entries);
}

export function isEmpty(value: unknown): boolean {
  return typeof value === "object" && value !== null && Object.keys(value).length === 0;
}
