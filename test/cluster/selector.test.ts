import fc from "fast-check";
import { expect, it } from "vitest";
import { compileFieldSelector, fieldSelectorText } from "../../shared/api/field-selector.js";
import { compileSelector, selectorText } from "../../shared/api/selector.js";
import { admin, cluster, namespace } from "../support/index.js";
import { connect } from "../support/kube.js";

const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
const LABELS = [
  undefined,
  { a: "" },
  { a: "1" },
  { a: "10", in: "x" },
  { a: "x", "example.com/b": "1" },
  { constructor: "x" },
];

it("accepts, refuses and matches selectors as the API server does", async () => {
  const ns = await namespace();
  const objects = await Promise.all(
    LABELS.map((labels, index) =>
      admin.create({ ...ConfigMap, metadata: { name: `c${index}`, namespace: ns, labels } }),
    ),
  );
  const key = fc.constantFrom("a", "a", "a", "in", "example.com/b", "constructor", "A.com/b");
  const value = fc.constantFrom("", "1", "2", "x", "x", "-");
  const term = fc.oneof(
    fc.tuple(fc.constantFrom("", "!", "! "), key),
    fc.tuple(key, fc.constantFrom("=", "==", " != ", ">", " <"), value),
    fc.tuple(
      key,
      fc.constantFrom(" in (", " notin("),
      value,
      fc.constantFrom(",", " , "),
      value,
      fc.constant(")"),
    ),
  );
  const generated = fc
    .array(term, { maxLength: 2 })
    .map((terms) => terms.map((parts) => parts.join("")).join(", "));
  const typed = [
    " ",
    "a,",
    ",a",
    "a in ()",
    "a in (x",
    "a in x",
    "a=1=2",
    "a b",
    "!a=1",
    "a=(1)",
    "a:1",
    `a=${"x".repeat(64)}`,
  ];

  const names = (list: any[]) =>
    list.map(({ metadata }) => metadata.name).filter((name) => /^c\d/.test(name));
  for (const text of [...typed, ...fc.sample(generated, { seed: 1, numRuns: 300 })]) {
    const theirs = await admin.list(ConfigMap, ns, text).then(names, (error) => error.code);
    if (theirs === 400) expect(() => selectorText(text), text).toThrow("bad label selector");
    else
      expect(names(objects.filter(({ metadata }) => compileSelector(text)(metadata.labels))), text).toEqual(
        theirs,
      );
  }
});

it("never lets a value in a label map add a requirement", () => {
  expect(() => selectorText({ a: "1,b=2" })).toThrow("is not a label value");
});

it("matches a LabelSelector as the API server matches its text", async () => {
  const ns = await namespace();
  for (const [index, labels] of LABELS.entries())
    await admin.create({ ...ConfigMap, metadata: { name: `c${index}`, namespace: ns, labels } });
  const matching = async (selector) =>
    (await admin.list(ConfigMap, ns, selectorText(selector)))
      .map(({ metadata }) => metadata.name)
      .filter((name) => /^c\d/.test(name))
      .join();
  const where = (key, operator, values?) => ({ matchExpressions: [{ key, operator, values }] });
  expect(await matching({ matchLabels: {}, matchExpressions: null })).toBe("c0,c1,c2,c3,c4,c5");
  expect(await matching(where("a", "In", ["x", ""]))).toBe("c1,c4");
  expect(await matching(where("a", "In", [""]))).toBe("c1");
  expect(await matching(where("a", "NotIn", ["1", "10"]))).toBe("c0,c1,c4,c5");
  expect(await matching(where("a", "DoesNotExist", []))).toBe("c0,c5");
  expect(await matching({ matchLabels: { a: "10" }, ...where("in", "Exists") })).toBe("c3");
  expect(selectorText({ matchLabels: "x" })).toBe("matchLabels=x");
});

it.each([
  [{ matchLabels: { a: "b" }, tier: "web" }, '"tier" belongs under matchLabels'],
  [{ matchExpressions: [{ key: "a", operator: "in", values: ["b"] }] }, "must be In, NotIn, Exists or"],
  [{ matchExpressions: [{ key: "a", operator: "In", values: [] }] }, "In needs at least one value"],
  [{ matchExpressions: [{ key: "a", operator: "Exists", values: ["b"] }] }, "Exists takes no values"],
  [{ matchExpressions: [{ key: "a", operator: "In", values: ["b),c"] }] }, "is not a label value"],
  [{ matchExpressions: {} }, "must be an array"],
])("refuses the LabelSelector %j", (selector: any, why) => {
  expect(() => selectorText(selector)).toThrow(why);
});

it("matches field selectors as the API server does", async () => {
  const ns = await namespace();
  const api = await connect(cluster.kubeconfig);
  const Pod = { apiVersion: "v1", kind: "Pod" };
  const Event = { apiVersion: "v1", kind: "Event" };
  const Job = { apiVersion: "batch/v1", kind: "Job" };
  const Service = { apiVersion: "v1", kind: "Service" };
  const Secret = { apiVersion: "v1", kind: "Secret" };
  const make = (kind, name, fields) =>
    admin.create({ ...kind, metadata: { name, namespace: ns }, ...fields });
  const containers = [{ name: "c", image: "i" }];
  const involvedObject = { ...Pod, name: "a", namespace: ns };
  await admin.apply({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "default", namespace: ns },
  });
  await make(Pod, "a", { spec: { containers, nodeName: "n1", hostNetwork: true } });
  await make(Pod, "b", { spec: { containers, restartPolicy: "Never" } });
  await make(Event, "a", { involvedObject, reason: "a,b=c\\", source: { component: "one" } });
  await make(Event, "b", { involvedObject, reason: "a", reportingComponent: "one" });
  await make(Job, "a", { spec: { template: { spec: { containers, restartPolicy: "Never" } } } });
  await make(Service, "a", { spec: { clusterIP: "None" } });
  await make(Secret, "a", {});
  await make(Secret, "b", { type: "example.com/b" });

  const cases: [any, any, string][] = [
    [Pod, { "spec.nodeName": "n1" }, "a"],
    [Pod, "spec.nodeName=", "b"],
    [Pod, "spec.nodeName!=n1,,status.phase==Pending", "b"],
    [Pod, "spec.hostNetwork=false", "b"],
    [Pod, { "spec.restartPolicy": "Always", "spec.serviceAccountName": "other" }, ""],
    [Pod, `metadata.namespace=${ns},metadata.name!=a`, "b"],
    [Event, { reason: "a,b=c\\" }, "a"],
    [Event, "source=one,involvedObject.kind=Pod", "a,b"],
    [Job, "status.successful=0", "a"],
    [Service, "metadata.name=a", "a"],
    [Secret, "type=Opaque", "a"],
  ];
  const names = (objects) => objects.map(({ metadata }) => metadata.name).join();
  for (const [kind, selector, wanted] of cases) {
    const fieldSelector = fieldSelectorText(selector);
    const theirs = await api.list(kind, { namespace: ns, fieldSelector });
    const ours = (await api.list(kind, { namespace: ns })).filter(compileFieldSelector(fieldSelector));
    expect([names(theirs), names(ours)], fieldSelector).toEqual([wanted, wanted]);
  }
  for (const text of ["a", "a = b", "a=b=c", "a=\\b", "a in (b)"]) {
    expect(() => fieldSelectorText(text), text).toThrow("bad field selector");
    await expect(api.list(Pod, { namespace: ns, fieldSelector: text })).rejects.toMatchObject({ code: 400 });
  }
});
