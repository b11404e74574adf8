// Where the test helpers must behave as a cluster does.
import { join } from "node:path";
import { defineFunction, defineKind, z } from "kube-sluice";
import { admit, replay, runOnce } from "kube-sluice/testing";
import { describe, expect, it } from "vitest";
import { tempDir } from "../support/cleanup.js";

const define = (kind: string, scope: "Cluster" | "Namespaced") =>
  defineKind({ apiVersion: "example.com/v1", kind, scope, spec: z.object({}) });
const [Tenant, Quota, Report] = ["Tenant", "Quota", "Report"].map((kind) => define(kind, "Cluster"));
const Issuer = { apiVersion: "other.example.com/v1", kind: "Issuer" };
const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
const Secret = { apiVersion: "v1", kind: "Secret" };
const named = (kind, name: string, namespace?: string) => ({ ...kind, metadata: { name, namespace } });
const fn = (more) => defineFunction({ name: "f", for: Tenant, reconcile() {}, ...more });

const places = ({ objects }) =>
  Object.fromEntries(objects.map(({ kind, metadata }) => [kind, metadata.namespace ?? "cluster"]));
const replayed = (fn, objects) => replay(join(tempDir({ input: JSON.stringify(objects) }), "input"), fn);

const issuerCrd = {
  ...named({ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" }, "issuers"),
  spec: { group: "other.example.com", scope: "Cluster", names: { kind: "Issuer" } },
};

describe.each([
  ["runOnce", runOnce],
  ["replay", replayed],
])("%s", (_, run) => {
  it.each([Tenant, { ...Tenant }])(
    "places each object by its kind's scope, declared or not (%#)",
    async (kind) => {
      const reconcile = async (_, ctx) => {
        await ctx.apply(named(Report, "r"));
        return { status: { hasQuota: Boolean(await ctx.get({ ...Quota }, { name: "q" })) } };
      };
      const result = await run(fn({ for: kind, reconcile }), [
        named(Tenant, "t"),
        named(Quota, "q", "ignored"),
        named(ConfigMap, "c"),
        named({ apiVersion: "flowcontrol.apiserver.k8s.io/v1", kind: "FlowSchema" }, "f"),
        issuerCrd,
        named(Issuer, "i"),
      ]);
      expect(places(result)).toEqual({
        Tenant: "cluster",
        Quota: "cluster",
        Report: "cluster",
        ConfigMap: "default",
        FlowSchema: "cluster",
        CustomResourceDefinition: "cluster",
        Issuer: "cluster",
      });
      expect(result.get(Tenant, { name: "t" })!.status).toMatchObject({ hasQuota: true });
    },
  );

  it("prefers the function's own definition of a kind to a later one", async () => {
    const own = define("Twice", "Cluster");
    define("Twice", "Namespaced");
    expect(places(await run(fn({ for: own }), [named(own, "a")]))).toEqual({ Twice: "cluster" });
  });
});

it("runOnce finds a kind's scope in a CRD that comes after its objects", async () => {
  const result = await runOnce(fn({ for: Issuer }), [named(Issuer, "i"), issuerCrd]);
  expect([result.outcome, places(result).Issuer]).toEqual(["reconciled", "cluster"]);
});

it("admit gives an object of a cluster-scoped kind no namespace", async () => {
  const { object } = await admit(fn({ validate() {} }), { ...named(Tenant, "t"), spec: {} });
  expect(object.metadata).toEqual({ name: "t" });
});

describe("a map that throws", () => {
  const secret = { ...named(Secret, "s", "shop"), data: { tenant: "dA==" } };
  // A Secret reaches `map` as metadata only.
  const watches = [{ kind: Secret, map: ({ data }) => [{ name: data.tenant }] }];
  const line = expect.stringContaining("map failed on Secret shop/s: ");

  it.each([
    ["was given", [secret], () => {}],
    ["the run wrote", [], async (_, ctx) => void (await ctx.apply(secret))],
  ])("is reported by runOnce, for an object that %s", async (_, others, reconcile) => {
    const result = await runOnce(fn({ watches, reconcile }), [named(Tenant, "t"), ...others]);
    expect(result).toMatchObject({
      outcome: "reconciled",
      error: expect.any(TypeError),
      logs: [{ level: "error", message: line }],
    });
  });

  it("is reported by replay", async () => {
    expect((await replayed(fn({ watches }), [named(Tenant, "t"), secret])).warnings).toEqual([line]);
  });
});
