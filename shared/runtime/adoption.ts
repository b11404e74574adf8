// Before an apply lands on an object that the key does not know to be its own: whose is it, may it be taken, and
// which of its fields did the function write in the past?
import type { ApplyOptions } from "../api/context.js";
import { ApiError, NotAuthorizedError, NotCapturedError } from "../api/errors.js";
import { type FieldManager, managersOf } from "../api/managed-fields.js";
import { type KubeObject, type Manifest, objectId, type ObjectRef } from "../api/objects.js";
import { contains, fingerprints } from "../protocol/fingerprint.js";
import {
  belongsTo,
  controllerOf,
  isChildOf,
  isControlledByName,
  keyOfManager,
  rivalOf,
  SLUICE_MANAGER,
  wasWrittenFor,
} from "../protocol/marks.js";
import type { Entry } from "../protocol/memo.js";
import { differences, namesOf, packFields, rootField } from "./field-sets.js";
import { removeDropped } from "./overwrite.js";
import type { Session } from "./session.js";
import { removeOldFields } from "./takeover.js";

/** Each manager adds to the object's size. Further keys that want nothing new of a shared object do not write. */
const MAX_MANAGERS = 64;

/** The run's primary turned out to be deleted. Its deletion is on its way, and wakes the key. */
export class PrimaryGone extends Error {}

/** The refusal of `existing: "refuse"`. Unlike the API server's conflicts, it is not worth another attempt. */
export class NameTaken extends ApiError {}

/** One call of `ctx.apply`. What the API server shows of the object may still change how it is applied. */
export interface Application {
  readonly primary: KubeObject;
  readonly ref: ObjectRef;
  /** What the key knew of the object before the call. */
  readonly known: Entry | undefined;
  readonly refusesExisting: boolean;
  readonly signal: AbortSignal;
  manifest: Manifest;
  owner: NonNullable<ApplyOptions["owner"]>;
  manager: string;
  /** The fields that the key applied last, from `packFields`. */
  previous: string | undefined;
}

type Finding = { state: "absent" | "unreadable" } | { state: "present" | "in place"; object: KubeObject };

/** Reads the object, and makes it ready for the apply. Throws if it is someone else's, or if the primary has gone. */
export async function inspect(session: Session, job: Application): Promise<Finding> {
  const { fn, env, view } = session;
  const { primary, ref, known, signal } = job;
  let live: KubeObject | undefined;
  try {
    live = await env.api.get(ref, signal);
  } catch (error) {
    // A function may have the right to write a kind and not to read it. So may a replay's input fail to show one.
    const mustRead = job.owner === "soft" || job.refusesExisting;
    const isHidden = error instanceof NotCapturedError || (error instanceof NotAuthorizedError && !mustRead);
    if (isHidden) return { state: "unreadable" };
    throw error;
  }
  view.noteInspected(ref, live);
  if (!live) {
    // The garbage collector can take a child before the cache shows that its owner went.
    if (known?.child) await confirmPrimary(session, job);
    return { state: "absent" };
  }

  if (job.refusesExisting && !belongsTo(live, primary, fn)) {
    const problem = `${objectId(ref)} exists, and does not belong to ${objectId(session.ref)}`;
    throw new NameTaken(problem, 409, "AlreadyExists");
  }

  // What a function makes for want of an object, such as a password, must not replace one that has just been restored.
  if (session.missed.has(objectId(ref)) && overwrites(job.manifest, live))
    throw new Error(`${objectId(ref)} was created by someone else after this run had found it absent`);

  const isOwn = (soft: boolean): boolean => isChildOf(live!, primary.metadata.uid, fn, soft);
  if (job.owner !== "none") {
    const rival = rivalOf(live, job.manifest, primary, fn);
    if (rival) throw new ApiError(`${ref.kind} ${ref.name} already belongs to ${rival}`, 422, "Invalid");
    if (!isOwn(job.owner === "soft")) {
      await confirmPrimary(session, job);
      if (primary.metadata.deletionTimestamp && job.owner === "controller") leaveOrphaned(job);
      else live = await withoutPredecessor(session, job, live);
    } else if (job.owner === "soft" && !wasWrittenFor(live, primary.metadata.uid, fn, known)) {
      // A restored copy still has the mark. If a deleted primary adopted it, that deletion would take it along.
      await confirmPrimary(session, job);
    }
  } else if (isOwn(true) || (isOwn(false) && wasAppliedBy(fn.name, live))) {
    // A child is let go by the manager that holds its ownerReference and its mark.
    job.manager = fn.name;
  } else if (isCrowded(live, job) && contains(live, job.manifest)) {
    view.note(ref, live).fields = undefined;
    return { state: "in place", object: live };
  } else if (job.manager !== fn.name) {
    await refuseClash(session, job, live);
  }

  live = await removeOldFields(session, job, live);
  if (job.previous !== undefined) return { state: "present", object: live };
  const previous = packFields(formerManagers(session, job, live));
  const object = await removeDropped(session, { ...job, previous, stored: live });
  if (object !== live) view.noteWrite(ref, object, true);
  job.previous = previous;
  return { state: "present", object };
}

/**
 * `kubectl delete --cascade=orphan` takes the ownerReference off each child, and a run that put it back would have the
 * child collected. So an object is adopted only by a primary that the API server still has, and is not deleting.
 */
export async function confirmPrimary(session: Session, job: Application): Promise<void> {
  if (job.owner === "none") return;
  const { uid, deletionTimestamp: isFinalizing } = job.primary.metadata;
  const live = (await session.env.api.get(session.ref, job.signal))?.metadata;
  if (live?.uid !== uid || (live.deletionTimestamp && !isFinalizing))
    throw new PrimaryGone(`${objectId(session.ref)} was deleted`);
}

function overwrites({ metadata, ...content }: Manifest, live: KubeObject): boolean {
  return differences(rootField(live, managersOf(live) ?? []), content).some(
    ({ value }) => value !== undefined,
  );
}

/** Keys may each apply a part of a shared object, but none may overwrite what another applies, while that one exists. */
async function refuseClash(
  { fn, env, ref: primary }: Session,
  job: Application,
  live: KubeObject,
): Promise<void> {
  for (const field of differences(rootField(live, managersOf(live) ?? []), job.manifest)) {
    const holders = field.holders.map(({ manager }) => manager.manager);
    // Keys that apply the same value share the field, and any of them may be the first to change it.
    if (holders.includes(job.manager)) continue;
    for (const holder of holders) {
      const key = keyOfManager(fn.name, holder);
      if (!key || (key !== "unknown" && !(await env.api.get({ ...primary, ...key }, job.signal)))) continue;
      const what = `${namesOf(field).join(".")} of ${objectId(job.ref)}`;
      throw new ApiError(`${what} is already applied with another value, by ${holder}`, 422, "Invalid");
    }
  }
}

/** `finalize` may still update a child that the deletion has orphaned. */
function leaveOrphaned(job: Application): void {
  const { metadata } = job.manifest;
  const others = metadata.ownerReferences?.filter(({ uid }) => uid !== job.primary.metadata.uid);
  job.manifest = { ...job.manifest, metadata: { ...metadata, ownerReferences: others } };
  job.owner = "none";
}

/** A restored child may still name the primary's earlier uid as its controller, and it can have only one. */
async function withoutPredecessor(session: Session, job: Application, live: KubeObject): Promise<KubeObject> {
  const { uid, resourceVersion, ownerReferences = [] } = live.metadata;
  const controller = controllerOf(live.metadata);
  if (!controller || !isControlledByName(live, job.primary) || controller.uid === job.primary.metadata.uid)
    return live;
  const renewed = { ...controller, uid: job.primary.metadata.uid };
  const others = ownerReferences.filter((owner) => owner !== controller);
  const sent = { metadata: { ownerReferences: job.owner === "soft" ? others : [...others, renewed] } };
  const options = { manager: SLUICE_MANAGER, precondition: { uid, resourceVersion }, signal: job.signal };
  const stored = await session.write(job.signal, () => session.env.api.patch(job.ref, sent, options));
  session.view.noteWrite(job.ref, stored, true);
  return stored;
}

function wasAppliedBy(name: string, object: KubeObject): boolean {
  return (
    managersOf(object)?.some(({ manager, operation }) => manager === name && operation === "Apply") ?? true
  );
}

function isCrowded(object: KubeObject, { manager }: Application): boolean {
  return (managersOf(object)?.length ?? 0) >= MAX_MANAGERS && !wasAppliedBy(manager, object);
}

/** The entries of `managedFields` that hold what this key wrote, where its memo does not say. */
function formerManagers({ fn, ref: primary }: Session, job: Application, live: KubeObject): FieldManager[] {
  const { ref, known, owner, manager } = job;
  const all = managersOf(live)?.filter(({ subresource }) => !subresource) ?? [];
  const entries = (name: string, how: FieldManager["operation"]): FieldManager[] =>
    all.filter((one) => one.manager === name && one.operation === how);
  const own = entries(manager, "Apply");
  if (own.length > 0 || objectId(ref) === objectId(primary)) return own;

  // An entry under the function's bare name may be any key's, unless this key was the last to write the object.
  const shared = entries(fn.name, "Apply");
  if (shared.length > 0) return known?.applied && known.shape === fingerprints(live).shape ? shared : [];

  // The function has never applied it. Its fields are taken over only if a controller of the same name created the
  // object. Otherwise `ctx.patch` wrote them, and they stay.
  const updated = entries(fn.name, "Update");
  const isCreator = ({ time }: FieldManager): boolean => time === live.metadata.creationTimestamp;
  const setOwner = updated.some(({ fieldsV1 }) => fieldsV1?.["f:metadata"]?.["f:ownerReferences"]);
  const others = all.filter((one) => !updated.includes(one));
  const wasCreated =
    others.length === 0 ||
    (owner !== "none" && (setOwner || (updated.some(isCreator) && !others.some(isCreator))));
  return wasCreated && !known?.written ? updated : [];
}
