import { pino } from "pino";
import { describe, expect, it } from "vitest";
import { applyCrds } from "../../infra/local/dev/crds.js";
import { bundleManifests } from "../../infra/manifests/olm.js";
import { answerConversion } from "../../shared/admission/conversion-review.js";
import { UNSERVED } from "../../shared/api/conversion.js";
import { crdOf, withClientConfig } from "../../shared/api/crd.js";
import { defineFunction, defineKind, z } from "../../shared/index.js";
import { admit, roundTrip } from "../../shared/testing/index.js";
import { generate, only, planFor } from "../support/manifests.js";

const CLASS = "example.com/class";
const alpha = {
  spec: z.object({ sizeGib: z.int() }),
  status: z.object({ address: z.string() }),
  fromStored: ({ metadata, spec, status }) => ({
    metadata: { annotations: { ...metadata.annotations, [CLASS]: spec.storage?.class } },
    spec: { sizeGib: spec.storage?.gib },
    status: { address: status.host },
  }),
  toStored: ({ metadata, spec, status }) => ({
    metadata: { annotations: { ...metadata.annotations, [CLASS]: undefined } },
    spec: { storage: { gib: spec.sizeGib, class: metadata.annotations?.[CLASS] } },
    status: { host: status.address },
  }),
};
const storage = z.object({ gib: z.int(), class: z.string().default("standard") });
const kindWith = (versions: object): any =>
  defineKind({
    apiVersion: "example.com/v1",
    kind: "Database",
    spec: z.object({ storage }),
    status: z.object({ host: z.string() }),
    selectableFields: [".spec.storage.class"],
    versions,
  });
const Database = kindWith({ v1beta1: { deprecated: true }, v1alpha1: alpha });
const conditions = [{ type: "Ready", status: "True" }];
const stored = {
  ...Database,
  metadata: { name: "a", labels: { a: "b" } },
  spec: { storage: { gib: 5, class: "fast" } },
  status: { host: "db", conditions },
};
const old = {
  apiVersion: "example.com/v1alpha1",
  kind: "Database",
  metadata: { name: "a" },
  spec: { sizeGib: 5 },
};
const fn = defineFunction({ name: "database", for: Database, reconcile() {} });

it.each([
  [{ v1: {} }, "versions must not have the stored version"],
  [{ "example.com/v2": {} }, "is not the name of a version"],
  [["v2"], "versions must be an object of versions by name"],
  [{ v2: { toStored: alpha.toStored } }, "versions.v2 needs both toStored and fromStored"],
  [{ v2: { deprecated: "two\nlines" } }, "versions.v2.deprecated must be true, false, or a warning"],
  [{ v2: { storage: true } }, 'versions.v2 has no option "storage"'],
  [{ v2: { spec: alpha.spec } }, "v2 differs from the stored version in spec.sizeGib, so it needs toStored"],
  [{ v2: { spec: z.object({ storage: storage.extend({ gib: z.string() }) }) } }, "in spec.storage.gib,"],
  [{ v2: { status: z.object({}) } }, "in status.host,"],
  [{ v2: { ...alpha, spec: z.object({ at: z.date() }) } }, "Database.example.com v2 spec.at: a CRD cannot"],
])("names what is wrong with a version: %#", (versions, message) =>
  expect(() => crdOf(kindWith(versions))).toThrow(message),
);

it("needs no webhook for a version with the same fields, whatever their limits", () => {
  const Same = kindWith({ v2: { spec: z.object({ storage: storage.extend({ gib: z.int().max(9) }) }) } });
  const objects = generate([defineFunction({ name: "a", for: Same, reconcile() {} })]);
  expect(only(objects, "Service")).toBeUndefined();
  expect(objects[0].spec.conversion).toBeUndefined();
  expect(objects[0].spec.versions).toMatchObject([
    { name: "v1", storage: true },
    { name: "v2", storage: false, selectableFields: [{ jsonPath: ".spec.storage.class" }] },
  ]);
});

describe("roundTrip", () => {
  it("gives an object in every version, from any", () => {
    const { v1, v1beta1, v1alpha1 } = roundTrip(Database, stored);
    expect(v1).toEqual(stored);
    expect(v1beta1).toEqual({ ...stored, apiVersion: "example.com/v1beta1" });
    expect(v1alpha1).toEqual({
      ...old,
      metadata: { ...stored.metadata, annotations: { [CLASS]: "fast" } },
      status: { address: "db", conditions },
    });
    const { spec, status } = roundTrip(Database, old).v1;
    expect([spec, status]).toEqual([{ storage: { gib: 5, class: "standard" } }, undefined]);
  });

  const changed = (way: string, change: (object: any) => object) => ({
    [way]: (object) => ({ ...alpha[way](object), ...change(object) }),
  });
  it.each([
    [
      changed("fromStored", () => ({ metadata: {} })),
      /v1alpha1 and back:\n~ spec.storage.class: "fast" -> "standard"/,
    ],
    [changed("fromStored", () => ({ status: undefined })), /- status.host: "db"/],
    [changed("toStored", () => ({ metadata: { labels: {}, annotations: {} } })), /- metadata.labels.a/],
    [
      changed("fromStored", () => ({ spec: { size: 5 } })),
      /not valid as example.com\/v1alpha1: spec.sizeGib/,
    ],
    [
      changed("fromStored", ({ spec }) => ({ spec: { sizeGib: spec.storage.gib } })),
      /without spec.storage, which a server-side apply may leave out, fromStored of .* failed/,
    ],
    [
      changed("toStored", ({ spec }) => ({ spec: { storage: { gib: spec.sizeGib * 1, class: "fast" } } })),
      /without spec.sizeGib.*spec.storage.gib of the result is NaN/,
    ],
    [{ fromStored: () => Promise.reject(new Error("later")) }, /cannot be async/],
  ])("says what a conversion loses or trips over: %#", (fault, message) =>
    expect(() => roundTrip(kindWith({ v1alpha1: { ...alpha, ...fault } }), stored)).toThrow(message),
  );

  it("refuses a kind with one version, and an object of none", () => {
    expect(() => roundTrip(kindWith({}), stored)).toThrow("with versions");
    expect(() => roundTrip(Database, { ...stored, apiVersion: "example.com/v9" })).toThrow(
      "needs a Database of",
    );
  });
});

it("shows a hook the stored version", async () => {
  const gate = defineFunction({
    name: "a",
    for: Database,
    validate: ({ spec }, { deny }) => deny(`${spec.storage.gib} GiB`),
  });
  expect((await admit(gate, old)).message).toBe("5 GiB");
});

it("converts a review's objects with their 64-bit integers, or says why not", () => {
  const answer = (objects: object[], desiredAPIVersion = "example.com/v1") => {
    const request = { uid: "1", desiredAPIVersion, objects };
    const body = JSON.stringify({ apiVersion: "apiextensions.k8s.io/v1", kind: "ConversionReview", request });
    return answerConversion(
      [Database],
      body.replace('"sizeGib":5', '"sizeGib":9007199254740993'),
      pino({ level: "silent" }),
    );
  };
  expect(answer([old, stored])).toMatch(/"Success".*"gib":9007199254740993.*"gib":5/);
  expect(answer([old], "example.com/v9")).toMatch(/"Failure".*has no version example.com\/v9/);
  expect(answer([{ ...old, kind: "Other" }])).toMatch(/"Failure".*does not convert Other/);
  expect(answer([{}])).toBeUndefined();
});

it("keeps a converting worker up under KEDA, and leaves its webhook to OLM in a bundle", () => {
  expect(only(generate([fn], { keda: true }), "ScaledObject").spec.minReplicaCount).toBe(1);
  const { spec }: any = bundleManifests(planFor([fn]), "1.0.0").at(-1);
  expect(spec.webhookdefinitions).toMatchObject([
    { type: "ConversionWebhook", webhookPath: "/convert", conversionCRDs: ["databases.example.com"] },
  ]);
  expect(spec.installModes.filter(({ supported }) => supported)).toEqual([
    { type: "AllNamespaces", supported: true },
  ]);
  expect(spec.customresourcedefinitions.owned.map(({ version }) => version)).toEqual([
    "v1",
    "v1beta1",
    "v1alpha1",
  ]);
  expect(JSON.stringify(spec.install)).not.toContain("customresourcedefinitions");
  expect(() => bundleManifests(planFor([fn], { crds: "none" }), "1.0.0")).toThrow("leave out --crds none");
});

it("leaves out the CRD of a kind that others convert, even with --crds all", () => {
  const Other = { apiVersion: "v1", kind: "ConfigMap" };
  const watcher = defineFunction({ name: "a", for: Other, watches: [{ kind: Database }], reconcile() {} });
  const { definitions, warnings } = planFor([watcher], { crds: "all" });
  expect(definitions).toEqual([]);
  expect(warnings.join()).toContain(
    "databases.example.com is left out, as these workers do not serve its conversions",
  );
  expect(planFor([fn], { crds: "all" }).definitions).toHaveLength(1);
});

describe("sluice dev, on a CRD that has a webhook", () => {
  const plain = kindWith({});
  const theirs = { service: { namespace: "ops", name: "webhook", path: "/convert" } };
  /** Resolves to the first write, or to the refusal. */
  function install(kind, live): Promise<string> {
    const api: any = {
      get: async () => withClientConfig(crdOf(Database), live),
      patch: () => Promise.reject(new Error("stripped")),
    };
    const settings = { webhookUrl: "https://laptop.example" };
    return applyCrds(api, [crdOf(kind)], settings, new AbortController().signal).then(String, String);
  }

  it.each([
    [plain, theirs, /at the Service ops\/webhook, .* could lose fields/],
    [plain, { url: "https://ops.example/other" }, /at https:\/\/ops.example\/other, .* could lose fields/],
    [Database, { url: "https://ops.example/convert" }, /would take that over/],
    [plain, { service: { ...UNSERVED, path: "/convert" } }, /stripped/],
    [plain, { url: "https://127.0.0.1:4000/convert" }, /stripped/],
    [plain, { url: "https://laptop.example/convert" }, /stripped/],
  ])("removes only its own, and takes over no other (%#)", async (kind, live, outcome) => {
    expect(await install(kind, live)).toMatch(outcome);
  });
});
