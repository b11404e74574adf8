// What server-side apply and the two kinds of patch make of an object. Nothing here changes its arguments.
import jsonPatch, { type Operation } from "fast-json-patch";
import type { Patch } from "../../../api/context.js";
import { isRecord } from "../../../util/json.js";
import { type Fields, isEmpty, rebuild } from "./fields.js";
import { copied } from "./values.js";

/** Maps that the API server leaves out when they are empty, as it does any list of a built-in kind. */
const OMITTED = new Set(["labels", "annotations", "data", "finalizers", "ownerReferences"]);

/**
 * What an apply needs to know of one field: its shape, and who owns it. A cluster reads that from `managedFields`.
 * A replay has none, and infers it.
 */
export interface Ownership {
  /** Undefined if the value is only ever replaced whole. */
  fieldsOf(value: unknown): Fields | undefined;
  /** The same for one of those fields. */
  inner(name: string, isListItem: boolean): Ownership;
  /** What becomes of the field if the manifest lacks it. */
  whenOmitted(current: unknown): "keep" | "remove" | "decide for each field";
  /** Whether a value that is replaced whole is `wanted` already, with defaults filled in. */
  isDefaulted?(current: unknown, wanted: unknown): boolean;
  /** What is left of an omitted map or list that has lost its last field. Without this method, nothing is. */
  whenEmptied?(empty: unknown): unknown;
  /** The order of a merged list. Without this method, new items come last. */
  order?(stored: string[], wanted: string[]): string[];
}

/** `current` after a forced apply of `wanted`. `custom` is for custom resources. */
export function applied(
  current: unknown,
  wanted: unknown,
  ownership: Ownership,
  custom: boolean,
  name = "",
): unknown {
  if (wanted === null) return undefined;
  const wants = ownership.fieldsOf(wanted);
  if (wanted === undefined) {
    const fate = current === undefined ? "keep" : ownership.whenOmitted(current);
    if (fate !== "decide for each field") return fate === "keep" ? current : undefined;
  } else if (!wants) {
    if (ownership.isDefaulted?.(current, wanted)) return current;
    return current === undefined && !custom && isEmpty(wanted) ? undefined : wanted;
  }

  const has = ownership.fieldsOf(current);
  const isList = Array.isArray(wanted ?? current);
  const [stored, given] = [[...(has?.keys() ?? [])], [...(wants?.keys() ?? [])]];
  const names = isList && ownership.order ? ownership.order(stored, given) : stored.concat(given);
  const result = rebuild(wanted ?? current, names, (field) =>
    applied(has?.get(field), wants?.get(field), ownership.inner(field, isList), custom, field),
  );
  if (wanted === undefined) return isEmpty(result) ? ownership.whenEmptied?.(result) : result;
  return !custom && (isList || OMITTED.has(name)) && isEmpty(result) ? undefined : result;
}

/** Throws if a JSON Patch does not apply, and quotes no value. */
export function patched(current: unknown, patch: Patch): unknown {
  if (!Array.isArray(patch)) return merged(current, patch);
  return patch.reduce((document, operation) => {
    try {
      return jsonPatch.applyOperation(document, copied(operation) as Operation, true).newDocument;
    } catch {
      throw new Error(`the JSON Patch fails at ${operation.op} ${operation.path}`);
    }
  }, copied(current));
}

function merged(current: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch ?? undefined;
  const has = new Map(Object.entries(isRecord(current) ? current : {}));
  return rebuild(patch, [...has.keys(), ...Object.keys(patch)], (field) =>
    Object.hasOwn(patch, field) ? merged(has.get(field), patch[field]) : has.get(field),
  );
}
