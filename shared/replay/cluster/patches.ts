// What server-side apply and the two kinds of patch make of an object. Nothing here changes its arguments.
import { isDeepStrictEqual } from "node:util";
import jsonPatch, { type Operation } from "fast-json-patch";
import type { Patch } from "../../api/context.js";
import { contains } from "../../protocol/fingerprint.js";
import { isRecord } from "../../util/json.js";
import { fieldsOf, isEmpty, rebuild } from "./fields.js";

/** Maps that the API server leaves out when they are empty, as it does any list of a built-in kind. */
const OMITTED = new Set(["labels", "annotations", "data", "finalizers", "ownerReferences"]);

export interface Applying {
  wanted: unknown;
  /** What the same manager applied last. */
  previous: unknown;
  /** What the other managers did. */
  others: unknown[];
}

export function applied(current: unknown, applying: Applying, custom: boolean, name = ""): unknown {
  const { wanted, previous, others } = applying;
  if (wanted === null) return undefined;
  if (wanted === undefined && (previous === undefined || current === undefined)) return current;

  const split = (value: unknown): ReturnType<typeof fieldsOf> => fieldsOf(value, name, custom);
  const [has, wants, had] = [split(current), split(wanted), split(previous)];
  if (wanted === undefined) {
    // A field that someone else has changed since is no longer this manager's to remove.
    if (!has || !had)
      return contains(current, previous) && !others.some((other) => contains(current, other))
        ? undefined
        : current;
    // An item of a list goes together with its defaults.
    if (name.startsWith("=") && others.length === 0) return undefined;
  } else if (!wants) {
    // What the stored list has beyond the manifest is taken for defaults.
    const same = contains(current, wanted) && isDeepStrictEqual(previous ?? wanted, wanted);
    return same ? current : current === undefined && !custom && isEmpty(wanted) ? undefined : wanted;
  }

  const theirs = others.map(split);
  const names = [...(has?.keys() ?? []), ...(wants?.keys() ?? [])];
  const result = rebuild(wanted ?? current, names, (field) =>
    applied(
      has?.get(field),
      {
        wanted: wants?.get(field),
        previous: had?.get(field),
        others: theirs.map((other) => other?.get(field)).filter((other) => other !== undefined),
      },
      custom,
      field,
    ),
  );
  const omitted = wanted === undefined || (!custom && (Array.isArray(result) || OMITTED.has(name)));
  return omitted && isEmpty(result) ? undefined : result;
}

/** Throws if a JSON Patch does not apply, and quotes no value. */
export function patched(current: unknown, patch: Patch): unknown {
  if (!Array.isArray(patch)) return merged(current, patch);
  return patch.reduce((document, operation) => {
    try {
      return jsonPatch.applyOperation(document, structuredClone(operation) as Operation, true).newDocument;
    } catch {
      throw new Error(`the JSON Patch fails at ${operation.op} ${operation.path}`);
    }
  }, structuredClone(current));
}

function merged(current: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch ?? undefined;
  const has = new Map(Object.entries(isRecord(current) ? current : {}));
  return rebuild(patch, [...has.keys(), ...Object.keys(patch)], (field) =>
    Object.hasOwn(patch, field) ? merged(has.get(field), patch[field]) : has.get(field),
  );
}
