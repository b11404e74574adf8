import { describe, expect, it } from "vitest";
import { crdOf, crdsOf } from "../../shared/api/crd.js";
import { defineFunction, defineKind, z } from "../../shared/index.js";

const kindWith = (given: object) =>
  defineKind({ apiVersion: "example.com/v1", kind: "Widget", spec: z.object({}), ...given });

describe("a construct that a CRD cannot express", () => {
  const Tree: z.ZodType = z.object({
    get children() {
      return z.array(Tree);
    },
  });
  const endless = (): z.ZodType => z.lazy(() => z.object({ next: endless() }));

  it.each([
    [Tree, ".children[]: a CRD cannot express recursion"],
    [endless(), ".next.next"],
    [z.date(), ": a CRD cannot express z.date(); use z.iso.datetime()"],
    [z.record(z.string(), z.bigint()), ".*: a CRD cannot express z.bigint()"],
    [z.tuple([z.string()]), ": a CRD cannot express z.tuple()"],
    [z.string().transform(Number), ": a CRD cannot express a transform"],
    [z.string().trim(), ": a CRD cannot express a transform"],
    [z.union([z.string(), z.boolean()]), ": a CRD cannot express a union of string and boolean"],
    [
      z.union([z.object({ a: z.int() }), z.object({ a: z.object({}) })]),
      ".a: a CRD cannot express a union of integer and object",
    ],
    [z.string().regex(/^(?!kube-)/), ": a CRD cannot express (?! in the pattern"],
    [z.string().regex(/(a)\1/), ": a CRD cannot express \\1 in the pattern"],
    [z.string().regex(/a{1001}/), ": a CRD cannot express {1001} in the pattern"],
    [z.int().min(1).default(0), ": a CRD cannot express a default that its own schema refuses"],
    [z.string().default(() => crypto.randomUUID()), ": a CRD cannot express a default that changes"],
  ])("is named with its path: %#", (field, message) => {
    const kind = kindWith({ spec: z.object({ list: z.array(z.object({ field })) }) });
    expect(() => crdOf(kind)).toThrow(`Widget.example.com spec.list[].field${message}`);
  });

  it("includes a status that is no object", () => {
    expect(() => crdOf(kindWith({ status: z.string() }))).toThrow("a status of type string");
  });
});

describe(".meta()", () => {
  const RULES = { "x-kubernetes-validations": [{ rule: "self == oldSelf" }] };
  const ruled = z.string().meta(RULES);
  const partsOf = (given: object) =>
    (crdOf(kindWith(given)).spec as any).versions[0].schema.openAPIV3Schema.properties;
  const fieldOf = (field: z.ZodType) => partsOf({ spec: z.object({ field }) }).spec.properties.field;

  it("passes on what documents a field, and ignores what no schema knows", () => {
    const meta = { id: "a", title: "A", examples: [1n], deprecated: true, "x-order": 1, type: "string" };
    expect(fieldOf(z.string().meta(meta))).toEqual({ type: "string", title: "A" });
  });

  it("keeps a rule that a union's options agree on, or that is on a field of only one", () => {
    const union = z.union([z.object({ a: ruled, b: ruled }), z.object({ a: ruled.min(1) })]);
    expect(fieldOf(union).properties).toEqual({
      a: { type: "string", ...RULES },
      b: { type: "string", ...RULES },
    });
  });

  it("keeps the rules on the fields of a status that Sluice defines too", () => {
    const conditions = z.array(z.object({ reason: ruled }).meta(RULES)).meta({ maxItems: 8 });
    const status = z.object({ conditions, observedGeneration: z.int().meta(RULES) });
    expect(partsOf({ status }).status.properties).toMatchObject({
      conditions: { maxItems: 8, items: { ...RULES, properties: { reason: RULES } } },
      observedGeneration: RULES,
    });
    expect(() => partsOf({ status: z.record(z.string(), ruled) })).toThrow("status.*: cannot pass");
  });

  it.each([
    [z.string().meta({ "x-kubernetes-validation": [] }), "", "x-kubernetes-validation"],
    [
      z.string().meta({ "x-kubernetes-validations": [{ rul: "true" }] }),
      "",
      "x-kubernetes-validations.0.rule",
    ],
    [z.array(z.int()).meta({ "x-kubernetes-list-type": "bag" }), "", "x-kubernetes-list-type"],
    [z.array(z.int()).meta({ uniqueItems: true }), "", "uniqueItems"],
    [z.int().optional().meta({ default: 1 }), "", "default"],
    [z.union([ruled, z.int()]), ""],
    [z.union([z.object({ a: ruled }), z.object({ a: z.string() })]), ".a"],
    [z.union([z.object({ a: ruled }), z.looseObject({})]), ".a"],
    [z.union([z.array(ruled), z.unknown()]), "[]"],
    [z.union([z.string(), z.null().meta(RULES)]), ""],
    [z.record(ruled, z.int()), ""],
    [z.looseRecord(z.string(), ruled), ""],
    [z.object({}).catchall(z.lazy(() => z.object({ a: ruled.optional() }))), ""],
  ])(
    "is refused, with its path, where it cannot be passed on: %#",
    (field, path, key = Object.keys(RULES)[0]) => {
      expect(() => fieldOf(field)).toThrow(`Widget.example.com spec.field${path}: cannot pass "${key}"`);
    },
  );
});

describe("crdsOf", () => {
  const fn = (name: string, given: object) =>
    defineFunction({ name, for: { apiVersion: "v1", kind: "Pod" }, reconcile() {}, ...given });

  it("gives each defined kind once, wherever it is named", () => {
    const crds = crdsOf([
      fn("a", { for: kindWith({}), owns: [kindWith({ kind: "Child" })] }),
      fn("b", { watches: [{ kind: kindWith({}) }, { kind: kindWith({ kind: "Policy" }) }] }),
    ]);
    expect(crds.map((crd) => crd.metadata.name)).toEqual([
      "widgets.example.com",
      "childs.example.com",
      "policies.example.com",
    ]);
  });

  it.each([
    { spec: z.object({ a: z.string() }) },
    { apiVersion: "example.com/v2" },
    { plural: "others" },
    { kind: "Other", plural: "widgets" },
  ])("refuses two definitions of one CRD: %#", (other) => {
    const functions = [fn("a", { for: kindWith({}) }), fn("b", { for: kindWith(other) })];
    expect(() => crdsOf(functions)).toThrow(/widgets.example.com is defined in two ways.*"a" and "b"/);
  });
});
