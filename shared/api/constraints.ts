// zod's checks on strings, numbers and arrays, as OpenAPI. Whatever the API server might judge more strictly than
// zod is left to zod, which checks before each run.
import { z } from "zod";
import type { Schema } from "./meta.js";
import { inexpressible } from "./openapi.js";
import { goPattern } from "./pattern.js";

type Check = z.core.$ZodChecks["_zod"]["def"];

type Format = z.core.$ZodCheckStringFormatDef;

/** zod's formats of which the API server accepts every value. */
const FORMATS: Record<string, string> = {
  cidrv4: "cidr",
  date: "date",
  datetime: "date-time",
  email: "email",
  guid: "uuid",
  ipv4: "ipv4",
  ipv6: "ipv6",
  uuid: "uuid",
};

/** What all values of a format have in common, where zod's own pattern is not what it checks. */
const PATTERNS: Record<string, RegExp> = {
  // zod takes any number for the prefix length, even 1.5.
  cidrv6: /^[\da-fA-F.]*:[\da-fA-F.:]*\/(12[0-8]|1[01]\d|\d\d?|.*[.eN].*)$/,
  url: /^[^!-~]*[A-Za-z][-+.A-Za-z\d\t\n\r]*:/,
};

/** A URL from which zod may remove white space before its further checks. */
const UNTIDY_URL = { pattern: String.raw`^[^!-~]|[^!-~]$|[\t\n\r]` };

/** zod allows for rounding when it divides, so it takes most integers beyond this for a multiple. */
const ROUGH_MULTIPLES = 2 ** 49;

const INTEGER_RANGES: Record<string, [number, number]> = {
  safeint: [-Infinity, Infinity],
  int32: [-(2 ** 31), 2 ** 31 - 1],
  uint32: [0, 2 ** 32 - 1],
};

/** A schema such as z.int() or z.email() is itself its first check. */
export function checksOf({ _zod: { def } }: z.core.$ZodType): Check[] {
  return [...("check" in def ? [def] : []), ...(def.checks ?? []).map((check) => check._zod.def)] as Check[];
}

export function lengthOf(checks: Check[], unit: "Length" | "Items"): Schema {
  let [min, max] = [0, Infinity];
  for (const check of checks) {
    if (check.check === "min_length") min = Math.max(min, check.minimum);
    if (check.check === "max_length") max = Math.min(max, check.maximum);
    if (check.check === "length_equals") min = max = check.length;
  }
  [min, max] = [Math.ceil(min), Math.floor(max)];
  return { ...(min > 0 && { [`min${unit}`]: min }), ...(max < Infinity && { [`max${unit}`]: max }) };
}

export function stringOf(checks: Check[], path: string): Schema {
  const url = checks.findIndex((check) => "format" in check && check.format === "url");
  if (url < 0) return { type: "string", ...textChecksOf(checks, path) };
  const later = textChecksOf(checks.slice(url + 1), path);
  const isNormalized = (checks[url] as z.core.$ZodURLDef).normalize;
  return {
    type: "string",
    ...textChecksOf(checks.slice(0, url + 1), path),
    ...(Object.keys(later).length > 0 && !isNormalized && { anyOf: [later, UNTIDY_URL] }),
  };
}

function textChecksOf(checks: Check[], path: string): Schema {
  const schema = lengthOf(checks, "Length");
  for (const check of checks) {
    if (check.check !== "string_format") continue;
    const format = formatOf(check);
    if (format) schema.format = format;
    const regex = format ? undefined : patternOf(check);
    if (!regex) continue;
    const go = goPattern(regex);
    if ("pattern" in go) {
      if (schema.pattern === undefined) schema.pattern = go.pattern;
      else (schema.allOf ??= []).push(go);
    } else if (check.format === "regex") {
      inexpressible(path, `${go.unsupported} in the pattern ${regex}`, "check it with .refine()");
    }
  }
  return schema;
}

/** z.stringFormat() makes one, under any name. */
const isCustom = (check: Format): boolean => "fn" in check;

function formatOf(check: Format): string | undefined {
  if (isCustom(check) || (check.format === "email" && check.pattern !== z.regexes.email)) return undefined;
  // The API server's date-time needs seconds and a zone.
  const { local, precision } = check as Partial<z.core.$ZodISODateTimeDef>;
  return local || precision === z.TimePrecision.Minute ? undefined : FORMATS[check.format];
}

function patternOf(check: Format): RegExp | undefined {
  if (isCustom(check)) return check.pattern;
  // zod's pattern for a `position` does not reach past a line break.
  if (check.format === "includes")
    return new RegExp(z.util.escapeRegex((check as z.core.$ZodCheckIncludesDef).includes));
  return PATTERNS[check.format] ?? check.pattern;
}

export function numberOf(checks: Check[]): Schema {
  const [range] = checks.flatMap((check) => {
    const found = check.check === "number_format" && INTEGER_RANGES[check.format];
    return found ? [found] : [];
  });
  const schema: Schema = { type: range ? "integer" : "number" };
  let [min, max] = range ?? [-Infinity, Infinity];
  for (const check of checks) {
    if (check.check !== "greater_than" && check.check !== "less_than") continue;
    const bound = Number(check.value);
    // To compare an integer with a bound, the API server first cuts the bound to an integer of 64 bits.
    if (Math.abs(bound) >= 2 ** 63) continue;
    const exclusive = !check.inclusive && Number.isInteger(bound);
    if (check.check === "greater_than" && bound >= min) {
      min = range ? Math.ceil(bound) : bound;
      schema.exclusiveMinimum = exclusive;
    } else if (check.check === "less_than" && bound <= max) {
      max = range ? Math.floor(bound) : bound;
      schema.exclusiveMaximum = exclusive;
    }
  }
  const { type, exclusiveMinimum, exclusiveMaximum } = schema;
  return {
    type,
    ...(range && multipleOf(checks, Math.max(-min, max))),
    ...(min > -Infinity && { minimum: min, ...(exclusiveMinimum && { exclusiveMinimum }) }),
    ...(max < Infinity && { maximum: max, ...(exclusiveMaximum && { exclusiveMaximum }) }),
  };
}

/** For an integer of at most this `magnitude`. Of fractions, zod accepts near misses that the API server would not. */
function multipleOf(checks: Check[], magnitude: number): Schema {
  const step = checks
    .flatMap((check) => (check.check === "multiple_of" ? [Math.abs(Number(check.value))] : []))
    .findLast((value) => Number.isInteger(value) && value > 0 && value < ROUGH_MULTIPLES);
  if (!step) return {};
  if (magnitude < ROUGH_MULTIPLES) return { multipleOf: step };
  return { anyOf: [{ multipleOf: step }, { minimum: ROUGH_MULTIPLES }, { maximum: -ROUGH_MULTIPLES }] };
}
