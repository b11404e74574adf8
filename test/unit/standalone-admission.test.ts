import { describe, expect, it, vi } from "vitest";
import { awaitingHooks } from "../../infra/local/dev/manifests.js";
import { bundleManifests } from "../../infra/manifests/olm.js";
import { defineFunction, defineKind, z } from "../../shared/index.js";
import { admit, replay, runOnce } from "../../shared/testing/index.js";
import website from "../../functions/website/index.js";
import { generate, only, planFor } from "../support/manifests.js";

const [Pod, Secret, Namespace] = ["Pod", "Secret", "Namespace"].map((kind) => ({ apiVersion: "v1", kind }));
const Ticket = defineKind({
  apiVersion: "example.com/v1",
  kind: "Ticket",
  spec: z.object({ seats: z.int().max(4), row: z.string().default("A") }),
});
const ticket = (spec: object = { seats: 1 }, metadata = {}) => ({
  ...Ticket,
  metadata: { name: "a", ...metadata },
  spec,
});
const pod = { ...Pod, metadata: { name: "a" } };
const policy = (given: object = {}): any =>
  defineFunction({ name: "policy", for: [Pod, Ticket], validate: (_, { deny }) => deny("no"), ...given });

it.each([
  [{ for: [] }, "for must name a kind"],
  [{ for: [Pod, "Secret"] }, "for[1] must be a kind"],
  [{ for: [Ticket, { ...Ticket, apiVersion: "example.com/v2" }] }, "for must name each kind once"],
  [{ reconcile() {} }, "for must be one kind, since the function has a reconcile"],
  [{ finalize() {} }, "finalize needs a reconcile"],
  [{ owns: [Pod] }, "owns needs a reconcile"],
  [{ reconcil() {} }, 'has no option "reconcil"'],
  [{ operations: [] }, "operations must not be empty"],
  [{ operations: ["delete"] }, "operations[0] must be one of CREATE, UPDATE, DELETE"],
  [{ operations: ["DELETE"], mutate() {} }, 'mutate needs "CREATE" or "UPDATE"'],
  [{ operations: ["CREATE", "DELETE"], mutate() {}, validate: undefined }, "which only validate can see"],
  [{ failurePolicy: "ignore" }, 'failurePolicy must be "Fail" or "Ignore"'],
  [
    { for: Pod, reconcile() {}, validate: undefined, failurePolicy: "Fail" },
    "failurePolicy needs validate or mutate",
  ],
])("names what is wrong with a definition: %#", (given, message) =>
  expect(() => policy(given)).toThrow(message),
);

describe("hooks with no reconcile", () => {
  it("check each object by its own kind's schema", async () => {
    const fn = policy({ validate: ({ spec }, { warn }) => warn(`row ${spec?.row}`) });
    expect(await admit(fn, pod)).toMatchObject({ allowed: true, warnings: ["row undefined"] });
    expect(await admit(fn, ticket())).toMatchObject({ allowed: true, warnings: ["row A"] });
    expect((await admit(fn, ticket({ seats: 9 }))).message).toMatch(/^spec.seats: /);
    await expect(admit(fn, { ...pod, ...Secret })).rejects.toThrow("policy has no hooks for Secret");
  });

  it("withhold an error that may quote a Secret, among other kinds", async () => {
    const fn = policy({ for: [Pod, Secret], validate: ({ data }) => JSON.parse(data.key) });
    expect((await admit(fn, { ...pod, ...Secret, data: { key: "hunter2" } })).message).toContain("withheld");
  });

  it("are passed over by a replay, and refused by runOnce", async () => {
    const capture = new URL("../../functions/website/capture.jsonl", import.meta.url);
    const { writes } = await replay(capture, [policy(), website]);
    expect(writes.length).toBeGreaterThan(0);
    expect(writes).toEqual((await replay(capture, website)).writes);
    await expect(replay(capture, [policy()])).rejects.toThrow("with reconcile");
    await expect(runOnce(policy(), [pod])).rejects.toThrow("with reconcile");
  });

  it("hold back, in sluice dev, what lies in a Namespace that they judge", () => {
    const shop = { ...Namespace, metadata: { name: "shop" } };
    const inside = ticket(undefined, { namespace: "shop" });
    expect(awaitingHooks([shop, inside, pod], [Namespace])).toEqual([shop, inside]);
    expect(awaitingHooks([shop, inside, pod], [Pod])).toEqual([pod]);
  });
});

describe("a delete", () => {
  const operation = "DELETE";

  it("is seen only by a validate that asks, and only until the deletion has begun", async () => {
    expect((await admit(policy(), pod, { operation })).allowed).toBe(true);
    expect((await admit(policy({ for: Pod, reconcile() {} }), pod, { operation })).allowed).toBe(true);
    const mutate = vi.fn();
    const asking = policy({ operations: ["UPDATE", "DELETE"], mutate });
    expect(await admit(asking, pod, { operation })).toMatchObject({ allowed: false, message: "no" });
    expect((await admit(asking, pod)).allowed).toBe(true);
    const dying = ticket(undefined, { deletionTimestamp: "2000-01-01T00:00:00Z" });
    expect((await admit(asking, dying, { operation })).allowed).toBe(true);
    expect(mutate).not.toHaveBeenCalled();
  });

  it("is not refused for the object's schema", async () => {
    const validate = vi.fn();
    const fn = policy({ operations: [operation], validate });
    expect((await admit(fn, ticket({ seats: 9 }), { operation })).allowed).toBe(true);
    expect(validate.mock.calls).toMatchObject([
      [{ spec: { seats: 9 } }, { operation, oldObject: { spec: { seats: 9 } } }],
    ]);
  });
});

it('admits under "Ignore" what a hook fails on, unchanged, but not what it denies', async () => {
  function mutate(object) {
    object.metadata.labels = { half: "done" };
    throw new Error("lost\nmy way");
  }
  const result = await admit(policy({ failurePolicy: "Ignore", mutate, validate: undefined }), pod);
  expect(result).toMatchObject({ allowed: true, warnings: ["mutate of policy failed: lost my way"] });
  expect(result.object.metadata.labels).toBeUndefined();
  expect((await admit(policy({ failurePolicy: "Ignore" }), pod)).allowed).toBe(false);
});

describe("the manifests of hooks with no reconcile", () => {
  it("have no NATS, no forwarder, no CRD, and no right to the kinds that they judge", () => {
    const fn = policy({ rights: [{ kind: Namespace, verbs: ["get"] }] });
    const objects = generate([fn]);
    expect(JSON.stringify(objects)).not.toMatch(/nats|forwarder|tickets|pods/i);
    expect(only(objects, "Service").metadata.name).toBe("policy-webhook");
    expect(only(objects, "ClusterRole").rules.map(({ resources }) => resources[0])).toEqual(["namespaces"]);
    expect(planFor([fn]).warnings).toEqual([expect.stringContaining("tickets.example.com is left out")]);
    expect(only(generate([fn], { crds: "all" }), "CustomResourceDefinition")).toBeDefined();
  });

  it("scale with KEDA only beside a controller", () => {
    expect(() => generate([policy()], { keda: true })).toThrow("--keda scales by the backlog");
    expect(only(generate([policy(), website], { keda: true }), "ScaledObject").spec.minReplicaCount).toBe(1);
  });

  it("cannot lock out their worker under OLM", () => {
    const bundle = (fn): any => bundleManifests(planFor([fn]), "1.0.0").at(-1);
    expect(() => bundle(policy())).toThrow("would keep out their own worker's Pod");
    for (const more of [
      { for: Pod, reconcile() {} },
      { selector: "!exempt" },
      { selector: "app.kubernetes.io/name" },
    ])
      expect(() => bundle(policy(more))).toThrow("would keep out their own worker's Pod");
    expect(bundle(policy({ selector: "judged" })).spec.webhookdefinitions).toHaveLength(1);
    expect(bundle(policy({ failurePolicy: "Ignore", operations: ["DELETE"] })).spec).toMatchObject({
      customresourcedefinitions: { owned: [] },
      nativeAPIs: [{ kind: "Ticket" }],
      webhookdefinitions: [
        {
          failurePolicy: "Ignore",
          rules: ["pods", "tickets"].map((plural) => ({ resources: [plural], operations: ["DELETE"] })),
        },
      ],
    });
  });
});
