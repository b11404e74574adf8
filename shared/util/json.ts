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
  return parseExact(stringifyExact(value)) as T;
}

/** As `wireCopy`, for a value that a function gave. Throws if JSON would change a part of it in silence. */
export function checkedCopy<T>(value: T, what: string): T {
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
