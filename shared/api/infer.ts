// From a kind to the types of its objects.
import type { LenientModels, Models, Wire } from "./builtin.js";
import type { KindRef, KubeObject, Manifest, Metadata } from "./objects.js";

/**
 * A kind's name that carries the types of its fields, as read and as written. They ride on the name because
 * that is all that a kind, its objects and a manifest have in common. Nothing of this exists at run time.
 */
export type KindName<Name extends string, Read, Written> = Name & {
  readonly "~fields"?: { read: Read; written: Written };
};

/**
 * Gives types to a kind whose CRD is someone else's. Sluice neither installs nor validates it.
 *
 *     const Issuer: TypedKind<{ spec: { ca?: object } }> = { apiVersion: "cert-manager.io/v1", kind: "Issuer" };
 */
export interface TypedKind<Fields extends object> extends KindRef {
  readonly kind: KindName<string, Body<Fields>, Body<Fields>>;
}

type Body<T> = { [Field in keyof T as Exclude<Field, "apiVersion" | "kind" | "metadata">]: T[Field] };

/** Typed only as it is read. A write takes what it does for a kind of which nothing is known. */
type Lenient<Fields, Side> = Side extends "read" ? Fields & { [field: string]: unknown } : undefined;

type BuiltIn<Id, Side> = Id extends keyof LenientModels
  ? Lenient<Body<Wire<LenientModels[Id]>>, Side>
  : Id extends keyof Models
    ? Body<Wire<Models[Id]>>
    : undefined;

/** Undefined for a kind of which nothing is known. */
type FieldsOf<K extends KindRef, Side extends "read" | "written"> = "~fields" extends keyof K["kind"]
  ? NonNullable<K["kind"]["~fields"]> extends Record<Side, infer Fields>
    ? Fields
    : never
  : BuiltIn<`${K["apiVersion"]} ${K["kind"]}`, Side>;

/** Lets constants declared `as const` be written. */
type Frozen<T> = T extends object ? { readonly [Field in keyof T]: Frozen<T[Field]> } : T;

/** A stored object of kind `K`. */
export type ObjectOf<K extends KindRef> = K extends unknown
  ? FieldsOf<K, "read"> extends object
    ? { apiVersion: K["apiVersion"]; kind: K["kind"]; metadata: Metadata } & FieldsOf<K, "read">
    : KubeObject
  : never;

/** What `ctx.apply` takes for kind `K`, beside `apiVersion` and `kind`. */
export type BodyOf<K extends KindRef> = { metadata: Frozen<Manifest["metadata"]> } & (FieldsOf<
  K,
  "written"
> extends object
  ? Frozen<FieldsOf<K, "written">>
  : { [field: string]: unknown });

/** What `ctx.create` takes. It may leave the end of the name to chance. */
export type NewBodyOf<K extends KindRef> = {
  metadata: Frozen<Partial<Metadata> & ({ name: string } | { generateName: string })>;
} & (FieldsOf<K, "written"> extends object ? Frozen<FieldsOf<K, "written">> : { [field: string]: unknown });

/** The status that a function for kind `K` may return. */
export type StatusOf<K extends KindRef> =
  FieldsOf<K, "written"> extends infer Fields extends object
    ? Frozen<NonNullable<Fields["status" & keyof Fields]>>
    : Record<string, unknown>;

/** Every field is optional, and null removes it. An array is replaced whole. */
type Merge<T> = T extends readonly unknown[]
  ? Frozen<T>
  : T extends object
    ? { [Field in keyof T]?: Merge<T[Field]> | null }
    : T;

/** A JSON merge patch for kind `K`. */
export type MergePatchOf<K extends KindRef> =
  FieldsOf<K, "written"> extends object
    ? Merge<{ metadata: Metadata } & FieldsOf<K, "written">>
    : Record<string, unknown>;
