// `ctx.apply`. It skips a write that would change nothing. Any other write names the state that it expects to find,
// so that it never lands on an object that was orphaned, restored or taken by someone else in the meantime.
import { isDeepStrictEqual } from "node:util";
import type { ApplyOptions } from "../api/context.js";
import { hasCode, InvalidError, TerminalError } from "../api/errors.js";
import { managersOf } from "../api/managed-fields.js";
import { isSecret, type KubeObject, type Manifest, objectId } from "../api/objects.js";
import type { WriteOptions } from "../ports/kube.js";
import { contains, essence, fingerprints } from "../protocol/fingerprint.js";
import {
  BINDING,
  bindingFor,
  bindingPatch,
  isChildOf,
  keyManagerOf,
  markOf,
  SLUICE_MANAGER,
} from "../protocol/marks.js";
import { type Application, confirmPrimary, inspect } from "./adoption.js";
import { packFields } from "./field-sets.js";
import { hashOf, prepare } from "./manifest.js";
import { clearTheWay, removeDropped } from "./overwrite.js";
import type { Session } from "./session.js";
import { MAX_GUARDED_ATTEMPTS, patch } from "./writes.js";

const MAX_APPLIED = 2000;
/** No stored object has this version, so an apply that demands it can only create. */
const ABSENT = { resourceVersion: "1" };

type Precondition = WriteOptions["precondition"];

export async function apply(
  session: Session,
  primary: KubeObject,
  given: Manifest,
  { owner = "controller" }: ApplyOptions,
  signal: AbortSignal,
): Promise<KubeObject> {
  const { fn, ledger } = session;
  const ref = await session.locate(given, given.metadata, signal);
  const isPrimary = objectId(ref) === objectId(session.ref);
  if (isPrimary) owner = "none";
  const manifest = prepare(session, primary, given, ref, owner);
  if (session.applied.add(objectId(ref)).size > MAX_APPLIED)
    throw new TerminalError(`a run may apply at most ${MAX_APPLIED} objects`);

  return session.turns.object(ref, async () => {
    const known = ledger.known(ref);
    const applied = hashOf(manifest);
    const manager = owner === "none" && !isPrimary ? keyManagerOf(fn.name, session.ref) : fn.name;
    const job: Application = {
      primary,
      ref,
      manifest,
      owner,
      manager,
      known,
      previous: known?.fields,
      signal,
    };

    const mayBeInPlace = ledger.trusted && known?.applied === applied;
    const current = mayBeInPlace ? await ledger.peek(ref, signal) : undefined;
    const isInPlace =
      current !== undefined &&
      fingerprints(current).shape === known?.shape &&
      (!isSecret(manifest) || contains(current, manifest));
    if (mayBeInPlace && !isInPlace) ledger.noteInspected(ref, current);
    const stored = isInPlace
      ? current
      : await write(session, job, await expectation(session, job, mayBeInPlace ? { current } : undefined));

    const line = ledger.note(ref, stored);
    const { uid } = stored.metadata;
    line.child =
      job.owner === "none" ? undefined : { soft: job.owner === "soft", owner: primary.metadata.uid, uid };
    const bound = await bind(session, job, stored);
    line.applied = job.manifest === manifest && differOnlyInBinding(stored, bound) ? applied : undefined;
    return bound;
  });
}

/** The state that the object is probably in, if an apply onto that state needs no further checks. */
async function expectation(
  { fn, ledger }: Session,
  { primary, ref, owner, known, manager }: Application,
  justRead: { current: KubeObject | undefined } | undefined,
): Promise<Precondition> {
  const looked = justRead !== undefined || ledger.hasLookedAt(ref);
  const seen = justRead ? justRead.current : ledger.latest(ref);
  const isNewToKey = !justRead && !known?.applied && !known?.fields && !known?.child;
  if (isNewToKey) return (looked ? seen : await ledger.glance(ref)) ? undefined : ABSENT;

  // Other keys may hold fields of an object that has no owner, and only the API server says which.
  if (manager !== fn.name) return undefined;
  const wasAppliedAlike = owner === "none" ? !known?.child : known?.child?.soft === (owner === "soft");
  if (!ledger.trusted || known?.fields === undefined || !wasAppliedAlike) return undefined;
  if (looked) {
    const isOwn = seen && (owner === "none" || isChildOf(seen, primary.metadata.uid, fn, owner === "soft"));
    return isOwn ? { uid: seen.metadata.uid, resourceVersion: seen.metadata.resourceVersion } : undefined;
  }
  // The memo's version is then the one that the key's own apply left.
  const isOwn = known.applied && (owner === "none" || known.child?.owner === primary.metadata.uid);
  return isOwn && known.version ? { uid: known.child?.uid, resourceVersion: known.version } : undefined;
}

/** Without a `precondition`, and after it has failed, the API server is asked what is there. */
async function write(session: Session, job: Application, precondition: Precondition): Promise<KubeObject> {
  const { env, ledger } = session;
  const { ref, signal } = job;
  let mayClear = true;
  for (let attempt = 1; ; attempt++) {
    let live: KubeObject | undefined;
    try {
      if (!precondition) {
        const found = await inspect(session, job);
        if (found.state === "in place") return found.object;
        live = found.state === "present" ? found.object : undefined;
        if (found.state === "unreadable" || attempt > MAX_GUARDED_ATTEMPTS) {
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
      ledger.noteWrite(ref, stored, precondition !== undefined && demanded === precondition.resourceVersion);
      return await tidy(session, job, stored);
    } catch (error) {
      if (error instanceof InvalidError && mayClear) {
        if (!(await clear(session, job, error))) throw error;
        mayClear = false;
      } else if (
        !hasCode(error, 409) ||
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
  session.ledger.noteWrite(ref, stored, true).fields = fields;
  return stored;
}

/** Whether it is worth trying again. */
async function clear(session: Session, job: Application, refusal: InvalidError): Promise<boolean> {
  const { env, ledger } = session;
  try {
    const stored = await env.api.get(job.ref, job.signal);
    if (!stored) return false;
    ledger.noteInspected(job.ref, stored);
    const cleared = await clearTheWay(session, { ...job, previous: job.previous ?? "", stored }, refusal);
    if (cleared) ledger.noteWrite(job.ref, cleared, true);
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

/** Binds a child's mark to the child's uid, unless it is already. */
async function bind(session: Session, { ref, signal }: Application, child: KubeObject): Promise<KubeObject> {
  const { fn, ledger } = session;
  const owner = ledger.known(ref)?.child && markOf(child.metadata, fn)?.owner.uid;
  if (!owner || child.metadata.annotations?.[BINDING] === bindingFor(child, owner)) return child;
  try {
    return await patch(session, ref, bindingPatch(child, owner), { manager: SLUICE_MANAGER, signal });
  } catch (error) {
    // An admission rule may forbid every update.
    if (!hasCode(error, 400, 403, 422)) throw error;
    session.env.log.warn(`a child's mark was not bound, so it may outlive its owner: ${error.message}`);
    return child;
  }
}
