// What to write to a primary's status: all that the function gave, fitted to the schema, and nothing else. No I/O.
import type { ConditionInput } from "../api/context.js";
import { isDefinedKind } from "../api/kind.js";
import { managersOf } from "../api/managed-fields.js";
import type { KindRef, KubeObject } from "../api/objects.js";
import type { FieldSchema } from "../ports/kube.js";
import { contains } from "../protocol/fingerprint.js";
import type { StatusShare } from "../protocol/memo.js";
import { isRecord, wireCopy } from "../util/json.js";
import {
  conditionFor,
  conditionSchemaOf,
  conditionsIn,
  fieldOf,
  fit,
  idOf,
  type StoredCondition,
  withConditions,
} from "./conditions.js";
import { isLeftOver, overlay, rootField, without } from "./field-sets.js";
import { statusPart } from "./status-share.js";

export type Status = Record<string, unknown>;

export const statusOf = ({ status }: KubeObject): Status => (isRecord(status) ? status : {});

export interface StatusInput {
  kind: KindRef;
  /** The status that the function returned, and the conditions that it set. */
  given: Status | undefined;
  conditions: ConditionInput[];
  succeeded: boolean;
  /** The generation that the run has dealt with, if the status can tell it. */
  generation: number | undefined;
  now: Date;
}

export interface StatusPlan {
  /** What the status must contain afterwards, with the whole list of conditions if the function has a say in it. */
  forPatch: Status;
  /** The same for an apply, which leaves out other controllers' conditions where the list is merged by item. */
  forApply: Status;
  /** The function's conditions from now on, and those that it has dropped. */
  own: string[];
  dropped: string[];
}

export function planStatus(
  input: StatusInput,
  stored: Status,
  share: StatusShare,
  schema: FieldSchema | undefined,
): StatusPlan {
  const { conditions: returned, ...fields } = input.given ?? {};
  const before = conditionsIn(stored.conditions) ?? [];
  const replacing = conditionsIn(returned);
  const itemSchema = returned === undefined || replacing ? conditionSchemaOf(schema) : undefined;
  const fromCtx = itemSchema
    ? input.conditions.map((one) => conditionFor(one, before, itemSchema, input))
    : [];

  const own = [...new Set([...(replacing?.map(idOf) ?? share.conditions), ...fromCtx.map(idOf)])];
  const dropped = share.conditions.filter((id) => !own.includes(id));
  const isOthers = (one: StoredCondition): boolean =>
    one.type !== undefined && !own.includes(idOf(one)) && !dropped.includes(idOf(one));
  const merged = withConditions(replacing ? [...before.filter(isOthers), ...replacing] : before, fromCtx);

  const written = [...Object.keys(fields), ...own.map((id) => `conditions.${id}`)];
  if (!("observedGeneration" in fields) && mayRaiseGeneration(input, share, written))
    fields.observedGeneration = fit(input.generation, fieldOf(schema, "observedGeneration"));

  // An apply that left out what the function holds would remove it.
  const holds = share.list === "by item" ? own.length > 0 : share.list === "own" && merged.length > 0;
  const writesConditions = replacing !== undefined || fromCtx.length > 0 || (holds && returned === undefined);
  const part = share.list === "by item" ? merged.filter((one) => own.includes(idOf(one))) : merged;
  return {
    forPatch: wireCopy({ ...fields, conditions: writesConditions ? merged : returned }),
    forApply: wireCopy({ ...fields, conditions: writesConditions ? part : returned }),
    own,
    dropped,
  };
}

/**
 * `observedGeneration` vouches for the whole status. So it is left to the kind's main controller, if that is another:
 * one that has written parts of the status beyond those `written` now.
 */
function mayRaiseGeneration(
  { kind, given, succeeded }: StatusInput,
  { generation, others }: StatusShare,
  written: string[],
): boolean {
  const isExternal = isDefinedKind(kind) && kind.external;
  if (!succeeded || (isExternal && !given)) return false;
  if (isDefinedKind(kind) && !isExternal && (given || generation === "own")) return true;
  if (given && generation !== "other's") return true;
  return others.every((name) => name === "observedGeneration" || written.includes(name));
}

/** Controllers that share a list of conditions must not fight over its order. */
export function isInPlace(stored: Status, { forPatch }: StatusPlan, { others }: StatusShare): boolean {
  const sorted = (status: Status): Status => ({
    ...status,
    conditions: conditionsIn(status.conditions)?.toSorted((a, b) => idOf(a).localeCompare(idOf(b))),
  });
  const isShared = others.length > 0 && conditionsIn(forPatch.conditions);
  return isShared ? contains(sorted(stored), sorted(forPatch)) : contains(stored, forPatch);
}

/** The status of `written`, less what the function has dropped and its apply could not remove. */
export function withoutDropped(
  written: KubeObject,
  plan: StatusPlan,
  previous: string,
  manager: string,
): Status {
  const status = statusOf(written);
  const { conditions, observedGeneration, ...fields } = status;
  const isDropped = isLeftOver(previous, (held) => held.manager === manager);
  const root = rootField(fields, (managersOf(written) ?? []).flatMap(statusPart));
  const left = overlay(
    root,
    plan.forApply,
    (extra) => without(extra, isDropped),
    () => false,
  );
  const kept = conditionsIn(conditions)?.filter((one) => !plan.dropped.includes(idOf(one)));
  return wireCopy({ ...(left as Status), observedGeneration, conditions: kept ?? conditions });
}
