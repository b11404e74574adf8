import { isDeepStrictEqual } from "node:util";
import type { z } from "zod";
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

/** The JSON merge patch that turns `before` into `after`. */
export function mergePatchBetween(before: unknown, after: unknown): unknown {
  if (!isRecord(before) || !isRecord(after)) return after ?? null;
  const changed = Object.keys({ ...before, ...after }).filter(
    (name) => !isDeepStrictEqual(before[name], after[name]),
  );
  return Object.fromEntries(changed.map((name) => [name, mergePatchBetween(before[name], after[name])]));
}
