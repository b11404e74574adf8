import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { parseExact, stringifyExact } from "./exact-json.js";

/** The value that `text` holds, or undefined if it is not JSON of that shape. */
export function parseAs<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.safeParse(parseExact(text)).data;
  } catch {
    return undefined;
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A copy as it would come back from the wire: no `undefined`, and Dates as text. */
export function wireCopy<T>(value: T): T {
  const copy = plainCopy(value, 0);
  return (copy === NOT_PLAIN ? parseExact(stringifyExact(value)) : copy) as T;
}

const NOT_PLAIN = Symbol("not plain");
/** Anything deeper may be a cycle. */
const MAX_PLAIN_DEPTH = 64;

/** Several times faster than a trip through text, for the values that such a trip would leave as they are. */
function plainCopy(value: unknown, depth: number): unknown {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return value;
  if (typeof value === "number") return Math.abs(value) < 1e15 ? value + 0 : NOT_PLAIN;
  if (typeof value !== "object" || depth > MAX_PLAIN_DEPTH || "toJSON" in value) return NOT_PLAIN;
  if (Array.isArray(value)) {
    const items: unknown[] = [];
    for (const item of value) {
      const copy = plainCopy(item, depth + 1);
      if (copy === NOT_PLAIN) return NOT_PLAIN;
      items.push(copy);
    }
    return items;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return NOT_PLAIN;
  const fields: Record<string, unknown> = {};
  for (const name of Object.keys(value)) {
    const field = (value as Record<string, unknown>)[name];
    if (field === undefined) continue;
    const copy = plainCopy(field, depth + 1);
    if (copy === NOT_PLAIN || name === "__proto__") return NOT_PLAIN;
    fields[name] = copy;
  }
  return fields;
}

/** As `wireCopy`, for a value that a function gave. Throws if JSON would change a part of it in silence. */
export function checkedCopy<T>(value: T, what: string): T {
  const plain = plainCopy(value, 0);
  if (plain !== NOT_PLAIN) return plain as T;
  const check = (part: unknown, path: PropertyKey[]): void => {
    const isLossy =
      typeof part === "number" ? !Number.isFinite(part) : part instanceof Map || part instanceof Set;
    if (isLossy) {
      const found = typeof part === "number" ? part : `a ${(part as object).constructor.name}`;
      throw new TypeError(`${z.core.toDotPath(path)} of ${what} is ${found}, which JSON cannot hold`);
    }
    if (typeof part !== "object" || !part || "toJSON" in part) return;
    for (const [name, inner] of Array.isArray(part) ? part.entries() : Object.entries(part))
      check(inner, [...path, name]);
  };
  // The copy comes first, since it refuses a cycle.
  const copy = wireCopy(value);
  check(value, []);
  return copy;
}

/** The JSON merge patch that turns `before` into `after`. */
export function mergePatchBetween(before: unknown, after: unknown): unknown {
  if (!isRecord(before) || !isRecord(after)) return after ?? null;
  const changed = Object.keys({ ...before, ...after }).filter(
    (name) => !isDeepStrictEqual(before[name], after[name]),
  );
  return Object.fromEntries(changed.map((name) => [name, mergePatchBetween(before[name], after[name])]));
}
