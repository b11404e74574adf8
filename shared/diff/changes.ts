// From a run's drafts to what it would change, without bookkeeping and without the values of Secrets. No I/O.
import type { KubeObject, ObjectRef } from "../api/objects.js";
import { BINDING } from "../protocol/marks.js";
import { masked } from "../replay/cluster/secrets.js";
import { type FieldChange, fieldChanges } from "../replay/compare/fields.js";
import { isRecord, wireCopy } from "../util/json.js";
import { type Draft, withStamps } from "./draft.js";

export interface Change {
  action: "create" | "update" | "status" | "delete" | "evict";
  ref: ObjectRef;
  /** Of a delete that has named one. */
  propagationPolicy?: string | undefined;
  /** Empty for a delete and an eviction. */
  fields: FieldChange[];
  /** The API server could not be asked about all of it. */
  unchecked?: true;
}

/** `hide` takes the values of Secrets out of a text: a function may have copied one anywhere. */
export function changesOf(draft: Draft, hide: (text: string) => string): Change[] {
  const { ref, live, base, current, deleted, unchecked } = draft;
  if (current === live) return [];
  const { before, after } = masked({ verb: "apply", ref, before: base, after: current });
  const [{ status: statusWas, ...was }, { status, ...is }] = [content(before), content(after)];
  const change = (action: Change["action"], from: object, to: object): Change => ({
    action,
    ref,
    fields: fieldChanges(from, to).map(({ path, before, after }) => ({
      path,
      before: mapText(before, hide),
      after: mapText(after, hide),
    })),
  });

  const removal = deleted || (live && !base) ? [{ ...change("delete", {}, {}), ...deleted }] : [];
  if (!current) return removal;
  if (!base)
    return [...removal, { ...change("create", {}, { ...is, status }), ...(unchecked && { unchecked }) }];
  const edits = [
    change("update", was, is),
    change("status", { status: statusWas ?? {} }, { status: status ?? {} }),
  ];
  return [...edits.filter(({ fields }) => fields.length > 0), ...removal];
}

/** The object without its name, and without what changes with any write or at any moment. */
function content(object: KubeObject | undefined): Record<string, unknown> {
  if (!object) return {};
  const { apiVersion, kind, metadata, ...rest } = wireCopy(withStamps(object, undefined));
  const { name, namespace, annotations: { [BINDING]: binding, ...annotations } = {}, ...others } = metadata;
  const conditions: unknown = isRecord(rest.status) && rest.status.conditions;
  for (const condition of Array.isArray(conditions) ? conditions.filter(isRecord) : [])
    delete condition.lastTransitionTime;
  return { metadata: Object.keys(annotations).length > 0 ? { ...others, annotations } : others, ...rest };
}

function mapText(value: unknown, map: (text: string) => string): unknown {
  if (typeof value === "string") return map(value);
  if (Array.isArray(value)) return value.map((item) => mapText(item, map));
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, mapText(field, map)]));
}
