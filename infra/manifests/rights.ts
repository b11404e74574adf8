// What a function's worker, and the forwarder on its behalf, must be allowed to do, and where.
import { type AnyFunction, isStandalone, type SluiceFunction } from "../../shared/api/function.js";
import { isDefinedKind } from "../../shared/api/kind.js";
import { groupOf, type KindRef, sameKind } from "../../shared/api/objects.js";
import { type KnownResource, resourceOf } from "../../shared/api/resources.js";
import type { Scope } from "../../shared/protocol/scope.js";
import { declaredKinds } from "../../shared/protocol/subscription.js";

export interface Access {
  group: string;
  /** A plural, or "plural/subresource". */
  resource: string;
  verbs: readonly string[];
  names?: readonly string[] | undefined;
  /** One namespace, or "*" for the whole cluster. Without it, wherever the scope reaches. */
  namespace?: string | undefined;
}

export type Resolve = (kind: KindRef) => KnownResource;

/** Every kind that a function names, as it was given. */
export function mentionedKinds(fn: AnyFunction): KindRef[] {
  if (isStandalone(fn)) return [...fn.for, ...fn.rights.map(({ kind }) => kind)];
  return [fn.for, ...fn.owns, ...[...fn.watches, ...fn.rights].map(({ kind }) => kind)];
}

/** A definition in any of the functions also speaks for the plain `{ apiVersion, kind }` of another. */
export function resolverFor(functions: readonly AnyFunction[]): Resolve {
  const defined = functions.flatMap(mentionedKinds).filter(isDefinedKind);
  return (kind) => resourceOf(defined.find((each) => sameKind(each, kind)) ?? kind);
}

export function accessTo(
  resolve: Resolve,
  kind: KindRef,
  verbs: readonly string[],
  { subresource, names, namespace }: Pick<Access, "names" | "namespace"> & { subresource?: string } = {},
): Access {
  const { plural, namespaced } = resolve(kind);
  const resource = subresource ? `${plural}/${subresource}` : plural;
  return { group: groupOf(kind), resource, verbs, names, namespace: namespaced ? namespace : "*" };
}

export function workerAccess(fn: SluiceFunction, resolve: Resolve): Access[] {
  const to = accessTo.bind(undefined, resolve);
  const primary = resolve(fn.for);
  const makesChildren = fn.owns.length > 0 || fn.rights.some(({ verbs }) => verbs.includes("patch"));
  return [
    // A worker itself only gets, but a forwarder gives a team nothing that it may not list and watch.
    ...declaredKinds(fn).map((kind) => to(kind, ["get", "list", "watch"])),
    ...(primary.statusSubresource ? [to(fn.for, ["patch"], { subresource: "status" })] : []),
    ...(fn.finalize ? [to(fn.for, ["patch"])] : []),
    // Where owner references are policed, as on OpenShift, blockOwnerDeletion takes this.
    ...(makesChildren ? [to(fn.for, ["update"], { subresource: "finalizers" })] : []),
    // An apply is a patch, and a create too if the object is new.
    ...fn.owns.map((kind) => to(kind, fn.prune ? ["create", "patch", "delete"] : ["create", "patch"])),
    {
      group: "",
      resource: "events",
      verbs: ["create", "patch"],
      namespace: primary.namespaced ? undefined : "default",
    },
    ...fn.rights.map(({ kind, verbs, ...limits }) => to(kind, verbs, limits)),
  ];
}

export function forwarderAccess(fn: SluiceFunction, resolve: Resolve, scope: Scope): Access[] {
  const kinds = [...declaredKinds(fn), ...(scope.selector ? [{ apiVersion: "v1", kind: "Namespace" }] : [])];
  return kinds.map((kind) => accessTo(resolve, kind, ["list", "watch"]));
}
