import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { types, type TypesFlags } from "../../infra/cli/types.js";
import { UsageError } from "../../shared/api/errors.js";
import { defineFunction, typedKind } from "../../shared/index.js";
import { runOnce } from "../../shared/testing/index.js";
import { tempDir } from "../support/cleanup.js";
import { looseCrd } from "../support/kinds.js";
import { generate, only, planFor } from "../support/manifests.js";

function crd(kind: string, spec: unknown = { type: "string" }, group = "a.example.com") {
  const made: any = looseCrd({ apiVersion: `${group}/v1`, kind });
  made.spec.versions[0].schema.openAPIV3Schema.properties = { spec };
  return made;
}
const yaml = (...objects: object[]) => objects.map((object) => stringify(object)).join("---\n");

/** What the command writes for a folder with these files. */
async function written(files: Record<string, string>, flags: TypesFlags = {}) {
  const out = join(tempDir(), "new/kinds.ts");
  await types([tempDir(files)], { out, ...flags });
  return readFileSync(out, "utf8");
}
const exported = (code: string) => code.match(/(?<=^export const )\w+/gm);

describe("sluice types", () => {
  const [ant, bee, cat] = [crd("Ant"), crd("Bee"), crd("Cat", undefined, "b.example.com")];

  it("writes the same however the CRDs are saved, ordered or surrounded", async () => {
    const clean = await written({ "all.yaml": yaml(ant, bee) });
    expect(exported(clean)).toEqual(["Ant", "Bee"]);
    for (const files of [
      { "a.yml": `\uFEFF---\n${yaml(bee, ant, ant)}---\n`.replaceAll("\n", "\r\n") },
      { "a.json": JSON.stringify({ apiVersion: "v1", kind: "List", items: [bee, ant] }) },
      { "a.yaml": yaml(bee), "b.yaml": yaml(ant), "empty.yaml": "", "kustomization.yaml": "resources: []" },
    ])
      expect(await written(files as Record<string, string>)).toBe(clean);
  });

  it.each([
    [{ kind: ["ants"] }, ["Ant"]],
    [{ kind: ["Cat, bees.a.example.com"] }, ["Bee", "Cat"]],
    [{ group: ["a.example.com"] }, ["Ant", "Bee"]],
    [{ group: ["b.example.com"], kind: ["ant", "cat"] }, ["Ant", "Cat"]],
  ])("keeps what %j names", async (flags, names) => {
    expect(exported(await written({ "all.yaml": yaml(ant, bee, cat) }, flags))).toEqual(names);
  });

  it("lets no keyword of the compiler's through", async () => {
    const own = { tsType: "Injected", title: "Injected", $id: "Injected", tsEnumNames: ["Injected"] };
    const code = await written({ "a.yaml": yaml(crd("Ant", { type: "string", enum: ["a"], ...own })) });
    expect(code).toContain('spec?: "a";');
    expect(code).not.toContain("Injected");
  });

  it.each([
    [[1, 2n ** 53n + 1n], "number"],
    [[1, "2"], "1"],
    [["1"], "number"],
  ])("gives an integer's enum only the literals that it can have (%#)", async (choices, type) => {
    const code = await written({ "a.yaml": yaml(crd("Ant", { type: "integer", enum: choices })) });
    expect(code).toContain(`spec?: ${type};`);
  });

  const changed = (spec: object) => yaml({ ...ant, spec: { ...ant.spec, ...spec } });
  it.each([
    [
      yaml(crd("Ant", { $ref: "other.json" })),
      {},
      /ants.a.example.com: .*properties.spec.\$ref is not allowed/,
    ],
    [yaml(crd("Ant", { type: "text" })), {}, /a.yaml: .*versions\[0\].*spec.type must be one of string/],
    [yaml(crd("Ant", "string")), {}, /properties.spec must be a mapping/],
    [yaml({ ...ant, apiVersion: "apiextensions.k8s.io/v1beta1" }), {}, /apiVersion must be apiext.*v1, not/],
    [changed({ names: { kind: "A = 1; //", plural: "as" } }), {}, /spec.names.kind must be/],
    [changed({ scope: "cluster" }), {}, /spec.scope must be "Namespaced" or "Cluster"/],
    [yaml(ant, crd("Ant", { type: "integer" })), {}, /Ant.a.example.com has two CRDs that differ/],
    ["kind: Pod", {}, /found no CRD/],
    ["a: [", {}, /cannot read .*a.yaml: /],
    [yaml(ant), { kind: ["bee"] }, /bad --kind: no CRD matches "bee"/],
    [yaml(ant), { group: ["example.com"] }, /bad --group/],
    [yaml(ant), { cluster: true }, /but not both/],
    [yaml(ant), { out: "" }, /bad --out/],
  ])("refuses bad input with its cause (%#)", async (text, flags, message) => {
    const error = await written({ "a.yaml": text }, flags).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(message);
  });

  it("asks no cluster unless told to, and never overwrites its input", async () => {
    await expect(types([], {})).rejects.toThrow("name the files that hold CRDs, or give --cluster");
    const file = join(tempDir({ "a.yaml": yaml(ant) }), "a.yaml");
    await expect(types([file], { out: file })).rejects.toThrow("is an input");
    expect(readFileSync(file, "utf8")).toBe(yaml(ant));
  });
});

describe("typedKind", () => {
  const names = { apiVersion: "typed.example.com/v1", kind: "Goose" };
  const Goose = typedKind({ ...names, plural: "geese", scope: "Cluster", statusSubresource: false });

  it("spreads into a manifest as its two names", () => {
    expect({ ...Goose }).toEqual(names);
  });

  it("gives manifests its plural, scope and subresource, and no CRD to write", () => {
    const fns = [defineFunction({ name: "geese", for: Goose, reconcile() {} })];
    expect(planFor(fns, { crds: "all" })).toMatchObject({ warnings: [], definitions: [] });
    expect(only(generate(fns, { watchNamespace: ["a"] }), "ClusterRole").rules).toEqual([
      { apiGroups: ["typed.example.com"], resources: ["geese"], verbs: ["get", "list", "watch"] },
    ]);
  });

  it("gives the test kit its scope", async () => {
    const fn = defineFunction({
      name: "geese",
      for: { apiVersion: "v1", kind: "ConfigMap" },
      async reconcile({ metadata: { name } }, ctx) {
        await ctx.apply({ ...Goose, metadata: { name } }, { owner: "none" });
      },
    });
    const { objects } = await runOnce(fn, [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } }]);
    expect(objects.map(({ kind, metadata }) => [kind, metadata.namespace]).sort()).toEqual([
      ["ConfigMap", "default"],
      ["Goose", undefined],
    ]);
  });

  it("names what is wrong with a definition", () => {
    expect(() => typedKind({ ...names, scope: "Cluster" } as any)).toThrow(/"Goose".*plural .* is missing/);
  });
});
