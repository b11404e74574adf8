import fc from "fast-check";
import { expect, it } from "vitest";
import { crdOf } from "../../shared/api/crd.js";
import { validated } from "../../shared/api/validate.js";
import { defineKind, z } from "../../shared/index.js";
import { admin, cleanup, uniqueName } from "../support/index.js";
import { accepted, FIXED, leaves, nested, type Sample } from "../support/schemas.js";

async function install(given: object) {
  const kind = defineKind({
    apiVersion: `${uniqueName()}.example.com/v1`,
    kind: "Thing",
    scope: "Cluster",
    spec: z.object({}),
    ...given,
  });
  const crd = crdOf(kind);
  await admin.installCrd(crd);
  cleanup(() => admin.delete(crd));
  const object = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name: "a" } };
  const path = `/apis/${kind.apiVersion}/things`;
  return {
    kind,
    object,
    path,
    offer: (spec: unknown) => admin.raw("POST", `${path}?dryRun=All`, { ...object, spec }),
  };
}

const source = z.discriminatedUnion("type", [
  z.object({ type: z.literal("git"), url: z.url(), depth: z.int().default(1) }),
  z.object({ type: z.literal("inline"), text: z.string(), url: z.string().optional() }),
]);

/** A schema, values that it accepts, and values that the API server must refuse as zod does. */
const CASES: Record<string, [z.ZodType, unknown[], unknown[]]> = {
  string: [z.string().min(1).max(3), ["abc"], ["", "abcd", 1]],
  patterns: [z.string().startsWith("a.").endsWith("z"), ["a.z"], ["abz", "a.y"]],
  flags: [z.string().regex(/^(?<word>[\w[/-]+)\u00e9\p{Lu}[^\]]$/iu), ["A[/-éÜx"], ["a", "aéÜ]"]],
  email: [z.email(), ["a@example.com"], ["a"]],
  url: [z.url(), ["https://example.com/a?b"], ["a b"]],
  uuid: [z.uuid(), ["3b241101-e2bb-4255-8caf-4136c566a962"], ["a"]],
  time: [z.iso.datetime({ offset: true }), ["2020-01-01T00:00:00+01:00"], ["2020"]],
  localTime: [z.iso.datetime({ local: true }), ["2020-01-01T00:00:00"], ["2020"]],
  addresses: [
    z.object({ a: z.ipv4(), b: z.cidrv6() }),
    [{ a: "192.0.2.1", b: "2001:db8::/32" }],
    [{ a: "1", b: "::/0" }],
  ],
  otherFormats: [
    z.object({ a: z.hostname(), b: z.base64(), c: z.iso.duration() }),
    [{ a: "a.b", b: "", c: "P1D" }],
    [{}],
  ],
  int: [z.int().positive().lt(9.5).multipleOf(3), [3, 9], [0, 4, 12, 1.5]],
  int32: [z.int32(), [-(2 ** 31)], [2 ** 31]],
  number: [z.number().gt(0).lt(1.5), [0.1, 1], [0, 2]],
  boolean: [z.boolean(), [false], ["false"]],
  enum: [z.enum(["a", "b"]), ["b"], ["c"]],
  literals: [z.union([z.literal(1), z.literal(2)]), [2], [3, "1"]],
  nullable: [z.string().nullable(), [null, "a"], [1]],
  nullableEnum: [z.enum(["a"]).nullable(), [null, "a"], [1]],
  port: [z.union([z.int(), z.string()]), [80, "http"], [true, 1.5]],
  list: [z.array(z.int()).min(1).max(2), [[1]], [[], [1, 2, 3], ["a"]]],
  record: [z.record(z.string(), z.int()), [{ "a/b.c": 1 }], [{ a: "1" }]],
  loose: [z.looseObject({ a: z.int() }), [{ a: 1, b: { c: [null] } }], [{ b: 1 }]],
  catchall: [z.object({ a: z.int() }).catchall(z.string()), [{ a: 1, b: "c" }], [{ a: "1" }]],
  unknown: [z.unknown(), [1, null, { a: [{ b: 1 }] }], []],
  defaults: [z.object({ a: z.object({ b: z.int().default(1) }).prefault({}) }), [{}], [{ a: 1 }]],
  source: [
    source,
    [
      { type: "git", url: "https://example.com" },
      { type: "inline", text: "", url: "?" },
    ],
    [{ type: "git", text: "" }, { type: "other" }],
  ],
};

it("makes the API server judge a spec as zod does, and lose none of it", async () => {
  const spec = z.object(
    Object.fromEntries(Object.entries(CASES).map(([name, [schema]]) => [name, schema.optional()])),
  );
  const { kind, offer } = await install({ spec });
  for (const [name, [, good, bad]] of Object.entries(CASES)) {
    for (const given of good.map((value) => ({ [name]: value }))) {
      const { status, body } = await offer(given);
      expect(status, body.message).toBe(201);
      expect(validated(kind, body).spec).toEqual(spec.parse(given));
    }
    for (const given of bad.map((value) => ({ [name]: value }))) {
      expect([given, spec.safeParse(given).success, (await offer(given)).status]).toEqual([
        given,
        false,
        422,
      ]);
    }
  }
});

it("defaults a spec that is left out, or refuses it if it has a required field", async () => {
  const optional = await install({ spec: z.object({ size: z.int().default(3) }) });
  expect((await optional.offer(undefined)).body.spec).toEqual({ size: 3 });
  const required = await install({ spec: z.object({ size: z.int() }) });
  expect((await required.offer(undefined)).status).toBe(422);
});

it("lets writers each apply a condition alone, whatever status requires", async () => {
  const { object, path } = await install({ status: z.object({ url: z.string() }) });
  await admin.apply(object);
  for (const type of ["A", "B"]) {
    const status = {
      observedGeneration: 1,
      conditions: [{ type, status: "True", reason: "R", message: "" }],
    };
    await admin.request(
      "PATCH",
      `${path}/a/status?fieldManager=${type}`,
      { ...object, status },
      "application/apply-patch+yaml",
    );
  }
  expect((await admin.get(object)).status).toMatchObject({
    observedGeneration: 1,
    conditions: [{ type: "A" }, { type: "B" }],
  });
});

it("keeps any status of a kind that has no schema for it", async () => {
  const { object } = await install({});
  await admin.apply(object);
  expect((await admin.patch(object, { status: { a: { b: 1 } } }, "status")).status).toEqual({ a: { b: 1 } });
});

it("carries names, columns and descriptions", async () => {
  const { kind } = await install({
    spec: z.object({ text: z.string().describe("Words.").optional() }),
    shortNames: ["th"],
    printerColumns: [{ name: "Text", jsonPath: ".spec.text" }],
  });
  const { spec, status } = await admin.get(crdOf(kind));
  expect(status.acceptedNames.shortNames).toEqual(["th"]);
  expect(spec.versions[0].additionalPrinterColumns).toMatchObject([
    { name: "Text", type: "string" },
    { name: "Age" },
  ]);
  expect(spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.text.description).toBe("Words.");
});

it("has the API server enforce what .meta() says, at any depth and on wrappers", async () => {
  const cel = (rule: string) => ({ "x-kubernetes-validations": [{ rule, message: `broke ${rule}` }] });
  const { offer, object } = await install({
    spec: z
      .object({
        min: z.int().default(1),
        max: z.int().meta(cel("self != 7")).default(9).meta(cel("self != 8")),
        ports: z
          .array(z.object({ name: z.string(), port: z.int().meta(cel("self != 22")).optional() }))
          .optional()
          .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] }),
        labels: z.record(z.string(), z.string()).meta({ maxProperties: 1 }).nullish(),
        source: source.meta(cel("self.type != 'inline'")).optional(),
      })
      .meta(cel("self.min <= self.max")),
    status: z.object({ ready: z.int() }).meta(cel("!has(self.ready) || self.ready >= 0")),
  });
  for (const spec of [undefined, {}, { ports: [{ name: "a" }, { name: "b", port: 80 }], labels: { a: "" } }])
    expect((await offer(spec)).status).toBe(201);
  for (const [spec, message] of [
    [{ min: 10 }, "broke self.min <= self.max"],
    [{ max: 7 }, "broke self != 7"],
    [{ max: 8 }, "broke self != 8"],
    [{ ports: [{ name: "a", port: 22 }] }, "broke self != 22"],
    [{ ports: [{ name: "a" }, { name: "a" }] }, "spec.ports[1]: Duplicate value"],
    [{ labels: { a: "", b: "" } }, "spec.labels: Too many"],
    [{ source: { type: "inline", text: "" } }, "broke self.type != 'inline'"],
  ])
    expect((await offer(spec)).body.message).toContain(message);
  await admin.apply(object);
  await expect(admin.patch(object, { status: { ready: -1 } }, "status")).rejects.toThrow("broke !has");
});

it("accepts the CRD of any nesting of these schemas, and stores its values intact", async () => {
  type Sample = { schema: z.ZodType; value: unknown; text: string };
  const cases = Object.entries(CASES).flatMap(([text, [schema, good]]) =>
    good.map((value) => ({ schema, value, text })),
  );
  const nestings: Record<string, (schema: z.ZodType, value: any, other: Sample) => [z.ZodType, unknown]> = {
    array: (schema, value) => [z.array(schema), [value]],
    record: (schema, value) => [z.record(z.string(), schema), { key: value }],
    object: (a, value, b) => [z.object({ a, b: b.schema }), { a: value, b: b.value }],
    loose: (a, value, b) => [z.looseObject({ a }), { a: value, b: b.value }],
    nullable: (schema, value) => [schema.nullable(), value],
    null: (schema) => [schema.nullable(), null],
    absent: (a) => [z.object({ a: a.optional() }), {}],
    default: (a, value) => [z.object({ a: a.default(a.parse(value)) }), {}],
    prefault: (a, value) => [z.object({ a: a.prefault(value) }), {}],
    union: (a, value, b) => [
      z.discriminatedUnion("is", [
        z.object({ is: z.literal(1), a }),
        z.object({ is: z.literal(2), a: a.nullable(), b: b.schema }),
      ]),
      { is: 1, a: value },
    ],
  };
  const leaf = fc.constantFrom<Sample>(...cases);
  const sample = fc
    .tuple(leaf, fc.array(fc.tuple(fc.constantFrom(...Object.keys(nestings)), leaf), { maxLength: 4 }))
    .map(([first, steps]) =>
      steps.reduce((inner, [name, other]) => {
        const [schema, value] = nestings[name]!(inner.schema, inner.value, other);
        return { schema, value, text: `${name}(${inner.text}, ${other.text})` };
      }, first),
    );

  // A CRD takes a while to be served, so all the samples share one.
  const samples = fc.sample(sample, { seed: 1, numRuns: 300 });
  const spec = z.object(Object.fromEntries(samples.map(({ schema }, index) => [`f${index}`, schema])));
  const { kind, offer } = await install({ spec });
  const { status, body } = await offer(
    Object.fromEntries(samples.map(({ value }, index) => [`f${index}`, value])),
  );
  expect(status, body.message).toBe(201);
  const stored: any = validated(kind, body).spec;
  samples.forEach(({ schema, value, text }, index) =>
    expect(stored[`f${index}`], text).toEqual(schema.parse(value)),
  );
});

it("never refuses or changes a value that zod accepts", async () => {
  const samples = [
    ...FIXED.map(accepted),
    ...fc.sample(leaves, { seed: 1, numRuns: 500 }),
    ...fc.sample(nested, { seed: 1, numRuns: 100 }),
  ];
  // Each field is a list of one schema's values, so that one request tries them all.
  const byField = (each: (sample: Sample) => unknown) =>
    Object.fromEntries(samples.map((sample, index) => [`f${index}`, each(sample)]));
  const { kind, offer } = await install({ spec: z.object(byField(({ schema }) => z.array(schema))) });
  const { status, body } = await offer(byField(({ values }) => values));
  const refused = (body.details?.causes ?? []).map(
    ({ field, message }) => `${samples[/f(\d+)/.exec(field + message)?.[1] ?? ""]?.text}: ${message}`,
  );
  expect([status, ...refused.slice(0, 10)]).toEqual([201]);
  const read: any = validated(kind, body).spec;
  samples.forEach(({ text, schema, values }, index) => {
    expect(values.length, text).toBeGreaterThan(0);
    // What is stored has defaults added, and what a function gets is what zod makes of the value.
    expect(body.spec[`f${index}`], text).toMatchObject(values);
    expect(read[`f${index}`], text).toEqual(z.array(schema).parse(values));
  });
});
