import { expect, it } from "vitest";
import { crdOf } from "../../shared/api/crd.js";
import { defineKind, z } from "../../shared/index.js";

const crdWith = (given: object): any =>
  crdOf(defineKind({ apiVersion: "example.com/v1", kind: "Widget", spec: z.object({}), ...given }));
const fixed = (schema: z.ZodType) => schema.meta({ immutable: true });
const keyed = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };
const item = z.object({ name: z.string(), class: fixed(z.string()) });

it.each([
  [z.array(item).max(3), /spec.a\[\].class: .*the items of its list have no keys/],
  [z.array(item).meta(keyed), /spec.a\[\].class: .*give each list around it a .max\(\)/],
  [z.array(item).max(32).meta(keyed), /spec.a\[\].class: .*would cost more/],
  [z.record(z.string(), item), /spec.a.\*.class: .*maxProperties/],
  [fixed(z.unknown()), /spec.a: .*CEL cannot see/],
  [fixed(z.record(z.string(), z.any())), /spec.a: .*CEL cannot see/],
  [z.object({ "it's": fixed(z.int()).optional() }), /CEL cannot name the field "it's"/],
  [z.string().meta({ immutable: "yes" }), /spec.a: cannot pass "immutable".*boolean/],
  [z.object({}).catchall(fixed(z.int())), /cannot pass "immutable".*only zod checks/],
])("says why a field cannot be immutable: %#", (a, message) =>
  expect(() => crdWith({ spec: z.object({ a }) })).toThrow(message),
);

it("adds the rule for an immutable field to the field's own, and writes none for false", () => {
  const own = { rule: "self > 0" };
  const spec = z.object({
    a: z.int().meta({ immutable: true, "x-kubernetes-validations": [own] }),
    b: z.int().optional().meta({ immutable: false }),
  });
  const root = crdWith({ spec }).spec.versions[0].schema.openAPIV3Schema;
  expect(root.properties.spec.properties).toEqual({
    a: {
      type: "integer",
      "x-kubernetes-validations": [own, { rule: "self == oldSelf", message: "is immutable" }],
    },
    b: { type: "integer" },
  });
  expect(root["x-kubernetes-validations"]).toBeUndefined();
});

const spec = z.object({ replicas: z.int(), text: z.string(), list: z.array(z.int()) });
const scale = { spec: ".spec.replicas", status: ".status.replicas" };

it.each([
  [{ status: fixed(z.object({})) }, "Sluice writes conditions there"],
  [{ scale: { ...scale, spec: "spec.replicas" } }, "scale.spec must be a path with no list in it"],
  [{ scale: { ...scale, spec: ".spec.replica" } }, "scale.spec: .spec.replica is not in the schema"],
  [{ scale: { ...scale, spec: ".spec.text" } }, ".spec.text is not of type integer or number"],
  [{ scale, status: z.object({}) }, "scale.status: .status.replicas is not in the schema"],
  [{ scale: { ...scale, selector: ".spec.list" } }, "scale.selector: .spec.list is not of type string"],
  [{ selectableFields: [".spec.list"] }, ".spec.list is not of type string or integer or boolean"],
  [{ selectableFields: [".status.phase"] }, ".status.phase is not in the schema"],
  [{ selectableFields: [".spec.text", ".spec.text"] }, "must be up to 8 different paths"],
  [{ categories: ["All"] }, "categories[0] must be"],
])("names what is wrong with an option: %#", (given, message) =>
  expect(() => crdWith({ spec, ...given })).toThrow(message),
);

it("scales by a status that has no schema", () => {
  expect(crdWith({ spec, scale }).spec.versions[0].subresources.scale).toEqual({
    specReplicasPath: ".spec.replicas",
    statusReplicasPath: ".status.replicas",
  });
});
