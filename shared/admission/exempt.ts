// Writes that no hook sees, because deletion depends on them: a finalizer comes or goes, the garbage collector lets go
// of an owner, or a deletion that has begun is completed. The rule is written twice. The API server applies the CEL,
// so it holds while no replica is up; the worker applies it again for configurations that others write.
import { isDeepStrictEqual } from "node:util";
import type { Operation } from "../api/admission.js";
import type { KubeObject } from "../api/objects.js";

export function isExempt(operation: Operation, object: KubeObject, old: KubeObject | undefined): boolean {
  // A kubelet, for one, deletes a Pod again once it has stopped.
  if (operation === "DELETE") return Boolean(object.metadata.deletionTimestamp);
  if (!old) return false;
  const [now, before] = [object.metadata, old.metadata];
  // The object goes with its last finalizer, so what else this update changes is never stored.
  if (before.deletionTimestamp && before.finalizers?.length && !now.finalizers?.length) return true;
  const contentOf = ({ metadata, ...body }: KubeObject): unknown[] => [
    body,
    metadata.labels ?? {},
    metadata.annotations ?? {},
  ];
  return (
    isDeepStrictEqual(contentOf(object), contentOf(old)) &&
    (now.ownerReferences ?? []).every(({ uid }) => before.ownerReferences?.some((was) => was.uid === uid))
  );
}

const field = (of: string, name: string, empty: string): string =>
  `(has(${of}.metadata.${name}) ? ${of}.metadata.${name} : ${empty})`;
const same = (name: string): string => `${field("object", name, "{}")} == ${field("oldObject", name, "{}")}`;

const RELEASED = [
  "has(oldObject.metadata.deletionTimestamp)",
  `size(${field("oldObject", "finalizers", "[]")}) > 0`,
  `size(${field("object", "finalizers", "[]")}) == 0`,
].join(" && ");

const UNCHANGED = [
  "size(object) == size(oldObject)",
  "object.all(k, k == 'metadata' || (k in oldObject && object[k] == oldObject[k]))",
  same("labels"),
  same("annotations"),
  `${field("object", "ownerReferences", "[]")}.all(o, ${field("oldObject", "ownerReferences", "[]")}.exists(p, p.uid == o.uid))`,
].join(" && ");

export const NOT_EXEMPT = `request.operation != 'UPDATE' || !((${RELEASED}) || (${UNCHANGED}))`;

export const NOT_DYING = "request.operation != 'DELETE' || !has(oldObject.metadata.deletionTimestamp)";
