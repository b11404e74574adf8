// Which part of a primary's status is this function's. Other controllers may write the same status, and each keeps
// its own conditions. The answer comes from `managedFields`. No I/O.
import type { FieldManager } from "../api/managed-fields.js";
import type { StatusShare } from "../protocol/memo.js";
import { digestJson } from "../util/hash.js";
import { isRecord } from "../util/json.js";
import { conditionsIn, idOf } from "./conditions.js";
import { type Field, fieldsIn, rootField } from "./field-sets.js";

/** Without `managers`, as in a replay, all is the function's. `remembered` are the conditions that it has set. */
export function shareOf(
  status: unknown,
  managers: FieldManager[] | undefined,
  manager: string,
  remembered: string[] | undefined,
): StatusShare {
  const fields =
    fieldsIn(rootField(status, (managers ?? []).flatMap(statusPart))) ?? new Map<string, Field>();
  const isHeld = ({ holders }: Field, own: boolean): boolean =>
    holders.some((holder) => (holder.manager.manager === manager) === own);
  const isOwn = (field: Field): boolean => !managers || (isHeld(field, true) && !isHeld(field, false));

  const list = fields.get("f:conditions");
  const items = list && fieldsIn(list);
  const stored = (conditionsIn(list?.value) ?? []).map(idOf);
  const holdsPart = (item: Field): boolean =>
    isOwn(item) || [...(fieldsIn(item)?.values() ?? [])].some(isOwn);
  // A list that is written whole has one holder, so only the memo can tell its items apart.
  const conditions = items
    ? [...items.values()].flatMap((item) => {
        const id = isRecord(item.value) ? idOf(item.value) : "";
        return holdsPart(item) || (isHeld(item, true) && remembered?.includes(id)) ? [id] : [];
      })
    : stored.filter((id) => !managers || remembered?.includes(id));

  const generation = fields.get("f:observedGeneration");
  const others = [...fields].flatMap(([step, field]) =>
    field !== list && isHeld(field, false) ? [step.slice(2)] : [],
  );
  return {
    fields: [...fields].flatMap(([step, field]) => (field !== list && isOwn(field) ? [step.slice(2)] : [])),
    conditions,
    list: items ? "by item" : !list || isOwn(list) ? "own" : "other's",
    generation:
      generation && isOwn(generation)
        ? "own"
        : generation && isHeld(generation, false)
          ? "other's"
          : "nobody",
    others: [...others, ...stored.filter((id) => !conditions.includes(id)).map((id) => `conditions.${id}`)],
  };
}

/** A hash of `status` cut down to what `share` says is the function's. */
export function hashOwnStatus(status: unknown, share: StatusShare): string {
  const { conditions, ...fields } = isRecord(status) ? status : {};
  return digestJson([
    share.fields?.map((name) => fields[name]),
    conditionsIn(conditions)?.filter((one) => share.conditions.includes(idOf(one))) ?? [],
  ]);
}

/** A manager's entry, cut down to the status. */
export function statusPart(manager: FieldManager): FieldManager[] {
  const fieldsV1 = manager.fieldsV1?.["f:status"];
  return fieldsV1 ? [{ ...manager, fieldsV1 }] : [];
}
