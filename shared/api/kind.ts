// A kind of your own: one zod schema gives its types, its validation and its CRD.
import { z } from "zod";
import type { Content, Conversion } from "./conversion-types.js";
import type { KindName } from "./infer.js";
import { isDnsSubdomain, isLetterLabel } from "./names.js";
import { type Condition, groupOf, kindId, type KindRef } from "./objects.js";
import { checked, listOf, options, satisfying, text } from "./options.js";

export type { ObjectOf } from "./infer.js";

const COLUMN_TYPES = ["string", "integer", "number", "boolean", "date"] as const;

/** A column of `kubectl get`. */
export interface PrinterColumn {
  name: string;
  /** Such as ".status.url". */
  jsonPath: string;
  /** Defaults to "string". */
  type?: (typeof COLUMN_TYPES)[number];
  description?: string;
  /** Above 0, the column shows only with `-o wide`. */
  priority?: number;
}

/** Where the scale subresource finds its values. */
export interface Scale {
  /** The wanted number of replicas, such as ".spec.replicas". */
  spec: `.spec.${string}`;
  /** The number that there are, such as ".status.replicas". */
  status: `.status.${string}`;
  /** A label selector for the Pods, as text. A HorizontalPodAutoscaler needs it. */
  selector?: `.${"spec" | "status"}.${string}`;
}

/** The options that name fields, and so may differ between versions. */
interface FieldOptions {
  /** An Age column follows these. */
  printerColumns?: readonly PrinterColumn[];
  /** Makes `kubectl scale` and a HorizontalPodAutoscaler work. */
  scale?: Scale;
  /** Up to 8 fields that a field selector may name, such as ".spec.region". */
  selectableFields?: readonly `.${"spec" | "status"}.${string}`[];
}

/** A version with conversions has only the field options that it gives. Any other defaults to the stored version's. */
interface VersionDefinition<Spec, Own extends Content, Stored extends Content> extends FieldOptions {
  /** Defaults to the stored version's, as does `status`. */
  spec?: Spec;
  status?: z.ZodType;
  /** Clients that use the version get a warning: Kubernetes' own, or this text. */
  deprecated?: boolean | string;
  /** False retires the version: clients cannot use it, but objects that once did stay sound. Defaults to true. */
  served?: boolean;
  /** Needed, with `fromStored`, if the version's fields differ from the stored ones. */
  toStored?: NoInfer<Conversion<Own, Stored>>;
  fromStored?: NoInfer<Conversion<Stored, Own>>;
}

/** What a version's schema takes or, if it gave none, the stored version's. */
type InputOf<Own, Stored> = Own extends z.ZodType ? z.input<Own> : z.input<Stored>;

/** `Specs` and `Statuses` hold the schemas by version. TypeScript infers one such map from each mapped type. */
type VersionDefinitions<Spec, Status, Specs, Statuses> = {
  [Name in keyof Specs]: VersionDefinition<
    Specs[Name],
    { spec: InputOf<Specs[Name], Spec>; status: InputOf<Statuses[Name & keyof Statuses], Status> },
    { spec: z.input<Spec>; status: z.input<Status> }
  >;
} & { [Name in keyof Statuses]: { status?: Statuses[Name] } };

export interface KindDefinition<
  ApiVersion extends string,
  Name extends string,
  Spec,
  Status,
  Specs,
  Statuses,
> extends FieldOptions {
  /** Group and version, such as "example.com/v1". Objects are stored in this version, and functions get it. */
  apiVersion: ApiVersion;
  kind: Name;
  spec: Spec;
  /** `conditions` and `observedGeneration` are added. Without a schema, status may hold anything. */
  status?: Status;
  /** Defaults to the English plural of `kind`, in lower case. */
  plural?: string;
  /** Defaults to "Namespaced". */
  scope?: "Namespaced" | "Cluster";
  shortNames?: readonly string[];
  /** Groups of kinds that `kubectl get` takes, such as "all". */
  categories?: readonly string[];
  /** Further versions to serve, by name, such as "v1alpha1". */
  versions?: VersionDefinitions<Spec, Status, Specs, Statuses>;
  /** Someone else installs the CRD, so Sluice never writes one. Defaults to false. */
  external?: boolean;
}

/** One version of a checked kind, with its defaults filled in. */
export interface Version extends KindRef {
  readonly spec: z.ZodType;
  readonly status?: z.ZodType;
  readonly printerColumns: readonly PrinterColumn[];
  readonly scale?: Scale;
  readonly selectableFields?: readonly string[];
  readonly deprecated?: boolean | string;
  readonly served?: boolean;
  readonly toStored?: Conversion;
  readonly fromStored?: Conversion;
}

/** A checked kind with its defaults filled in. It is its own stored version. */
export interface Kind extends Version {
  readonly plural: string;
  readonly scope: "Namespaced" | "Cluster";
  readonly shortNames: readonly string[];
  readonly categories?: readonly string[];
  /** The other versions. */
  readonly versions?: readonly Version[];
  readonly external: boolean;
}

type Standard = { observedGeneration?: number; conditions?: Condition[] };

/**
 * A `Kind` with its types, as `defineKind` returns it. Spreading it into a manifest gives `apiVersion` and `kind`
 * alone; the accessors of a class are the one way to say so in a type.
 */
export declare class DefinedKind<
  ApiVersion extends string,
  Name extends string,
  Spec extends z.ZodType,
  Status extends z.ZodType,
> implements Kind {
  readonly apiVersion: ApiVersion;
  readonly kind: KindName<
    Name,
    { spec: z.output<Spec>; status?: Partial<z.output<Status>> & Standard },
    { spec?: z.input<Spec>; status?: z.input<Status> & Standard }
  >;
  get spec(): Spec;
  get status(): Status | undefined;
  get plural(): string;
  get scope(): Kind["scope"];
  get shortNames(): Kind["shortNames"];
  get printerColumns(): Kind["printerColumns"];
  get external(): boolean;
}

const LABEL = 'up to 63 lower-case letters, digits and "-", starting with a letter';
const schema = satisfying<z.ZodType>("a zod schema, such as z.object({ ... })", isSchema);

const fieldIn = <Part extends string>(parts: Part[], example: string): z.ZodType<`.${Part}.${string}`> =>
  satisfying(
    `a path with no list in it, such as "${example}"`,
    (value) => typeof value === "string" && new RegExp(`^\\.(${parts.join("|")})(\\.[\\w-]+)+$`).test(value),
  );

const fieldOptions = {
  printerColumns: z
    .array(
      options({
        name: text("a heading"),
        jsonPath: text('a path such as ".status.url"', (value) => value.startsWith(".")),
        type: z.enum(COLUMN_TYPES, `must be one of ${COLUMN_TYPES.join(", ")}`).optional(),
        description: text("text").optional(),
        priority: z.int32("must be an integer").optional(),
      }),
      "must be an array",
    )
    .optional(),
  scale: options({
    spec: fieldIn(["spec"], ".spec.replicas"),
    status: fieldIn(["status"], ".status.replicas"),
    selector: fieldIn(["spec", "status"], ".status.selector").optional(),
  }).optional(),
  selectableFields: z
    .array(fieldIn(["spec", "status"], ".spec.region"), "must be an array")
    .refine(
      (paths) => paths.length <= 8 && new Set(paths).size === paths.length,
      "must be up to 8 different paths",
    )
    .optional(),
};

const conversion = satisfying<Conversion>("a function", (value) => typeof value === "function");

const version = options({
  spec: schema.optional(),
  status: schema.optional(),
  deprecated: satisfying<boolean | string>(
    "true, false, or a warning of one line and up to 256 bytes",
    (value) =>
      typeof value === "boolean" ||
      (typeof value === "string" && /^\P{C}+$/u.test(value) && Buffer.byteLength(value) <= 256),
  ).optional(),
  served: z.boolean("must be true or false").optional(),
  toStored: conversion.optional(),
  fromStored: conversion.optional(),
  ...fieldOptions,
}).refine(({ toStored, fromStored }) => !toStored === !fromStored, "needs both toStored and fromStored");

const definition = options({
  apiVersion: text('a group with a dot in it and a version, such as "example.com/v1"', (value) => {
    const [group = "", version = "", ...rest] = value.split("/");
    return group.includes(".") && isDnsSubdomain(group) && isLetterLabel(version) && rest.length === 0;
  }),
  // 59 leaves room for the "List" that Kubernetes appends.
  kind: text("up to 59 letters and digits, starting with a capital", (value) =>
    /^[A-Z][A-Za-z0-9]{0,58}$/.test(value),
  ),
  spec: schema,
  status: schema.optional(),
  plural: text(LABEL, isLetterLabel).optional(),
  scope: z.enum(["Namespaced", "Cluster"], 'must be "Namespaced" or "Cluster"').default("Namespaced"),
  shortNames: listOf(text(LABEL, isLetterLabel)),
  categories: listOf(text(LABEL, isLetterLabel)),
  ...fieldOptions,
  versions: z
    .record(z.string().refine(isLetterLabel), version, {
      error: ({ code }) =>
        code === "invalid_key"
          ? 'is not the name of a version, such as "v1alpha1"'
          : "must be an object of versions by name",
    })
    .default({}),
  external: z.boolean("must be true or false").default(false),
}).refine(({ apiVersion, versions }) => !Object.hasOwn(versions, apiVersion.split("/")[1]!), {
  path: ["versions"],
  error: "must not have the stored version, which apiVersion names",
});

/** By kind. A manifest that spreads a definition carries only its names, so the rest is looked up here. */
const definitions = new Map<string, Kind>();

/** The latest definition that this process has made of `kind`. */
export function definitionOf(kind: KindRef): Kind | undefined {
  return definitions.get(kindId(kind));
}

/** Defines a custom resource. Throws if the definition is wrong. */
export function defineKind<
  ApiVersion extends string,
  Name extends string,
  Spec extends z.ZodType,
  Status extends z.ZodType = z.ZodType<Record<string, unknown>, Record<string, unknown>>,
  Specs = unknown,
  Statuses = unknown,
>(
  given: KindDefinition<ApiVersion, Name, Spec, Status, Specs, Statuses>,
): DefinedKind<ApiVersion, Name, Spec, Status> {
  const { apiVersion, kind, ...rest } = checked("defineKind", given?.kind, definition, given);
  const defined = { apiVersion, kind };
  const versions = Object.entries(rest.versions).map(([name, own]): Version => {
    const inherited = own.toStored ? own : rest;
    return {
      ...own,
      apiVersion: `${groupOf(defined)}/${name}`,
      kind,
      spec: own.spec ?? rest.spec,
      status: own.status ?? rest.status,
      printerColumns: own.printerColumns ?? inherited.printerColumns ?? [],
      scale: own.scale ?? inherited.scale,
      selectableFields: own.selectableFields ?? inherited.selectableFields,
    };
  });
  for (const [key, value] of Object.entries({
    ...rest,
    versions,
    printerColumns: rest.printerColumns ?? [],
    plural: rest.plural ?? pluralOf(kind.toLowerCase()),
  })) {
    Object.defineProperty(defined, key, { value, enumerable: false });
  }
  definitions.set(kindId(defined), defined as Kind);
  return defined as DefinedKind<ApiVersion, Name, Spec, Status>;
}

export function pluralOf(noun: string): string {
  if (/(s|x|z|ch|sh)$/.test(noun)) return `${noun}es`;
  return /[^aeiou]y$/.test(noun) ? `${noun.slice(0, -1)}ies` : `${noun}s`;
}

function isSchema(value: unknown): boolean {
  return value instanceof z.ZodType;
}

/** Whether `kind` came from `defineKind`. An object has a `spec` too, and may stand for its kind. */
export function isDefinedKind(kind: KindRef): kind is Kind {
  return "spec" in kind && isSchema(kind.spec);
}
