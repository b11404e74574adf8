// The CustomResourceDefinitions of the kinds that functions define.
import { isDeepStrictEqual } from "node:util";
import { CONVERSION_PATH, needsWebhook, UNSERVED } from "./conversion.js";
import { UsageError } from "./errors.js";
import { type AnyFunction, isStandalone } from "./function.js";
import { withImmutables } from "./immutable.js";
import { isDefinedKind, type Kind, type Version } from "./kind.js";
import { metaOf, refuseRulesIn, type Schema, withRulesInlined } from "./meta.js";
import { groupOf, kindId, type Manifest, sameKind } from "./objects.js";
import { inexpressible, KEEP_UNKNOWN } from "./openapi.js";
import { structuralOf } from "./structural.js";

export const CRD = { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" } as const;

export const crdName = (kind: Kind): string => `${kind.plural}.${groupOf(kind)}`;

/** How the API server reaches a webhook. */
export interface ClientConfig {
  url?: string;
  service?: { namespace: string; name: string; port?: number; path?: string };
  /** PEM, in base64. */
  caBundle?: string;
}

const AGE = { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" } as const;

const CONDITION_FIELDS: Record<string, Schema> = {
  type: { type: "string" },
  status: { type: "string", enum: ["True", "False", "Unknown"] },
  reason: { type: "string" },
  message: { type: "string" },
  lastTransitionTime: { type: "string", format: "date-time" },
  observedGeneration: { type: "integer", format: "int64" },
};

/** Throws a UsageError that names the construct and its path if a CRD cannot express the kind's schemas. */
export function crdOf(kind: Kind): Manifest {
  const group = groupOf(kind);
  const { plural, scope, shortNames, categories = [], versions = [] } = kind;
  for (const version of versions) if (!version.toStored) refuseOtherFields(version, kind);
  const crd = {
    ...CRD,
    metadata: { name: crdName(kind) },
    spec: {
      group,
      scope,
      names: {
        kind: kind.kind,
        plural,
        singular: kind.kind.toLowerCase(),
        ...(shortNames.length > 0 && { shortNames }),
        ...(categories.length > 0 && { categories }),
      },
      versions: [kind, ...versions].map((version) => versionOf(version, version === kind)),
    },
  };
  return needsWebhook(kind)
    ? withClientConfig(crd, { service: { ...UNSERVED, path: CONVERSION_PATH } })
    : crd;
}

/** Where `crd` sends its conversions. Undefined if it has no webhook. */
export function clientConfigIn(crd: Manifest): ClientConfig | undefined {
  return (crd.spec as { conversion?: { webhook?: { clientConfig?: ClientConfig } } }).conversion?.webhook
    ?.clientConfig;
}

export function withClientConfig(crd: Manifest, clientConfig: ClientConfig): Manifest {
  const conversion = { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } };
  return { ...crd, spec: { ...(crd.spec as object), conversion } };
}

/** Without conversions, the API server only changes `apiVersion`, and prunes what the other version lacks. */
function refuseOtherFields(version: Version, stored: Version): void {
  function compare(a: Schema | undefined, b: Schema | undefined, path: string): void {
    const [own, other] = [a, b].map((one) => {
      const all = { ...one, ...one?.rules };
      return (
        one && [all.type, all["x-kubernetes-preserve-unknown-fields"], all["x-kubernetes-int-or-string"]]
      );
    });
    if (!isDeepStrictEqual(own, other))
      throw new UsageError(
        `${labelOf(version)} differs from the stored version in ${path.slice(1)}, so it needs toStored and fromStored`,
      );
    if (!a || !b) return;
    compare(a.items, b.items, `${path}[]`);
    compare(a.additionalProperties, b.additionalProperties, `${path}.*`);
    for (const name of Object.keys({ ...a.properties, ...b.properties }))
      compare(a.properties?.[name], b.properties?.[name], `${path}.${name}`);
  }
  compare(rootOf(version), rootOf(stored), "");
}

const nameOf = ({ apiVersion }: Version): string => apiVersion.split("/")[1]!;

/** For errors. The stored version goes by the name of its kind. */
const labelOf = (version: Version): string =>
  `${kindId(version)}${"plural" in version ? "" : ` ${nameOf(version)}`}`;

function versionOf(kind: Version, storage: boolean): object {
  const { scale, selectableFields = [], deprecated, served = true } = kind;
  const root = rootOf(kind);
  const columns = kind.printerColumns.map((column) => ({ ...column, type: column.type ?? "string" }));
  // Kubernetes shows the age by itself only where there are no other columns.
  if (columns.length > 0 && !columns.some(({ name }) => name.toLowerCase() === "age")) columns.push(AGE);

  /** The API server would take a misspelt path of `scale`, and then prune what `kubectl scale` writes. */
  function field(option: string, path: string, types: Schema["type"][]): string {
    let found: Schema | undefined = root;
    for (const name of path.split(".").slice(1)) {
      const isOpen: boolean = option.startsWith("scale") && !!found?.["x-kubernetes-preserve-unknown-fields"];
      if (isOpen && !found?.properties?.[name]) return path;
      found = found?.properties?.[name] ?? found?.additionalProperties;
    }
    if (found && types.includes(found.type)) return path;
    const fault = found ? `is not of type ${types.join(" or ")}` : "is not in the schema";
    throw new UsageError(`${labelOf(kind)} ${option}: ${path} ${fault}`);
  }
  return {
    name: nameOf(kind),
    served,
    storage,
    ...(deprecated && { deprecated: true }),
    ...(typeof deprecated === "string" && { deprecationWarning: deprecated }),
    subresources: {
      status: {},
      ...(scale && {
        scale: {
          specReplicasPath: field("scale.spec", scale.spec, ["integer", "number"]),
          statusReplicasPath: field("scale.status", scale.status, ["integer", "number"]),
          ...(scale.selector && { labelSelectorPath: field("scale.selector", scale.selector, ["string"]) }),
        },
      }),
    },
    ...(columns.length > 0 && { additionalPrinterColumns: columns }),
    ...(selectableFields.length > 0 && {
      selectableFields: selectableFields.map((path) => ({
        jsonPath: field("selectableFields", path, ["string", "integer", "boolean"]),
      })),
    }),
    schema: { openAPIV3Schema: withRulesInlined(withImmutables(root, labelOf(kind))) },
  };
}

/** The CRD of each defined kind that the functions are for, own or watch, once, unless it is external. */
export function crdsOf(functions: readonly AnyFunction[]): Manifest[] {
  const found: { kind: Kind; crd: Manifest; user: string }[] = [];
  for (const fn of functions) {
    const kinds = isStandalone(fn) ? fn.for : [fn.for, ...fn.owns, ...fn.watches.map((watch) => watch.kind)];
    for (const kind of kinds.filter(isDefinedKind)) {
      if (kind.external) continue;
      const crd = crdOf(kind);
      const earlier = found.find(
        (it) => sameKind(it.kind, kind) || it.crd.metadata.name === crd.metadata.name,
      );
      if (!earlier) found.push({ kind, crd, user: fn.name });
      else if (!isDeepStrictEqual(earlier.crd, crd)) {
        throw new UsageError(
          `the CRD ${earlier.crd.metadata.name} is defined in two ways, for the functions "${earlier.user}" ` +
            `and "${fn.name}"; call defineKind once and import the result`,
        );
      }
    }
  }
  return found.map(({ crd }) => crd);
}

/** The schema of a whole object. */
export function rootOf(kind: Version): Schema {
  const spec = partOf(kind, "spec");
  const mayBeEmpty = kind.spec.safeParse({}).success;
  // Without a default, an object that leaves out `spec` would get none of the defaults inside it. But the API server
  // refuses a CRD whose default breaks a rule, as an empty spec may.
  const hasRule = Object.keys(spec.rules ?? {}).some((key) => key !== "immutable");
  if (spec.default === undefined && mayBeEmpty && !hasRule) spec.default = {};
  const isRequired = spec.default === undefined && !mayBeEmpty && !kind.spec.safeParse(undefined).success;
  return {
    type: "object",
    properties: { spec, status: statusOf(kind) },
    ...(isRequired && { required: ["spec"] }),
  };
}

/** No field is required, because a run that throws writes its conditions alone. */
function statusOf(kind: Version): Schema {
  const given = partOf(kind, "status");
  const { properties, additionalProperties } = given;
  refuseRulesIn(
    additionalProperties,
    `${labelOf(kind)} status.*`,
    "a status that is a record allows any value",
  );
  const condition = properties?.conditions?.items;
  const conditionFields = Object.entries(CONDITION_FIELDS).map(
    ([name, field]) => [name, { ...metaOf(condition?.properties?.[name]), ...field }] as const,
  );
  return {
    type: "object",
    ...metaOf(given),
    ...((additionalProperties ?? given["x-kubernetes-preserve-unknown-fields"]) && KEEP_UNKNOWN),
    properties: {
      ...properties,
      observedGeneration: { ...metaOf(properties?.observedGeneration), type: "integer", format: "int64" },
      conditions: {
        ...metaOf(properties?.conditions),
        type: "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        items: {
          ...metaOf(condition),
          type: "object",
          properties: { ...condition?.properties, ...Object.fromEntries(conditionFields) },
          required: ["type", "status"],
        },
      },
    },
  };
}

function partOf(kind: Version, part: "spec" | "status"): Schema {
  const path = `${labelOf(kind)} ${part}`;
  const schema: Schema = kind[part] ? structuralOf(kind[part], path) : KEEP_UNKNOWN;
  if (schema.type && schema.type !== "object")
    inexpressible(path, `a ${part} of type ${schema.type}`, "use z.object()");
  return { ...schema, type: "object" };
}
