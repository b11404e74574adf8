import fc from "fast-check";
import { expect, it } from "vitest";
import { subjects, token } from "../../shared/protocol/subjects.js";

const check = (property) => fc.assert(property, { seed: 1, numRuns: 1000 });
const confusable = fc.string({ unit: fc.constantFrom(..."._=5F2E3D*> aA"), maxLength: 4 });
const long = fc.tuple(fc.constantFrom("a", ".", ":", "é"), fc.integer({ min: 40, max: 300 }), confusable);
const text = fc.oneof(
  confusable,
  fc.string({ unit: "binary" }),
  long.map(([unit, count, tail]) => unit.repeat(count) + tail),
);
const ref = fc.record({
  apiVersion: fc.constantFrom("v1", "core/v1", "a.b/v1", "a-b/v1", "apps/v1"),
  kind: fc.constantFrom("Pod", "pod"),
  namespace: fc.constantFrom("", "cluster", "a"),
  name: confusable,
});

it("makes any text one bounded token, with no wildcard", () => {
  check(fc.property(text, (name) => /^[\w=-]{1,253}$/.test(token(name))));
});

it("gives different texts different tokens, also if one is the other's token", () => {
  const texts = new Set(fc.sample(text, { seed: 1, numRuns: 5000 }).flatMap((name) => [name, token(name)]));
  expect(new Set([...texts].map(token)).size).toBe(texts.size);
});

it("gives different objects different subjects, of five tokens", () => {
  const refs = fc.sample(ref, { seed: 1, numRuns: 10_000 });
  const all = new Set(refs.map(subjects.event));
  expect(all.size).toBe(new Set(refs.map((each) => JSON.stringify(each))).size);
  expect([...all].filter((subject) => subject.split(".").length !== 5)).toEqual([]);
});

it("keeps ordinary names legible", () => {
  const ordinary = fc.stringMatching(/^[a-z0-9][a-z0-9.-]{0,252}$/, { size: "max" });
  check(fc.property(ordinary, (name) => token(name) === name.replaceAll(".", "_")));
  expect(subjects.event({ apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" })).toBe(
    "events.shop.apps.Deployment.web",
  );
  expect(subjects.event({ apiVersion: "v1", kind: "Node", namespace: "", name: "n1.example.com" })).toBe(
    "events._cluster.core.Node.n1_example_com",
  );
});
