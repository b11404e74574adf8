// The writes beyond apply, in the test kit and in a replay with no run records.
import { defineFunction } from "kube-sluice";
import { runOnce } from "kube-sluice/testing";
import { describe, expect, it } from "vitest";
import { callWarnings, resolverFor, workerAccess } from "../../infra/manifests/rights.js";
import { replay } from "../../shared/replay/engine.js";
import { ConfigMap, Widget } from "../support/kinds.js";

const Pod = { apiVersion: "v1", kind: "Pod" } as const;
const StatefulSet = { apiVersion: "apps/v1", kind: "StatefulSet" } as const;
const widget = { ...Widget, metadata: { name: "a" }, spec: {} };
const fn = (reconcile, more = {}) => defineFunction({ name: "f", for: Widget, reconcile, ...more });
const verbs = ({ writes }) => writes.map(({ verb, ref }) => `${verb} ${ref.name}`);
const job = { ...ConfigMap, metadata: { generateName: "job-" } };

describe("in the test kit", () => {
  it("generated names are the same each time, and never taken", async () => {
    const creates = fn((_, ctx) => Promise.all([ctx.create(job), ctx.create(job)]).then(() => {}));
    const first = await runOnce(creates, [widget]);
    expect(verbs(first)).toEqual(["create job-00001", "create job-00002"]);
    expect(verbs(await runOnce(creates, first.objects))).toEqual(["create job-00003", "create job-00004"]);
  });

  it("a long generateName is cut so that the name fits a label", async () => {
    const long = { ...ConfigMap, metadata: { generateName: "x".repeat(100) } };
    const { writes } = await runOnce(
      fn(async (_, ctx) => void (await ctx.create(long))),
      [widget],
    );
    expect(writes[0]!.ref.name).toHaveLength(63);
  });

  it("evictions spend the budget that is among the objects", async () => {
    const labels = { app: "db" };
    const pods = ["p0", "p1"].map((name) => ({
      ...Pod,
      metadata: { name, labels },
      spec: { nodeName: "n" },
    }));
    const budget = {
      apiVersion: "policy/v1",
      kind: "PodDisruptionBudget",
      metadata: { name: "db" },
      spec: { selector: { matchLabels: labels } },
      status: { disruptionsAllowed: 1 },
    };
    const evicts = fn(async (_, ctx) => ({
      status: { answers: [await ctx.evict(pods[0]), await ctx.evict(pods[1])] },
    }));
    const result = await runOnce(evicts, [widget, budget, ...pods]);
    expect([result.status!.answers, verbs(result)]).toEqual([
      [true, false],
      ["evict p0", "status a"],
    ]);
    expect(result.get(Pod, { name: "p0" })!.metadata.deletionTimestamp).toBeDefined();
    expect((await runOnce(evicts, [widget, ...pods])).status!.answers).toEqual([true, true]);
  });

  it("a StatefulSet is scaled, and made again while its Pods live", async () => {
    const set = { ...StatefulSet, metadata: { name: "db", uid: "old" }, spec: { replicas: 1 } };
    const ownerReferences = [{ ...StatefulSet, name: "db", uid: "old", controller: true }];
    const pod = { ...Pod, metadata: { name: "db-0", ownerReferences } };
    const remakes = fn(async (_, ctx) => {
      const scale = await ctx.patch(set, { spec: { replicas: 3 } }, { subresource: "scale" });
      await ctx.delete(set, { propagationPolicy: "Orphan" });
      await ctx.apply({ ...StatefulSet, metadata: { name: "db" }, spec: scale.spec });
    });
    const result = await runOnce(remakes, [widget, set, pod]);
    expect(verbs(result)).toEqual(["scale db", "delete db", "apply db"]);
    expect(result.writes[1]!.intent).toEqual({ propagationPolicy: "Orphan" });
    expect(result.get(StatefulSet, { name: "db" })!.spec).toEqual({ replicas: 3 });
    expect(result.get(Pod, { name: "db-0" })!.metadata).not.toHaveProperty("ownerReferences");
  });

  it("someone's object is refused, and the function's own is not", async () => {
    const map = { ...ConfigMap, metadata: { name: "m" } };
    const claims = fn(async (_, ctx) => void (await ctx.apply(map, { owner: "none", existing: "refuse" })));
    expect((await runOnce(claims, [widget, map])).error).toMatchObject({
      code: 409,
      reason: "AlreadyExists",
    });
    const { objects } = await runOnce(claims, [widget]);
    expect(await runOnce(claims, objects)).toMatchObject({ outcome: "reconciled", writes: [] });
  });

  it.each([
    ["no", "must be true or false"],
    [true, "only if its function is defined with prune: true"],
  ])("a run that returns prune: %j is told what is wrong", async (prune, message) => {
    const { outcome, error } = await runOnce(
      fn(() => ({ prune })),
      [widget],
    );
    expect([outcome, String(error)]).toEqual(["terminal", expect.stringContaining(message)]);
  });
});

it("a replay gives a created object the name that the capture is about to show", async () => {
  const stored = (kind, metadata) => ({
    ...kind,
    metadata: { namespace: "n", resourceVersion: "1", ...metadata },
  });
  const ownerReferences = [{ ...Widget, name: "a", uid: "w", controller: true, blockOwnerDeletion: true }];
  const child = stored(ConfigMap, { ...job.metadata, name: "job-x7k2p", uid: "c", ownerReferences });
  const records = [
    ...[Widget, ConfigMap].map((kind) => ({ type: "covered", at: 0, kind, namespaces: ["n"] })),
    { type: "upsert", at: 0, object: stored(Widget, { name: "a", uid: "w" }), partial: false },
    { type: "upsert", at: 500, object: child, partial: false },
  ];
  const creates = fn(async (_, ctx) => void (await ctx.create(job)), { owns: [ConfigMap] });
  const runs = [];
  for await (const step of replay([records], [creates])) if (step.type === "run") runs.push(verbs(step));
  expect(runs).toEqual([["create job-x7k2p"]]);
});

it("sluice manifests warns of a call whose right is not declared", () => {
  const code = 'await ctx.evict(pod); await ctx.patch(set, { spec }, { subresource: "scale" });';
  const warnings = (rights) => {
    const one = fn(() => {}, { rights });
    return callWarnings(workerAccess(one, resolverFor([one])), [code]);
  };
  expect(warnings([])).toEqual([
    expect.stringContaining('subresource: "scale", verbs: ["patch"]'),
    expect.stringContaining('subresource: "eviction", verbs: ["create"]'),
  ]);
  expect(
    warnings([
      { kind: Pod, subresource: "eviction", verbs: ["create"] },
      { kind: StatefulSet, subresource: "scale", verbs: ["patch"] },
    ]),
  ).toEqual([]);
});

describe("adopt", () => {
  const adopt = { managers: ["old"] };

  it("takes over, in the test kit, the objects that come with their managedFields", async () => {
    const heldBy = (fieldsV1, more = {}) => [{ manager: "old", operation: "Update", fieldsV1, ...more }];
    const map = { ...ConfigMap, metadata: { name: "m" }, data: { kept: "1" } };
    const objects = [
      {
        ...widget,
        metadata: {
          name: "a",
          managedFields: heldBy({ "f:status": { "f:phase": {} } }, { subresource: "status" }),
        },
        status: { phase: "Up" },
      },
      {
        ...map,
        metadata: { name: "m", managedFields: heldBy({ "f:data": { "f:kept": {}, "f:dropped": {} } }) },
        data: { kept: "1", dropped: "1", users: "1" },
      },
    ];
    const takes = fn(async (_, ctx) => ({ status: { kind: (await ctx.apply(map)).kind } }), {
      adopt,
      finalize() {},
    });
    const first = await runOnce(takes, objects);
    expect(first.get(ConfigMap, { name: "m" })!.data).toEqual({ kept: "1", users: "1" });
    expect(first.status).toEqual({ kind: "ConfigMap", observedGeneration: 1 });
    expect((await runOnce(takes, first.objects)).writes).toEqual([]);
  });

  it.each([
    [{ managers: "old" }, "adopt.managers must be an array"],
    [{ manager: ["old"] }, 'adopt has no option "manager"'],
    [{ managers: ["f"] }, "adopt.managers has the function's own name"],
    [{ managers: ["sluice"] }, "adopt.managers[0] must be the name of a field manager other than"],
    [{ finalizers: ["orphan"] }, "adopt.finalizers[0] must be a finalizer other than"],
  ])("refuses %j", (adopt, message) => {
    expect(() => fn(() => {}, { adopt })).toThrow(message);
  });
});
