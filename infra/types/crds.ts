// From CustomResourceDefinitions to the versions that they serve.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { isDnsSubdomain, isLetterLabel } from "../../shared/api/names.js";
import { listOf, text } from "../../shared/api/options.js";
import type { TypedKindDefinition } from "../../shared/api/typed-kind.js";
import { isRecord } from "../../shared/util/json.js";
import { parseAt } from "./parse.js";
import { fieldsSchema, type TypeSchema } from "./schema.js";

export const CRD = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" } as const;

export interface Crd {
  group: string;
  kind: string;
  plural: string;
  shortNames: string[];
  /** The stored version first, if it is served. */
  versions: ServedVersion[];
}

export interface ServedVersion {
  name: string;
  definition: Required<TypedKindDefinition>;
  /** Why not to use it, if it is deprecated. */
  deprecation: string | undefined;
  fields: TypeSchema;
}

const mapping = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> =>
  z.object(shape, "must be a mapping");
const flag = z.boolean("must be true or false");
const label = text('up to 63 lower-case letters, digits and "-", starting with a letter', isLetterLabel);

const Shape = mapping({
  apiVersion: text(CRD.apiVersion, (value) => value === CRD.apiVersion),
  spec: mapping({
    group: text("a DNS name", isDnsSubdomain),
    scope: z.enum(["Namespaced", "Cluster"], 'must be "Namespaced" or "Cluster"'),
    names: mapping({
      kind: text('up to 63 letters, digits and "-", starting with a letter', (value) =>
        /^[a-z][-a-z0-9]{0,62}$/i.test(value),
      ),
      plural: label,
      shortNames: listOf(label).nullable(),
    }),
    versions: z.array(
      mapping({
        name: label,
        served: flag.nullish(),
        storage: flag.nullish(),
        deprecated: flag.nullish(),
        deprecationWarning: z.string("must be text").nullish(),
        subresources: mapping({ status: mapping({}).nullish() }).nullish(),
        schema: mapping({ openAPIV3Schema: z.unknown().optional() }).nullish(),
      }),
      "must be a list",
    ),
  }),
});

/** Undefined if `document` is anything else, as most of an operator's install file is. */
export function crdIn(document: unknown): Crd | undefined {
  if (!isRecord(document) || document.kind !== CRD.kind) return undefined;
  try {
    return parse(document);
  } catch (cause) {
    const name = isRecord(document.metadata) && document.metadata.name;
    throw new Error(`${typeof name === "string" ? `the CRD ${name}` : "a CRD"}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

function parse(document: unknown): Crd {
  const { group, scope, names, versions } = parseAt([], Shape, document).spec;
  const { kind, plural } = names;
  const served = versions
    .filter((version) => version.served)
    .sort((a, b) => Number(b.storage ?? false) - Number(a.storage ?? false))
    .map((version): ServedVersion => {
      const { name, deprecated, deprecationWarning, subresources, schema } = version;
      const statusSubresource = Boolean(subresources?.status);
      const path = ["spec", "versions", versions.indexOf(version), "schema", "openAPIV3Schema"];
      return {
        name,
        definition: { apiVersion: `${group}/${name}`, kind, plural, scope, statusSubresource },
        deprecation: deprecated ? deprecationWarning || "The CRD deprecates this version." : undefined,
        fields: fieldsSchema(schema?.openAPIV3Schema, path),
      };
    });
  return { group, kind, plural, shortNames: names.shortNames ?? [], versions: served };
}

/** Each once, in an order that does not depend on where they were read. */
export function distinctCrds(crds: Crd[]): Crd[] {
  const byKind = new Map<string, Crd>();
  for (const crd of crds) {
    const id = `${crd.kind}.${crd.group}`;
    if (!isDeepStrictEqual(byKind.get(id) ?? crd, crd))
      throw new UsageError(`${id} has two CRDs that differ`);
    byKind.set(id, crd);
  }
  return [...byKind.keys()].sort().map((id) => byKind.get(id)!);
}
