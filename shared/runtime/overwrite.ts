// Two things that a forced server-side apply does not do. It does not remove a dropped field that someone else has
// written too, as a restore or `kubectl edit` does. And it fails for good if someone else's field makes the result
// invalid, as a second port with no name does. Both take a patch.
import { isDeepStrictEqual } from "node:util";
import { InvalidError } from "../api/errors.js";
import { type FieldManager, managersOf } from "../api/managed-fields.js";
import { type KubeObject, type Manifest, objectId, refOf } from "../api/objects.js";
import { keyManagerOf, SLUICE_MANAGER } from "../protocol/marks.js";
import type { Entry } from "../protocol/memo.js";
import { isRecord, mergePatchBetween } from "../util/json.js";
import {
  differences,
  type Field,
  isLeftOver,
  namesOf,
  overlay,
  rootField,
  unpackFields,
  without,
} from "./field-sets.js";
import type { Session } from "./session.js";

/** Each suspect costs a dry run. */
const MAX_SUSPECTS = 100;

export interface Overwrite {
  /** From the API server, so that its managers are known. */
  stored: KubeObject;
  manifest: Manifest;
  /** The fields that the key applied before, from `packFields`. */
  previous: string;
  /** The key's memo of the object. */
  known: Entry | undefined;
  /** The field manager that applies `manifest`. */
  manager: string;
  signal: AbortSignal;
}

/**
 * `target` is the object as it should be, without what is left over or `evicted`. `extras` are its fields beside the
 * manifest. `isPinned` says that an apply alone would leave a dropped field in place.
 */
function plan(
  { fn, ref }: Session,
  { stored, manifest, previous, manager }: Overwrite,
  evicted = new Set<string>(),
): { target: unknown; extras: Field[]; isPinned: boolean } {
  const own = [fn.name, keyManagerOf(fn.name, ref), ...(fn.adopt?.managers ?? [])];
  const isOwn = (held: FieldManager): boolean => own.includes(held.manager);
  const leftOver = isLeftOver(previous, isOwn);
  const isApplier = (held: FieldManager): boolean => held.manager === manager && held.operation === "Apply";
  const extras: Field[] = [];
  let isPinned = false;
  const { status, ...wanted } = manifest;
  const keep = (extra: Field): unknown => {
    if (extra.path[0] === "f:status") return extra.value;
    if (evicted.has(extra.path.join())) return undefined;
    if (extra.path[0] !== "f:metadata") extras.push(extra);
    return without(extra, (field) => {
      if (!leftOver(field)) return false;
      isPinned ||= field.holders.some((holder) => !isApplier(holder.manager));
      return true;
    });
  };
  // Owners and marks are only ever written by an apply.
  const takes = ({ path }: Field): boolean => path[0] !== "f:metadata";
  const target = overlay(rootField(stored, managersOf(stored) ?? []), wanted, keep, takes);
  return { target, extras, isPinned };
}

function send(session: Session, job: Overwrite, evicted?: Set<string>, dryRun = false): Promise<KubeObject> {
  const { stored, signal } = job;
  const patch = mergePatchBetween(stored, plan(session, job, evicted).target) as Record<string, unknown>;
  const { uid, resourceVersion } = stored.metadata;
  const options = { manager: SLUICE_MANAGER, precondition: { uid, resourceVersion }, dryRun, signal };
  return session.write(signal, () => session.env.api.patch(refOf(stored), patch, options));
}

/**
 * Removes the dropped fields that an apply would leave. Resolves to `stored` itself if there are none, and with
 * `mayStay` also if the object would not be valid without them.
 */
export async function removeDropped(session: Session, job: Overwrite, mayStay = true): Promise<KubeObject> {
  const { stored, manager } = job;
  const isShared = managersOf(stored)?.some(
    (held) => !held.subresource && (held.manager !== manager || held.operation !== "Apply"),
  );
  if (!isShared || !job.previous || !plan(session, job).isPinned) return stored;
  try {
    return await send(session, job);
  } catch (error) {
    if (!(error instanceof InvalidError)) throw error;
    const cleared = await clearTheWay(session, job, error);
    if (!cleared && !mayStay) throw error;
    if (!cleared) session.env.log.warn(`fields that are no longer applied have to stay: ${error.message}`);
    return cleared ?? stored;
  }
}

/**
 * Removes the fields beside the manifest that made it invalid, and no others: dry runs show that each one has to go.
 * Resolves to undefined, with nothing changed, if no such fields are to blame.
 */
export async function clearTheWay(
  session: Session,
  job: Overwrite,
  refusal: InvalidError,
): Promise<KubeObject | undefined> {
  const isValidWithout = (evicted: Set<string>): Promise<boolean> =>
    send(session, job, evicted, true).then(
      () => true,
      (error: unknown) => (error instanceof InvalidError ? false : Promise.reject(error as Error)),
    );
  const extras = evictable(session, job);
  // A refusal of the object as a whole, as for its size, blames no field.
  const faults = refusal.fields
    .map((field) =>
      field
        .replace(/\[.*?\]|^<nil>$/g, "")
        .split(".")
        .filter(Boolean),
    )
    .filter((names) => names.length > 0);
  let tried: Field[] = [];
  // The field at fault is often the manifest's own, and its neighbour the one that it clashes with.
  for (const places of [faults, faults.map((names) => names.slice(0, -1))]) {
    const suspects = extras.filter((extra) => places.some((names) => overlaps(namesOf(extra), names)));
    if (isDeepStrictEqual(suspects, tried) || suspects.length > MAX_SUSPECTS) continue;
    tried = suspects;
    const evicted = new Set(suspects.map(({ path }) => path.join()));
    if (!(await isValidWithout(evicted))) continue;
    for (const suspect of [...evicted]) {
      evicted.delete(suspect);
      if (!(await isValidWithout(evicted))) evicted.add(suspect);
    }
    const cleared = await send(session, job, evicted);
    const names = suspects
      .filter(({ path }) => evicted.has(path.join()))
      .map((one) => namesOf(one).join("."));
    if (names.length > 0)
      session.env.log.warn(
        `removed what clashed with the manifest of ${objectId(refOf(cleared))}, in ${names.join(", ")}`,
      );
    return cleared;
  }
  return undefined;
}

/**
 * The fields that may be removed for a clash: the API server's defaults, what remains of a dropped field, and what an
 * edit has put in the place of a field of the manifest. Any other clash is the manifest's own fault.
 */
function evictable(session: Session, job: Overwrite): Field[] {
  const { stored, manifest, manager, known } = job;
  const wasApplied = unpackFields(known?.fields ?? "");
  const wasPartlyApplied = (path: string[], wanted: unknown): boolean =>
    wasApplied({ path }) ||
    (isRecord(wanted) &&
      Object.entries(wanted).some(([name, inner]) => wasPartlyApplied([...path, `f:${name}`], inner)));
  const displaced = differences(rootField(stored, managersOf(stored) ?? []), manifest).filter(
    ({ path, value, holders, wanted }) =>
      value === undefined
        ? known?.fields === undefined || wasPartlyApplied(path, wanted)
        : holders.some((holder) => holder.manager.manager !== manager),
  );
  const isDropped = unpackFields(job.previous);
  return plan(session, job).extras.filter((extra) => {
    const holders = extra.holders.map((holder) => holder.manager);
    if (holders.some((held) => held.operation === "Apply" && held.manager !== manager)) return false;
    const isRemnant = !isDeepStrictEqual(without(extra, isDropped), extra.value);
    return (
      holders.length === 0 ||
      isRemnant ||
      displaced.some(({ path }) => overlaps(extra.path.slice(0, -1), path))
    );
  });
}

function overlaps(a: string[], b: string[]): boolean {
  return a.every((name, index) => index >= b.length || b[index] === name);
}
