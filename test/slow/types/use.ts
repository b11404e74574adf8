// Compiled by types.test.ts, beside what `sluice types` makes of crds.yaml, and never run.
import { type Context, defineFunction, type KubeObject } from "kube-sluice";
import * as kinds from "./kinds.js";

/** `typeOf(value).is<T>(true)` compiles only if the type is exactly T. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(
    same: (<T>() => T extends Actual ? 1 : 2) extends <T>() => T extends Expected ? 1 : 2 ? true : false,
  ): void;
};
declare const ctx: Context;
const metadata = { name: "a" };
const { Mouse, MouseV1beta1_2: OldMouse, KeeperZooExampleCom, Keeper9ASideExampleCom, Class } = kinds;

// No text of a CRD has become code, and a version that is not served has no kind.
typeOf(null! as keyof typeof kinds).is<
  | "Class"
  | "Keeper9ASideExampleCom"
  | "KeeperZooExampleCom"
  | "Mouse"
  | "MouseV1beta1"
  | "MouseV1beta1_2"
  | "ObjectZooExampleCom"
>(true);

// Reads.
const mouse = (await ctx.get(Mouse, metadata))!;
export const untyped: KubeObject = mouse;
const { spec } = mouse;
typeOf(mouse.metadata.uid).is<string>(true);
typeOf(spec.name).is<string>(true);
typeOf(spec.size).is<number | undefined>(true);
typeOf(spec.port).is<number | string | undefined>(true);
typeOf(spec.ports).is<(number | string)[] | undefined>(true);
typeOf(spec.owner).is<string | null | undefined>(true);
typeOf(spec.cage).is<{ width?: number } | null | undefined>(true);
typeOf(spec.colour).is<"grey" | 'say "cheese"' | "*/" | "\\" | "" | "\u202e" | undefined>(true);
typeOf(spec.legs).is<-1 | 4 | undefined>(true);
typeOf(spec.mood).is<"calm" | null | undefined>(true);
typeOf(spec.diet).is<("seeds" | "cheese")[] | undefined>(true);
typeOf(spec.only).is<"seeds"[] | undefined>(true);
typeOf(spec.shape).is<{ $ref?: string } | undefined>(true);
typeOf(spec.tags).is<{ [key: string]: string } | undefined>(true);
typeOf(spec.litters!.a).is<{ born: boolean }[] | null | undefined>(true);
typeOf(spec.anything).is<unknown>(true);
typeOf(spec.values!.replicas).is<number | undefined>(true);
typeOf(spec.values!.other).is<unknown>(true);
typeOf(spec.resource!.kind).is<string>(true);
typeOf(spec.resource!.metadata?.labels?.a).is<string | undefined>(true);
typeOf(spec.resource!.spec).is<unknown>(true);
typeOf(spec.names!).is<
  Partial<
    Record<
      | ("class" | "default" | "constructor" | "__proto__" | "new" | "readonly" | "description")
      | ("properties" | "required" | "enum" | "items" | "tsType" | "$id")
      | ("1st" | "10" | "a-b.c/d" | "a\"b'c\\" | "*/" | "größe" | "[k: string]"),
      string
    >
  >
>(true);
typeOf((await ctx.list(OldMouse))[0]!.spec).is<{ weight?: string } | undefined>(true);
typeOf((await ctx.list(KeeperZooExampleCom))[0]!.shift).is<number | undefined>(true);
typeOf((await ctx.list(Keeper9ASideExampleCom))[0]!.shift).is<unknown>(true);
typeOf((await ctx.list(Keeper9ASideExampleCom))[0]!.metadata.name).is<string>(true);

// Writes. `size` is required, but has a default.
const name = "a";
await ctx.apply({
  ...Mouse,
  metadata,
  spec: {
    name,
    port: "http",
    ports: [80, "http", 443],
    owner: null,
    anything: [1],
    values: { replicas: 1, image: { tag: "1" } },
    pruned: {},
    resource: { apiVersion: "v1", kind: "ConfigMap", metadata, data: { a: "b" } },
    template: { apiVersion: "v1", kind: "Note", data: "" },
  },
});
await ctx.apply({ ...Mouse, metadata, spec });
await ctx.apply({ ...Class, metadata });
await ctx.apply({ ...Keeper9ASideExampleCom, metadata, anything: 1 });
await ctx.patch(mouse, { spec: { tags: { a: null }, port: 80 } });
// @ts-expect-error name is required
await ctx.apply({ ...Mouse, metadata, spec: {} });
// @ts-expect-error misspelt
await ctx.apply({ ...Mouse, metadata, spec: { name, color: "grey" } });
// @ts-expect-error misspelt, in a map's list
await ctx.apply({ ...Mouse, metadata, spec: { name, litters: { a: [{ born: true, bron: true }] } } });
// @ts-expect-error not in the enum
await ctx.apply({ ...Mouse, metadata, spec: { name, colour: "pink" } });
// @ts-expect-error neither an integer nor a string
await ctx.apply({ ...Mouse, metadata, spec: { name, port: true } });
// @ts-expect-error not nullable
await ctx.apply({ ...Mouse, metadata, spec: { name: null } });
// @ts-expect-error a map of strings
await ctx.apply({ ...Mouse, metadata, spec: { name, tags: { a: 1 } } });
// @ts-expect-error a known field keeps its type beside the unknown ones
await ctx.apply({ ...Mouse, metadata, spec: { name, values: { replicas: "1" } } });
// @ts-expect-error the API server would prune it
await ctx.apply({ ...Mouse, metadata, spec: { name, pruned: { a: 1 } } });
// @ts-expect-error an embedded resource needs its kind
await ctx.apply({ ...Mouse, metadata, spec: { name, resource: { apiVersion: "v1" } } });
// @ts-expect-error a field of the other version
await ctx.apply({ ...OldMouse, metadata, spec: { name } });
// @ts-expect-error this Keeper has no such field
await ctx.apply({ ...KeeperZooExampleCom, metadata, anything: 1 });
// @ts-expect-error a Class has no fields
await ctx.apply({ ...Class, metadata, spec: {} });
// @ts-expect-error misspelt
await ctx.patch(mouse, { spec: { prot: 80 } });

// `for` and status.
defineFunction({
  name,
  for: Mouse,
  owns: [Class],
  watches: [{ kind: OldMouse, map: (old) => [{ name: old.spec?.weight ?? "" }] }],
  reconcile(primary) {
    // @ts-expect-error misspelt
    typeOf(primary.spec.nmae);
    return { status: { phase: "Awake", nest: { depth: 1 } } };
  },
});
// @ts-expect-error not in the enum
defineFunction({ name, for: Mouse, reconcile: ({ spec }) => ({ status: { phase: spec.name } }) });
defineFunction({
  name,
  for: Mouse,
  // @ts-expect-error depth is a number
  reconcile: async ({ spec }) => ({ status: { nest: { depth: spec.name } } }),
});
// @ts-expect-error misspelt
defineFunction({ name, for: Mouse, reconcile: async () => ({ status: { nets: { depth: 1 } } }) });
// @ts-expect-error this version has no status
defineFunction({ name, for: OldMouse, reconcile: () => ({ status: { nest: { depth: 1 } } }) });
// @ts-expect-error misspelt, beside a right field
defineFunction({ name, for: Mouse, reconcile: ({ status }) => ({ status: { ...status, phaze: "Awake" } }) });
// @ts-expect-error misspelt, deeper down and in one branch
defineFunction({
  name,
  for: Mouse,
  async reconcile({ spec }) {
    if (spec.size) return { status: { phase: "Asleep" } };
    return { status: { nest: { depth: 1, widht: 1 } } };
  },
});
// @ts-expect-error misspelt, in a list, and in finalize
defineFunction({
  name,
  for: Mouse,
  reconcile() {},
  finalize: () => ({ status: { young: [{ name, agge: 1 }] } }),
});
defineFunction({
  name,
  for: Mouse,
  async reconcile({ spec, status }) {
    if (spec.size) return;
    if (spec.port) return { requeueAfter: "1m" };
    if (spec.owner) return { status };
    if (spec.legs) return { status: JSON.parse(name) };
    return {
      status: { ...status, young: [{ name }], counts: { a: 1, [spec.name]: 2 }, notes: { a: { b: [1] } } },
    };
  },
});
defineFunction({ name, for: Keeper9ASideExampleCom, reconcile: () => ({ status: { anything: 1 } }) });
defineFunction({ name, for: Class, reconcile() {} });
