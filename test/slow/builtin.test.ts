// Holds the types of the built-in kinds against what a real API server says of itself.
import { join } from "node:path";
import ts from "typescript";
import { expect, it } from "vitest";
import { isBuiltInGroup } from "../../shared/api/resources.js";
import { admin, ROOT, tempDir } from "../support/index.js";

/** The version of Kubernetes from which client-node's models were made. */
const MODELS_MINOR = 34;

async function stableKinds() {
  const { groups } = await admin.request("GET", "/apis");
  const versions = groups.filter(({ name }) => isBuiltInGroup(name)).flatMap((group) => group.versions);
  const kinds: { apiVersion: string; kind: string; schemas: any; schema: any }[] = [];
  for (const apiVersion of ["v1", ...versions.map(({ groupVersion }) => groupVersion)]) {
    if (!/(^|\/)v\d+$/.test(apiVersion)) continue;
    const path = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
    const { resources } = await admin.request("GET", path);
    const { schemas } = (await admin.raw("GET", `/openapi/v3${path}`)).body.components ?? {};
    for (const { kind } of resources.filter(({ name }) => !name.includes("/"))) {
      const schema = Object.values<any>(schemas ?? {}).find((each) =>
        each["x-kubernetes-group-version-kind"]?.some(
          (of) => of.kind === kind && [of.group, of.version].filter(Boolean).join("/") === apiVersion,
        ),
      );
      kinds.push({ apiVersion, kind, schemas, schema });
    }
  }
  return kinds;
}

/** The types of a file's exports. */
function typesOf(source: string) {
  const file = join(tempDir({ "kinds.mts": source }), "kinds.mts");
  const program = ts.createProgram([file], { strict: true, module: ts.ModuleKind.NodeNext, types: [] });
  const checker = program.getTypeChecker();
  const exports = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)!)!);
  return { checker, types: exports.map((symbol) => checker.getDeclaredTypeOfSymbol(symbol)) };
}

it("types every stable kind that the API server serves, with the fields that it publishes", async () => {
  const kinds = await stableKinds();
  const ids = kinds.map(({ apiVersion, kind }) => `${apiVersion} ${kind}`);
  expect(ids.length).toBeGreaterThan(50);
  const { checker, types } = typesOf(`
    import type { Models, Wire } from ${JSON.stringify(join(ROOT, "dist/shared/api/builtin.js"))};
    export type All = { [Id in keyof Models]: Wire<Models[Id]> };`);
  const fieldsOf = (type: ts.Type) =>
    new Map(type.getProperties().map((field) => [field.name, checker.getTypeOfSymbol(field)]));
  const models = fieldsOf(types[0]!);
  expect(ids.filter((id) => !models.has(id))).toEqual([]);

  // Another version has other kinds and fields.
  if (parseInt((await admin.request("GET", "/version")).minor) !== MODELS_MINOR) return;
  expect([...models.keys()].sort()).toEqual(ids.toSorted());
  const seen = new Set<unknown>();
  function compare(path: string, given: ts.Type, reference: any, schemas: any) {
    const type = checker.getNonNullableType(given);
    const name = (reference.allOf?.[0] ?? reference).$ref?.split("/").at(-1);
    const schema = name ? schemas[name] : reference;
    if (seen.has(schema) || type.flags & ts.TypeFlags.Any) return;
    seen.add(schema);
    if (schema.items) compare(`${path}[]`, type.getNumberIndexType()!, schema.items, schemas);
    if (!schema.properties) return;
    const fields = fieldsOf(type);
    expect.soft([...fields.keys()].sort(), path).toEqual(Object.keys(schema.properties).sort());
    for (const [field, inner] of fields)
      compare(`${path}.${field}`, inner, schema.properties[field] ?? {}, schemas);
  }
  for (const [index, { schema, schemas }] of kinds.entries())
    compare(ids[index]!, models.get(ids[index]!)!, schema, schemas);
  expect(seen.size).toBeGreaterThan(1000);
});
