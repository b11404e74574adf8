// The few ways in which valid writes by several managers add up to an invalid object. A real server refuses much
// more, but the rest is the fault of a single manifest.
import { type KubeObject, refOf } from "../../../api/objects.js";
import { isRecord } from "../../../util/json.js";
import { invalid } from "./rules.js";
import type { Schema } from "./schema.js";

const CONDITION_FIELDS = ["type", "status"];

export function validate(verb: string, object: KubeObject, schema: Schema): void {
  const controllers = object.metadata.ownerReferences?.filter(({ controller }) => controller) ?? [];
  if (controllers.length > 1)
    throw invalid(verb, refOf(object), "only one owner can be the controller", "metadata.ownerReferences");

  const conditions = schema.flavour === "defined" && isRecord(object.status) && object.status.conditions;
  if (!Array.isArray(conditions)) return;
  const lacking = conditions.flatMap((condition, index) =>
    CONDITION_FIELDS.filter((name) => !isRecord(condition) || !(name in condition)).map(
      (name) => `status.conditions[${index}].${name}`,
    ),
  );
  if (lacking.length > 0) throw invalid(verb, refOf(object), `it needs ${lacking.join(", ")}`, ...lacking);
}

/** Throws if an apply has emptied a declared map or list in this part of a custom resource, and so made it null. */
export function refuseEmptied(object: KubeObject, root: Schema, part: "spec" | "status"): void {
  const visit = (value: unknown, schema: Schema, path: string): void => {
    if (!schema.isDeclared) return;
    if (value === null) throw invalid("apply", refOf(object), `${path}: Invalid value: "null"`, path);
    if (isRecord(value))
      for (const name in value) visit(value[name], schema.inner(name, false), `${path}.${name}`);
  };
  visit(object[part], root.inner(part, false), part);
}
