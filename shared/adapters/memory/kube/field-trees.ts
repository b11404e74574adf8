// Sets of fields, in the form that `managedFields` has on the wire. A node is in the set if it is a leaf or has the
// key ".", and the empty set is undefined. Trees are frozen, so they are shared and handed out without a copy.
import type { FieldTree } from "../../../api/managed-fields.js";

export type FieldSet = FieldTree | undefined;

const LEAF: FieldTree = Object.freeze({});

/** Whether the node itself is in the set, whatever fields inside it are. */
export const isMember = (set: FieldSet): boolean => set !== undefined && (set === LEAF || "." in set);

/** A node with what `inner` gives for each of `steps`. */
export function node(member: boolean, steps: string[] = [], inner?: (step: string) => FieldSet): FieldSet {
  let tree: FieldTree | undefined;
  for (const step of steps.sort()) {
    const set = step === "." ? undefined : inner?.(step);
    if (set) (tree ??= member ? { ".": LEAF } : {})[step] = set;
  }
  return tree ? Object.freeze(tree) : member ? LEAF : undefined;
}

export function union(a: FieldSet, b: FieldSet): FieldSet {
  if (!a || !b || a === b) return a ?? b;
  return node(isMember(a) || isMember(b), Object.keys({ ...a, ...b }), (step) => union(a[step], b[step]));
}

export function difference(a: FieldSet, b: FieldSet): FieldSet {
  if (!a || !b) return a;
  return node(isMember(a) && !isMember(b), Object.keys(a), (step) => difference(a[step], b[step]));
}

/** The set for a tree that came from outside. */
export function setOf(tree: FieldTree): FieldSet {
  const steps = Object.keys(tree);
  return node(steps.length === 0 || "." in tree, steps, (step) => setOf(tree[step]!));
}
