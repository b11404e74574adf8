// Who wrote which fields of an object, by its `managedFields`. Objects are passed around without them, so they are
// kept on the side, and only for the API server's answer to a get or a write.
import type { KubeObject } from "./objects.js";

/** Keys are `f:<field>`, `k:<key of a list item>`, `v:<item of a set>`, and "." for the node itself. */
export interface FieldTree {
  [step: string]: FieldTree;
}

export interface FieldManager {
  manager: string;
  operation: "Apply" | "Update";
  subresource?: string;
  /** Of its last change, by the API server's clock. */
  time?: string;
  fieldsV1?: FieldTree;
}

const managers = new WeakMap<KubeObject, FieldManager[]>();

export function rememberManagers(object: KubeObject, managedFields: FieldManager[]): void {
  managers.set(object, managedFields);
}

/** Undefined for an object that was cached or listed, and in a replay. */
export function managersOf(object: KubeObject): FieldManager[] | undefined {
  return managers.get(object);
}
