// Generated zod schemas, each with values that lie near the edge of what it accepts.
import fc from "fast-check";
import { z } from "../../shared/index.js";

export interface Sample {
  /** How the schema was made, for the message of a failure. */
  text: string;
  schema: z.ZodType;
  /** zod need not accept them. */
  values: unknown[];
}

const pick = <T>(values: readonly T[]) => fc.constantFrom(...values);
const joined = (parts: string[], maxLength: number) =>
  fc.array(pick(parts), { maxLength }).map((all) => all.join(""));
/** Every way to take one text from each list, in order. */
const product = (...lists: string[][]) =>
  lists.reduce((all, list) => all.flatMap((a) => list.map((b) => a + b)));

// None has a Latin-1 letter: on those, the URL.canParse of Node 20 changes its answer once it is optimized.
const URLS = product(
  ["", " ", "\u2003"],
  ["https://", "HTTP:", "a+b:", "mailto:", "ht\ttp://"],
  ["example.com", "例.example", "u:p w@[::1]:80", "a%41b", "a{b"],
  ["", "#top", "/%zz", "?a b", "/\u007f", "\n"],
);
const EMAILS = product(
  ["a", "a.b+c'd", ".a", "a..b", "é", "a(b", '"a b"'],
  ["@"],
  ["b.co", "b-.co", "b", "[1.2.3.4]"],
);
const DATES = ["0000-02-29", "2024-02-29", "9999-12-31"];
const TIMES = ["00:00", "23:59:59", "01:02:03.456", "01:02:03.0123456789012"];
const MOMENTS = product(DATES, ["T"], TIMES, ["", "Z", "+23:59", "-00:00"]);
const IPS = [
  "0.0.0.0",
  "192.0.2.255",
  "::",
  "::ffff:192.0.2.1",
  "1:2:3:4:5:6:7::",
  "::2:3:4:5:6:7:8",
  "00Ab::1",
];
const CIDRS = product(IPS, ["/0", "/32", "/128", "/1.5", "/NaN"]);
const IDS = [
  ...[
    "3B241101-E2BB-4255-8CAF-4136C566A962",
    "00000000-0000-0000-0000-000000000000",
    "01ARZ3NDEKTSV4RRFFQ69G5FAV",
  ],
  ...[
    "",
    "aGk=",
    "aGk",
    "-_8",
    "ab",
    "a.b.",
    "P1Y2M",
    "PT0,5S",
    "+123456789",
    "0a:1b:2c:3d:4e:5f",
    "😀",
    "1️⃣",
  ],
];
/** The characters on which JavaScript and Go differ, among plain ones. */
const CHARACTERS = [..."aaAk1- \n\r\v\u00a0\u2028\ufeff\u212a\u017féÉ😀😀𝐀\u{10d50}"];
const TEXTS = fc.sample(joined(CHARACTERS, 3), { seed: 1, numRuns: 400 });
const NUMBERS = [
  0,
  1,
  -1,
  2,
  3,
  -3,
  6,
  0.1,
  0.3,
  -0.5,
  1.5,
  3.0000000000000004,
  1e-20,
  2 ** 31,
  2 ** 52,
  1e18,
  -1e30,
];

/** Each function's source serves as its description. */
const made = (values: unknown[], ...makers: (() => z.ZodType)[]): Sample[] =>
  makers.map((make) => ({ text: String(make), schema: make(), values }));

export const FIXED: Sample[] = [
  ...made(
    URLS,
    () => z.url(),
    () => z.httpUrl(),
    () => z.url().startsWith("https://").max(23),
    () => z.url({ normalize: true }).endsWith("/"),
  ),
  ...made(
    EMAILS,
    () => z.email(),
    () => z.email({ pattern: z.regexes.html5Email }),
    () => z.email({ pattern: z.regexes.rfc5322Email }),
    () => z.email({ pattern: z.regexes.unicodeEmail }),
    () => z.stringFormat("uuid", (text) => text.includes("@")),
  ),
  ...made(
    [...MOMENTS, ...DATES, ...TIMES],
    () => z.iso.datetime({ offset: true }),
    () => z.iso.datetime({ local: true }),
    () => z.iso.datetime({ precision: -1 }),
    () => z.iso.date(),
    () => z.iso.time(),
  ),
  ...made([...IPS, ...CIDRS], z.ipv4, z.ipv6, z.cidrv4, z.cidrv6),
  ...made(
    IDS,
    z.uuid,
    z.guid,
    z.ulid,
    z.base64,
    z.base64url,
    z.hex,
    z.hostname,
    z.e164,
    z.mac,
    z.emoji,
    z.iso.duration,
  ),
  ...made(
    TEXTS,
    () => z.string().min(2),
    () => z.string().length(1),
    () => z.string().max(2.5),
    () => z.string().includes("a", { position: 1 }),
    () => z.string().startsWith("😀").lowercase(),
    () => z.string().endsWith("\n"),
  ),
  ...made(
    [null, true, "", "1", "a", ...NUMBERS],
    () => z.coerce.number(),
    () => z.coerce.string(),
    () => z.unknown(),
    () => z.literal([1, 1.5, -1e30]),
    () => z.literal(-1e30),
    () => z.literal(["a", 1, null]),
    () => z.union([z.int(), z.string(), z.null()]),
  ),
];

const ATOMS =
  String.raw`a k É 😀 . \s \S \w \W \D [^a] [^k] [^\S\n] [\s-a] [a-\d] [😀a] [\x00-\uffff] \b \B ^ $ \p{L} \P{Lu} [^\p{L}]`.split(
    " ",
  );
const term = fc
  .tuple(pick(ATOMS), pick(["", "", "", "*", "+", "?", "{2}", "{1,2}"]))
  .map((parts) => parts.join(""));
const terms = fc.array(term, { minLength: 1, maxLength: 2 }).map((all) => all.join(""));
const patterns = fc
  .tuple(pick(["^_$", "^_$", "_", "^(_){2}$", "^(a|_)+$"]), terms, pick(["", "", "i", "u", "iu", "m", "s"]))
  .map(([frame, inner, flags]): Sample | undefined => {
    if (/\\p/i.test(inner) && !flags.includes("u")) return undefined;
    try {
      const regex = new RegExp(frame.split("_").join(inner), flags);
      return { text: String(regex), schema: z.string().regex(regex), values: [...CHARACTERS, ...TEXTS] };
    } catch {
      return undefined; // Not every such text is a regular expression.
    }
  })
  .filter((sample) => sample !== undefined);

const numbers = fc
  .tuple(
    pick(["number", "int", "int32", "float32"] as const),
    fc.array(fc.tuple(pick(["gt", "gte", "lt", "lte", "multipleOf"] as const), pick([...NUMBERS, 1e30])), {
      maxLength: 2,
    }),
  )
  .map(([type, checks]): Sample => ({
    text: `${type} ${checks.join(" ")}`,
    schema: checks.reduce((schema, [check, value]) => schema[check](value), z[type]() as z.ZodNumber),
    values: NUMBERS,
  }));

/** The sample with only the values that zod accepts. */
export const accepted = (sample: Sample): Sample => ({
  ...sample,
  values: sample.values.filter((value) => sample.schema.safeParse(value).success),
});

export const leaves = fc
  .oneof({ arbitrary: patterns, weight: 2 }, { arbitrary: numbers, weight: 1 })
  .map(accepted)
  .filter(({ values }) => values.length > 0);

type Nesting = (a: z.ZodType, b: z.ZodType, x: any, y: any) => [z.ZodType, unknown[]];

/** `x` is a value of `a`, and `y` one of `b`. */
const NESTINGS: Record<string, Nesting> = {
  array: (a, _, x) => [z.array(a.nullable()).max(2), [[], [x, null]]],
  record: (a, _, x) => [z.record(z.string(), a.nullable()), [{ "a/b.c": x, "": null }]],
  object: (a, b, x, y) => [z.object({ a, b: b.nullish() }), [{ a: x, b: y }, { a: x, b: null }, { a: x }]],
  default: (a, _, x) => [z.object({ a: a.nullable().prefault(x) }), [{}, { a: null }, { a: x }]],
  tagged: (a, b, x, y) => [
    z.discriminatedUnion("is", [
      z.object({ is: z.literal(1), a: a.prefault(x) }),
      z.object({ is: z.literal("two"), b, a: a.nullish() }),
    ]),
    [{ is: 1 }, { is: 1, a: x }, { is: "two", b: y }, { is: "two", b: y, a: null }],
  ],
  looseOption: (a, b, x, y) => [
    z.union([z.strictObject({ a }), z.looseObject({ b })]),
    [{ a: x }, { b: y, a: [{ other: y }] }, { b: y, a: null }],
  ],
};

const inner = fc.oneof(leaves, pick(FIXED).map(accepted));

export const nested = fc
  .tuple(
    inner,
    fc.array(fc.tuple(pick(Object.keys(NESTINGS)), inner, fc.nat()), { minLength: 1, maxLength: 3 }),
  )
  .map(([first, steps]) =>
    steps.reduce((a, [name, b, choice]): Sample => {
      const [x, y] = [a, b].map(({ values }) => values[choice % values.length]);
      const [schema, values] = NESTINGS[name]!(a.schema, b.schema, x, y);
      return accepted({ text: `${name}(${a.text}, ${b.text})`, schema, values });
    }, first),
  );
