// The steps of a run that follow from its primary's state: finalize it, reconcile it, or clear up after it.
import { messageOf, TerminalError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type KubeObject, objectId } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { validated } from "../api/validate.js";
import type { Cached } from "../ports/cache.js";
import type { Memo, Outcome } from "../protocol/memo.js";
import { hasPauseAnnotation } from "../protocol/pause.js";
import { digestJson } from "../util/hash.js";
import { deleteOrphans, orphansOf, prune } from "./children.js";
import type { Reports } from "./context.js";
import { EventRecorder } from "./kube-events.js";
import { withOwnCondition } from "./failure.js";
import { releasable, setFinalizer } from "./finalizer.js";
import { invoke, type Returned } from "./invoke.js";
import type { Progress } from "./progress.js";
import type { Session } from "./session.js";
import { writeStatus } from "./status.js";

export async function reconcileOrFinalize(
  session: Session,
  progress: Progress,
  cached: Cached | undefined,
): Promise<Outcome> {
  const { fn, view, ref } = session;
  let primary = await load(session, cached ?? (await session.env.cache.get(ref)));
  if (!primary) {
    await deleteOrphans(session, undefined);
    return "gone";
  }
  const { uid } = primary.metadata;
  const isWanted = ({ metadata }: KubeObject): boolean =>
    !metadata.deletionTimestamp && compileSelector(fn.selector)(metadata.labels);

  progress.primary = primary;
  progress.events = new EventRecorder(session, primary, progress.eventLog, progress.countsRepeats);
  session.secrets.note(primary);

  if (!hasPauseAnnotation(primary) && (!fn.finalize || isWanted(primary))) {
    await setFinalizer(session, uid, fn.finalize !== undefined);
    primary = view.latest(ref);
    progress.primary = primary?.metadata.uid === uid ? primary : undefined;
    if (primary?.metadata.uid !== uid) return "ignored";
  }
  if (hasPauseAnnotation(primary)) {
    progress.isPaused = true;
    return "ignored";
  }

  if (fn.finalize && primary.metadata.deletionTimestamp && releasable(fn, primary).length > 0) {
    await callAndWriteStatus(session, progress, fn.finalize, leniently(fn, primary));
    if (progress.requeueAfterMs === undefined) await setFinalizer(session, uid, false);
    return "finalized";
  }
  if (!isWanted(primary)) return "ignored";

  const returned = await callAndWriteStatus(session, progress, fn.reconcile, validated(fn.for, primary));
  if (returned.prune === false) return "reconciled";
  if (fn.prune) await prune(session, uid);
  // The soft children of an earlier primary with this name are due to go. But this primary may be that one restored, so they stay
  // until a run has had its chance to adopt them: one that applies children, and waits for nothing.
  const isWaiting = progress.requeueAfterMs !== undefined || session.missed.size > 0;
  if (session.applied.size > 0 && !isWaiting) await deleteOrphans(session, uid);
  return "reconciled";
}

/** The primary, if there is one. If children may have to be deleted, the API server is asked, and not the cache. */
async function load(session: Session, cached: Cached | undefined): Promise<KubeObject | undefined> {
  const { view, env, ref, memo } = session;
  const isKnownGone =
    cached?.deleted && view.trusted && (!memo?.uid || memo.uid === cached.object.metadata.uid);
  let primary = isKnownGone ? undefined : await view.read(ref, env.signal, cached);
  if (orphansOf(session, primary?.metadata.uid).length > 0) primary = await env.api.get(ref, env.signal);
  return view.note(ref, primary).object;
}

/** An invalid spec never blocks `finalize`. */
function leniently(fn: SluiceFunction, primary: KubeObject): KubeObject {
  try {
    return validated(fn.for, primary);
  } catch {
    return primary;
  }
}

async function callAndWriteStatus(
  session: Session,
  progress: Progress,
  handler: SluiceFunction["reconcile"],
  primary: KubeObject,
): Promise<Returned> {
  const reports: Reports = { events: progress.events!, conditions: new Map() };
  const isSecondRun = session.memo?.editedSpec === true && !session.view.hasChanged(session.ref);
  const write = async (returned?: Returned): Promise<void> => {
    const conditions = [...reports.conditions.values()];
    const given = { status: returned?.status, conditions };
    if (given.status || conditions.length > 0) progress.given = given;
    let { generation } = primary.metadata;
    const raised = await generationAfterOwnEdit(session, primary);
    // A function that edits its spec runs once more, to see the result. One that edits it on every run must not loop.
    if (raised !== undefined && isSecondRun) {
      generation = raised;
    } else if (raised !== undefined) {
      progress.editedSpec = true;
      session.view.runAgainFor(session.ref);
    }
    const { uid } = primary.metadata;
    const all = returned ? withOwnCondition(session, primary, given) : given;
    const report = {
      uid,
      generation,
      given: all.status,
      conditions: all.conditions,
      succeeded: returned !== undefined,
    };
    const perform = (): Promise<Memo["status"]> => writeStatus(session, report);
    if (!session.env.notes || (!given.status && conditions.length === 0)) progress.status = await perform();
    else {
      const hash = digestJson([given.status, conditions]);
      progress.status = await session.noted({ verb: "status", target: objectId(session.ref), hash }, perform);
    }
  };
  session.env.notes?.calledWith(primary);
  let returned: Returned;
  try {
    returned = await invoke(session, handler, primary, reports);
  } catch (error) {
    await write().catch((statusError: unknown) => {
      // A terminal error is not retried, so its conditions would be lost.
      if (error instanceof TerminalError) throw statusError;
      session.env.log.warn(`the conditions were not written: ${messageOf(statusError)}`);
    });
    throw error;
  }
  await write(returned);
  progress.requeueAfterMs = returned.requeueAfterMs;
  return returned;
}

/** The primary's generation, if the run's own writes to its spec, and nothing else, have raised it. */
async function generationAfterOwnEdit(
  { env, view, ref }: Session,
  seen: KubeObject,
): Promise<number | undefined> {
  const generation = view.latest(ref)?.metadata.generation;
  if (generation === seen.metadata.generation || !view.known(ref)?.seen) return undefined;
  const { custom, statusSubresource } = await env.api.resource(ref, env.signal);
  return custom && statusSubresource ? generation : undefined;
}
