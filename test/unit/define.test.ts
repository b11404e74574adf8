import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { isDefinedKind } from "../../shared/api/kind.js";
import { validated } from "../../shared/api/validate.js";
import { childName, defineFunction, defineKind, TerminalError, z } from "../../shared/index.js";

const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
const kindWith = (given: object) =>
  defineKind({ apiVersion: "example.com/v1", kind: "Widget", spec: z.object({}), ...given });
const functionWith = (given: object) =>
  defineFunction({ name: "a", for: ConfigMap, reconcile() {}, ...given });

describe("defineKind", () => {
  it.each([
    ["Widget", "widgets"],
    ["Policy", "policies"],
    ["Gateway", "gateways"],
    ["Class", "classes"],
    ["Elasticsearch", "elasticsearches"],
  ])("makes the plural of %s", (kind, plural) =>
    expect(kindWith({ kind })).toMatchObject({ plural, scope: "Namespaced" }),
  );

  it.each([
    [{ apiVersion: "v1" }, 'defineKind("Widget"): apiVersion must be a group with a dot'],
    [{ kind: "widget" }, "starting with a capital"],
    [{ spec: { text: z.string() } }, "spec must be a zod schema"],
    [{ spec: undefined, specs: z.object({}) }, 'has no option "specs"'],
    [{ scope: "cluster" }, 'scope must be "Namespaced" or "Cluster"'],
    [{ shortNames: "w" }, "shortNames must be an array"],
    [{ printerColumns: [{ name: "A", jsonPath: "spec.a" }] }, "printerColumns[0].jsonPath must be a path"],
  ])("names what is wrong: %#", (given, message) => expect(() => kindWith(given)).toThrow(message));

  it("spreads into a manifest as apiVersion and kind alone", () => {
    expect({ ...kindWith({ status: z.object({}) }) }).toEqual({
      apiVersion: "example.com/v1",
      kind: "Widget",
    });
  });

  it("is told apart from an object that has a spec", () => {
    expect(isDefinedKind(kindWith({}))).toBe(true);
    expect(isDefinedKind({ ...ConfigMap, spec: {} } as any)).toBe(false);
  });
});

describe("defineFunction", () => {
  it("fills in its defaults", () => {
    expect(functionWith({})).toMatchObject({
      owns: [],
      watches: [],
      selector: "",
      prune: false,
      timeoutMs: 300_000,
    });
  });

  it("keeps the very kinds that it was given, and normalizes the rest", () => {
    const Widget = kindWith({});
    const fn = functionWith({
      for: Widget,
      watches: [{ kind: Widget }],
      selector: { b: "2", a: "1" },
      timeout: "1m30s",
    });
    expect(fn.for).toBe(Widget);
    expect(fn.watches[0]!.kind).toBe(Widget);
    expect(fn).toMatchObject({ selector: "a=1,b=2", timeoutMs: 90_000 });
  });

  it.each([
    [
      { name: "My_Function" },
      'name must be a DNS label (up to 63 lower-case letters, digits and inner "-"), not "My_Function"',
    ],
    [{ reconcile: undefined, reconcil() {} }, 'defineFunction("a"): the definition has no option "reconcil"'],
    [{ reconcile: undefined }, "reconcile must be a function, but is missing"],
    [{ for: "ConfigMap" }, "for must be a kind"],
    [{ for: undefined }, "for must be a kind"],
    [{ owns: [{ kind: "Pod" }] }, "owns[0].apiVersion must be"],
    [
      { watches: [ConfigMap] },
      'watches[0] has no option "apiVersion" (it has kind, selector, metadataOnly, map)',
    ],
    [{ selector: "a in b" }, 'selector is a bad label selector "a in b"'],
    [{ selector: { matchLabels: { a: 1 } } }, 'the value of "a" must be a string'],
    [{ selector: null }, "must be text, a map of labels, or a LabelSelector"],
    [{ timeout: "10" }, "timeout must be a duration"],
    [{ timeout: 0 }, "timeout must be a duration"],
    [{ timeout: "30d" }, "up to 24 days"],
    [{ version: 2 }, "version must be a string"],
  ])("names what is wrong: %#", (given, message) => expect(() => functionWith(given)).toThrow(message));
});

describe("validated", () => {
  const port = z.object({ port: z.int(), protocol: z.string().default("TCP") });
  const Widget = kindWith({
    spec: z.object({ ports: z.array(port).default([]), named: z.record(z.string(), port).optional() }),
  });
  const objectWith = (spec?: unknown): any => ({ metadata: { name: "a" }, extra: 1, spec });

  it("fills in defaults and keeps unknown fields at every depth, in a copy", () => {
    const object = objectWith({
      x: 1,
      ports: [{ port: 1, y: { z: 2 } }],
      named: { a: { port: 2, y: null } },
    });
    const before = structuredClone(object);
    expect(validated(Widget, object)).toEqual(
      objectWith({
        x: 1,
        ports: [{ port: 1, protocol: "TCP", y: { z: 2 } }],
        named: { a: { port: 2, protocol: "TCP", y: null } },
      }),
    );
    expect(object).toEqual(before);
  });

  it("takes a missing spec for an empty one", () => {
    expect(validated(Widget, objectWith()).spec).toEqual({ ports: [] });
  });

  it("gives each run its own copy of a default", () => {
    const Nested = kindWith({
      spec: z.object({ a: z.object({ list: z.array(z.int()) }).default({ list: [] }) }),
    });
    (validated(Nested, objectWith({})).spec as any).a.list.push(1);
    expect(validated(Nested, objectWith({})).spec).toEqual({ a: { list: [] } });
  });

  it("fails for good, naming the first few fields", () => {
    const check = () => validated(Widget, objectWith({ ports: Array(100).fill({ port: "80" }) }));
    expect(check).toThrow(TerminalError);
    expect(check).toThrow(/^spec\.ports\[0\]\.port: .*expected number.*and 95 more$/);
  });

  it("passes other kinds through", () => {
    const object = objectWith(5);
    expect(validated(ConfigMap, object)).toBe(object);
  });
});

describe("childName", () => {
  it("leaves a name that fits, and never changes how it derives one that does not", () => {
    expect(childName("web", "http")).toBe("web-http");
    expect(childName("a".repeat(63))).toBe("a".repeat(63));
    expect(childName("1.example.com", "http")).toBe("x-1-example-com-http-976ccf5b9b");
  });

  it("always suits a Service, and keeps different names apart", () => {
    const name = fc.oneof(
      fc.string({ unit: "binary" }),
      fc.stringMatching(/^[a1.-]{1,253}$/, { size: "max" }),
    );
    const property = fc.property(name, (base) => {
      const names = [childName(base), childName(base, "a"), childName(base, "b"), childName(`${base}.a`)];
      for (const derived of names) expect(derived).toMatch(/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/);
      expect(new Set(names).size).toBe(4);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
