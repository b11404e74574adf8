// `ctx.apply`. It skips a write that would change nothing. Any other write names the state that it expects to find,
// so that it never lands on an object that was orphaned, restored or taken by someone else in the meantime.
import { isDeepStrictEqual } from "node:util";
import type { ApplyOptions } from "../api/context.js";
import { hasCode, InvalidError, TerminalError } from "../api/errors.js";
import { managersOf } from "../api/managed-fields.js";
import { isSecret, type KubeObject, type Manifest, objectId } from "../api/objects.js";
import type { WriteOptions } from "../ports/kube.js";
import type { Question } from "../ports/notes.js";
import { essence } from "../protocol/fingerprint.js";
import { addClaim, BINDING, keyManagerOf } from "../protocol/marks.js";
import { entryFor } from "../protocol/memo.js";
import { digestJson } from "../util/hash.js";
import { type Application, confirmPrimary, inspect, NameTaken } from "./adoption.js";
import { packFields } from "./field-sets.js";
import { hashOf, prepare } from "./manifest.js";
import { type ApplyFacts, needsWrite, ownState, type Reading } from "./needs-write.js";
import { clearTheWay, removeDropped } from "./overwrite.js";
import { noteReverts } from "./reverts.js";
import type { Session } from "./session.js";
import { takeOverChild } from "./takeover.js";
import { bind, MAX_GUARDED_ATTEMPTS } from "./writes.js";

const MAX_APPLIED = 2000;
/** No stored object has this version, so an apply that demands it can only create. */
const ABSENT = { resourceVersion: "1" };

type Precondition = WriteOptions["precondition"];

export async function apply(
  session: Session,
  primary: KubeObject,
  given: Manifest,
  { owner = "controller", existing }: ApplyOptions,
  signal: AbortSignal,
): Promise<KubeObject> {
  const { fn, view } = session;
  const ref = await session.locate(given, given.metadata, signal);
  const isPrimary = objectId(ref) === objectId(session.ref);
  if (isPrimary) owner = "none";
  const manifest = prepare(session, primary, given, ref, owner);
  const refusesExisting = existing === "refuse" && !isPrimary;
  if (refusesExisting) addClaim(manifest, primary, fn);
  if (session.applied.add(objectId(ref)).size > MAX_APPLIED)
    throw new TerminalError(`a run may apply at most ${MAX_APPLIED} objects`);

  const hash = hashOf(manifest);
  // A child that is in place may still have to be taken over from a manager that was not named before.
  const applied = fn.adopt?.managers.length ? digestJson([hash, fn.adopt.managers]) : hash;
  const question: Question = {
    verb: "apply",
    target: objectId(ref),
    keep: session.keeps(ref, ref.namespace),
    ...(isSecret(ref) ? { secret: manifest } : { hash }),
  };
  const perform = async (): Promise<KubeObject> => {
    const known = view.known(ref);
    const manager = owner === "none" && !isPrimary ? keyManagerOf(fn.name, session.ref) : fn.name;
    const job: Application = {
      primary,
      ref,
      manifest,
      owner,
      manager,
      known,
      previous: known?.fields,
      refusesExisting,
      signal,
    };

    const facts = { manifest, hash: applied, known, trusted: view.trusted };
    const reading = needsWrite(facts) === "read first" ? { object: await view.read(ref, signal) } : undefined;
    let stored = needsWrite(facts, reading) === "in place" ? reading?.object : undefined;
    if (!stored) {
      if (reading) view.noteInspected(ref, reading.object);
      // The function may have read the object itself, and then no other read is made.
      const found = reading ?? (view.hasRead(ref) ? { object: view.latest(ref) } : undefined);
      if (found && session.memo && entryFor(session.memo, ref)?.applied === applied)
        await noteReverts(session, ref, found.object, manifest);
      stored = await write(session, job, await expectedState(session, job, facts, reading));
    }

    session.missed.delete(objectId(ref));
    const tracked = view.note(ref, stored);
    const { uid } = stored.metadata;
    tracked.child =
      job.owner === "none" ? undefined : { soft: job.owner === "soft", owner: primary.metadata.uid, uid };
    const bound = await bind(session, ref, stored, signal);
    tracked.applied = job.manifest === manifest && differOnlyInBinding(stored, bound) ? applied : undefined;
    return bound;
  };
  return session.turns.object(ref, () => session.noted(question, perform));
}

/** The state that the object is probably in, if an apply onto that state needs no further checks. */
async function expectedState(
  { fn, view }: Session,
  { primary, ref, owner, known, manager }: Application,
  facts: ApplyFacts,
  justRead: Reading | undefined,
): Promise<Precondition> {
  const reading = justRead ?? (view.hasRead(ref) ? { object: view.latest(ref) } : undefined);
  const isNewToKey = !justRead && !known?.applied && !known?.fields && !known?.child;
  if (isNewToKey) return (reading ? reading.object : await view.cached(ref)) ? undefined : ABSENT;
  // Other keys may hold fields of an object that has no owner, and only the API server says which.
  return manager === fn.name ? ownState(facts, { fn, uid: primary.metadata.uid, owner }, reading) : undefined;
}

/** Without a `precondition`, and after it has failed, the API server is asked what is there. */
async function write(session: Session, job: Application, precondition: Precondition): Promise<KubeObject> {
  const { env, view } = session;
  const { ref, signal } = job;
  let mayClear = true;
  for (let attempt = 1; ; attempt++) {
    let live: KubeObject | undefined;
    try {
      if (!precondition) {
        const found = await inspect(session, job);
        if (found.state === "in place") return found.object;
        live = found.state === "present" ? found.object : undefined;
        if (found.state === "unreadable" || (attempt > MAX_GUARDED_ATTEMPTS && !job.refusesExisting)) {
          if (live) await confirmPrimary(session, job);
        } else {
          precondition = live
            ? { uid: live.metadata.uid, resourceVersion: live.metadata.resourceVersion }
            : ABSENT;
        }
      }
      const { manifest, manager } = job;
      const stored = await session.write(signal, () =>
        env.api.apply(manifest, { manager, precondition, signal }),
      );
      const demanded = manifest.metadata.resourceVersion ?? precondition?.resourceVersion;
      view.noteWrite(ref, stored, precondition !== undefined && demanded === precondition.resourceVersion);
      return await takeOverChild(session, job, await tidy(session, job, stored));
    } catch (error) {
      if (error instanceof InvalidError && mayClear) {
        if (!(await clear(session, job, error))) throw error;
        mayClear = false;
      } else if (
        !hasCode(error, 409) ||
        error instanceof NameTaken ||
        attempt > MAX_GUARDED_ATTEMPTS ||
        job.manifest.metadata.resourceVersion
      ) {
        throw error;
      }
      precondition = undefined;
    }
  }
}

/** Removes what the apply has dropped and left, and notes which fields the key holds now. */
async function tidy(session: Session, job: Application, applied: KubeObject): Promise<KubeObject> {
  const { ref, manager, previous = "" } = job;
  const held = managersOf(applied)?.filter(
    (one) => one.manager === manager && one.operation === "Apply" && !one.subresource,
  );
  const fields = packFields(held ?? []);
  const stored =
    fields === previous ? applied : await removeDropped(session, { ...job, previous, stored: applied });
  session.view.noteWrite(ref, stored, true).fields = fields;
  return stored;
}

/** Whether it is worth trying again. */
async function clear(session: Session, job: Application, refusal: InvalidError): Promise<boolean> {
  const { env, view } = session;
  try {
    const stored = await env.api.get(job.ref, job.signal);
    if (!stored) return false;
    view.noteInspected(job.ref, stored);
    const cleared = await clearTheWay(session, { ...job, previous: job.previous ?? "", stored }, refusal);
    if (cleared) view.noteWrite(job.ref, cleared, true);
    return cleared !== undefined;
  } catch {
    // The refusal says more, and the run is retried either way.
    return false;
  }
}

/** Someone else may edit a child between its apply and its binding. */
function differOnlyInBinding(applied: KubeObject, bound: KubeObject): boolean {
  const unbound = ({ metadata, ...rest }: KubeObject): unknown =>
    essence({ ...rest, metadata: { ...metadata, annotations: { ...metadata.annotations, [BINDING]: "" } } });
  return applied === bound || isDeepStrictEqual(unbound(applied), unbound(bound));
}
