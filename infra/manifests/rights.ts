// What a function's worker, and the forwarder on its behalf, must be allowed to do, and where.
import {
  type AnyFunction,
  isStandalone,
  type Right,
  type SluiceFunction,
} from "../../shared/api/function.js";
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

/** An eviction and a review are created too, but are not stored. */
function mayMakeChild({ kind, verbs, subresource }: Right): boolean {
  return (
    verbs.includes("patch") || (verbs.includes("create") && !subresource && !kind.kind.endsWith("Review"))
  );
}

export function workerAccess(fn: SluiceFunction, resolve: Resolve): Access[] {
  const to = accessTo.bind(undefined, resolve);
  const primary = resolve(fn.for);
  const makesChildren = fn.owns.length > 0 || fn.rights.some(mayMakeChild);
  return [
    // A worker itself only gets, but a forwarder gives a team nothing that it may not list and watch.
    ...declaredKinds(fn).map((kind) => to(kind, ["get", "list", "watch"])),
    ...(primary.statusSubresource ? [to(fn.for, ["patch"], { subresource: "status" })] : []),
    ...(fn.finalize || fn.adopt ? [to(fn.for, ["patch"])] : []),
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

/** Calls whose rights no declaration implies. The text of the files is a hint, good enough to warn by. */
export function callWarnings(worker: readonly Access[], texts: string[]): string[] {
  const code = texts.join("\n");
  const allows = (verb: string, subresource: string): boolean =>
    worker.some(({ resource, verbs }) => resource.endsWith(`/${subresource}`) && verbs.includes(verb));
  const patched = [...code.matchAll(/\.patch\([^;]*?\bsubresource:\s*["']([a-z]+)["']/g)].map(
    ([, name]) => name!,
  );
  const needs = [...new Set(patched)].map((name) => ({
    call: "ctx.patch",
    verb: "patch",
    subresource: name,
  }));
  if (/\bctx\.evict\(/.test(code)) needs.push({ call: "ctx.evict", verb: "create", subresource: "eviction" });
  return needs
    .filter(({ verb, subresource }) => !allows(verb, subresource))
    .map(
      ({ call, verb, subresource }) =>
        `${call} would be forbidden; add rights: [{ kind, subresource: "${subresource}", verbs: ["${verb}"] }]`,
    );
}

export function forwarderAccess(fn: SluiceFunction, resolve: Resolve, scope: Scope): Access[] {
  const kinds = [...declaredKinds(fn), ...(scope.selector ? [{ apiVersion: "v1", kind: "Namespace" }] : [])];
  return kinds.map((kind) => accessTo(resolve, kind, ["list", "watch"]));
}
