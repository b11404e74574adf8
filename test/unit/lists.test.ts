import fc from "fast-check";
import { defineFunction } from "kube-sluice";
import { runOnce } from "kube-sluice/testing";
import { expect, it } from "vitest";
import { selectorText } from "../../shared/api/selector.js";
import { bucketsFor, placeOf, scopeTest } from "../../shared/protocol/lists.js";
import { ConfigMap, Secret, Widget } from "../support/kinds.js";

const Pod = { apiVersion: "v1", kind: "Pod" };

it("every object that a list selects falls into one of its buckets", () => {
  const key = fc.constantFrom("a", "b", "constructor");
  const value = fc.constantFrom("", "x", "y");
  const many = Array.from({ length: 20 }, (_, index) => `v${index}`);
  const values = fc.oneof(fc.array(value, { minLength: 1 }), fc.constant([...many, "x"]));
  const expression = fc.oneof(
    fc.record({ key, operator: fc.constantFrom("In", "In", "NotIn"), values }),
    fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
  );
  const scope = fc.record({
    kind: fc.constant(Pod),
    namespace: fc.constantFrom("", "one"),
    selector: fc.array(expression, { maxLength: 3 }).map((all) => selectorText({ matchExpressions: all })),
    fieldSelector: fc.constantFrom(
      "",
      "spec.nodeName=x",
      "spec.nodeName=",
      "spec.nodeName!=x,metadata.name=p",
    ),
  });
  const object = fc.record({
    metadata: fc.record({
      name: fc.constant("p"),
      namespace: fc.constantFrom("one", "two"),
      labels: fc.dictionary(key, value),
    }),
    spec: fc.record({ nodeName: value }, { requiredKeys: [] }),
  });
  const selected = fc
    .sample(fc.tuple(scope, object), { seed: 1, numRuns: 1000 })
    .map(([list, fields]) => ({ list, pod: { ...Pod, ...fields } as any }))
    .filter(({ list, pod }) => scopeTest(list)(pod));
  expect(selected.length).toBeGreaterThan(100);
  for (const { list, pod } of selected) {
    const { pattern, buckets } = placeOf(list);
    expect(buckets, JSON.stringify([list, pod])).toContain(bucketsFor(pattern, [pod])[0]);
    expect(buckets.length).toBeLessThanOrEqual(32);
  }
});

const widget = { ...Widget, metadata: { name: "w", namespace: "one" }, spec: {} };
const listing = (kind, options) =>
  defineFunction({
    name: "lister",
    for: Widget,
    owns: [Pod, Secret],
    reconcile: async (_, ctx) => ({
      status: { names: (await ctx.list(kind, options)).map(({ metadata }) => metadata.name) },
    }),
  });

it("the test kit lists by labels and fields, cached or not", async () => {
  const at = (name) => ({ name, namespace: "one", labels: { app: "db" } });
  const objects = [
    { ...Pod, metadata: at("a"), spec: { nodeName: "n1" } },
    { ...Pod, metadata: at("b"), spec: {} },
    { ...Secret, metadata: at("plain"), data: {} },
    { ...Secret, metadata: at("tls"), type: "kubernetes.io/tls", data: {} },
  ];
  const selector = { matchLabels: { app: "db" } };
  const names = async (kind, options) =>
    (await runOnce(listing(kind, options), [widget, ...objects])).status.names;
  expect(await names(Pod, { selector, fieldSelector: { "spec.nodeName": "n1" }, cached: true })).toEqual([
    "a",
  ]);
  expect(await names(Secret, { selector, fieldSelector: "type=Opaque" })).toEqual(["plain"]);
});

it("a cached list of a kind that is not declared fails, and says why", async () => {
  const { error } = await runOnce(listing(ConfigMap, { cached: true }), [widget]);
  expect(String(error)).toContain("ConfigMap is not in for, owns or watches, so it is not cached");
});
