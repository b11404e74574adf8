// `adopt.managers`: making an earlier operator's fields the function's own. First those that the function does not
// give are removed. Then the old manager's entry in `managedFields` goes, and with it the sign that work is left.
//
// A manager that wrote by Update also holds the API server's defaults. They are removed like the rest, and the API
// server puts them back within the same request, so that a Pod template does not change.
import { isDeepStrictEqual } from "node:util";
import type { ConditionInput } from "../api/context.js";
import { hasCode } from "../api/errors.js";
import { type FieldManager, managersOf } from "../api/managed-fields.js";
import { type KubeObject, refOf } from "../api/objects.js";
import type { WriteOptions } from "../ports/kube.js";
import { SLUICE_MANAGER } from "../protocol/marks.js";
import { mergePatchBetween, wireCopy } from "../util/json.js";
import { conditionsIn, idOf } from "./conditions.js";
import { fieldsIn, isLeftOver, overlay, packFields, rootField, without } from "./field-sets.js";
import { type Overwrite, removeDropped } from "./overwrite.js";
import type { Session } from "./session.js";
import { type Status, statusOf } from "./status-plan.js";
import { statusPart } from "./status-share.js";

const MAX_ATTEMPTS = 8;

/** One call of `ctx.apply`. */
type Application = Omit<Overwrite, "stored" | "previous"> & { owner: string; previous: string | undefined };

function oldEntries({ fn }: Session, object: KubeObject): FieldManager[] {
  return managersOf(object)?.filter(({ manager }) => fn.adopt?.managers.includes(manager)) ?? [];
}

/** An object with no owner may hold parts for other primaries, so nothing of it is taken over. */
function oldEntriesOfChild(session: Session, { owner }: Application, child: KubeObject): FieldManager[] {
  return owner === "none" ? [] : oldEntries(session, child).filter(({ subresource }) => !subresource);
}

/** Before an apply, so that a Pod template goes from the old operator's to the function's in one step. */
export async function removeOldFields(
  session: Session,
  job: Application,
  stored: KubeObject,
): Promise<KubeObject> {
  const old = oldEntriesOfChild(session, job, stored);
  if (old.length === 0) return stored;
  const previous = (job.previous ?? "") + packFields(old);
  const cleared = await removeDropped(session, { ...job, previous, stored }, false);
  if (cleared !== stored) session.view.noteWrite(refOf(cleared), cleared, true);
  return cleared;
}

/** After an apply. Its answer may be the first to show an old manager. */
export async function takeOverChild(
  session: Session,
  job: Application,
  applied: KubeObject,
): Promise<KubeObject> {
  if (oldEntriesOfChild(session, job, applied).length === 0) return applied;
  const child = await removeOldFields(session, job, applied);
  const old = oldEntriesOfChild(session, job, child);
  const others = managersOf(child)?.filter((entry) => !old.includes(entry)) ?? [];
  return old.length > 0 ? setManagers(session, child, others, job.signal) : child;
}

export function hasOldStatus(session: Session, primary: KubeObject): boolean {
  return oldEntries(session, primary).flatMap(statusPart).length > 0;
}

/** What the function has said of its status. `own` are the conditions of its earlier runs. */
export interface WantedStatus {
  uid: string;
  given: Status;
  conditions: ConditionInput[];
  own: string[];
}

/** Before the function's status is written. Resolves to whether there was anything to take over. */
export async function takeOverStatus(
  session: Session,
  wanted: WantedStatus,
  options: WriteOptions,
): Promise<boolean> {
  const { env, view, ref } = session;
  for (let attempt = 1; ; attempt++) {
    // Only the API server says who holds which field.
    let primary = view.latest(ref);
    if (attempt > 1 || !primary || !managersOf(primary)) primary = await session.reread();
    if (primary?.metadata.uid !== wanted.uid) return false;
    if (!hasOldStatus(session, primary)) return attempt > 1;
    try {
      const status = withoutOldFields(session, primary, wanted, options.manager);
      if (!isDeepStrictEqual(status, statusOf(primary))) {
        const patch = { status: mergePatchBetween(statusOf(primary), status) };
        primary = await guardedPatch(session, primary, patch, options);
      }
      // What the old operator wrote to the rest of the primary stays, since users may count on it.
      const old = oldEntries(session, primary);
      const entries = (managersOf(primary) ?? []).flatMap((entry) => {
        if (!old.includes(entry)) return [entry];
        const { "f:status": taken, ...fieldsV1 } = entry.fieldsV1 ?? {};
        return entry.subresource === "status" || Object.keys(fieldsV1).length === 0
          ? []
          : [{ ...entry, fieldsV1 }];
      });
      if (hasOldStatus(session, primary)) await setManagers(session, primary, entries, env.signal);
      return true;
    } catch (error) {
      if (!hasCode(error, 404, 409) || attempt >= MAX_ATTEMPTS) throw error;
    }
  }
}

function withoutOldFields(
  session: Session,
  primary: KubeObject,
  wanted: WantedStatus,
  manager: string,
): Status {
  const isOld = (held: FieldManager): boolean => session.fn.adopt?.managers.includes(held.manager) ?? false;
  const isOurs = (held: FieldManager): boolean => isOld(held) || held.manager === manager;
  const managers = (managersOf(primary) ?? []).flatMap(statusPart);
  const isUnwanted = isLeftOver(packFields(managers.filter(isOld)), isOurs);
  const { conditions, observedGeneration, ...fields } = statusOf(primary);
  const kept = overlay(
    rootField(fields, managers),
    wanted.given,
    (extra) => without(extra, isUnwanted),
    () => false,
  );

  const list = fieldsIn(rootField(statusOf(primary), managers))?.get("f:conditions");
  const items = list && fieldsIn(list);
  // A list that is written whole has one holder. Its items are the old operator's if nobody else writes the status.
  const oldConditions = items
    ? [...items.values()].flatMap((item) => (isUnwanted(item) ? [item.value] : []))
    : list && isUnwanted(list) && managers.every(isOurs)
      ? conditionsIn(conditions)
      : [];
  const set = [
    ...(conditionsIn(wanted.given.conditions)?.map(idOf) ?? []),
    ...wanted.conditions.map(({ type }) => type),
    ...wanted.own,
  ];
  const left = conditionsIn(conditions)?.filter(
    (one) => !oldConditions?.includes(one) || set.includes(idOf(one)),
  );
  // A schema may require the list, so it stays if the function is about to fill it.
  const isEmptied = left?.length === 0 && Boolean(oldConditions?.length) && set.length === 0;
  return wireCopy({
    ...(kept as Status),
    observedGeneration,
    conditions: isEmptied ? undefined : (left ?? conditions),
  });
}

function setManagers(
  session: Session,
  object: KubeObject,
  entries: FieldManager[],
  signal: AbortSignal,
): Promise<KubeObject> {
  // The API server ignores an empty list, and takes this one to mean it.
  const managedFields = entries.length > 0 ? entries : [{}];
  return guardedPatch(session, object, { metadata: { managedFields } }, { manager: SLUICE_MANAGER, signal });
}

async function guardedPatch(
  session: Session,
  object: KubeObject,
  patch: Record<string, unknown>,
  options: WriteOptions,
): Promise<KubeObject> {
  const { env, view } = session;
  const { uid, resourceVersion } = object.metadata;
  const stored = await session.write(options.signal ?? env.signal, () =>
    env.api.patch(refOf(object), patch, { ...options, precondition: { uid, resourceVersion } }),
  );
  view.noteWrite(refOf(object), stored, true);
  return stored;
}
