// Tells a primary's owner, who has only kubectl, that its runs fail and that they have recovered. It does so by Events,
// and by the condition that a function names in its option `condition`.
import type { ConditionInput } from "../api/context.js";
import { hasCode, messageOf } from "../api/errors.js";
import type { KubeObject } from "../api/objects.js";
import { type Crashes, describeCrashes } from "../protocol/crashes.js";
import type { Memo } from "../protocol/memo.js";
import { hasPauseAnnotation } from "../protocol/pause.js";
import { digest } from "../util/hash.js";
import { conditionsIn } from "./conditions.js";
import { logWith } from "./event-series.js";
import { EventRecorder } from "./kube-events.js";
import type { Given, Progress } from "./progress.js";
import type { Session } from "./session.js";
import { statusOf } from "./status-plan.js";
import { writeStatus } from "./status.js";

/** A shorter failure, such as a conflict that the next attempt wins, is nothing for an owner to act on. */
const LASTING_MS = 5000;
/** A terminal error has no retry of its own, which would write its condition after all. */
const CONDITION_RETRY_MS = 30_000;

type Verdict = Omit<ConditionInput, "type">;

const SUCCEEDED: Verdict = { status: true, reason: "Succeeded" };
const failing = ({ outcome, error }: Pick<Memo["last"], "outcome" | "error">): Verdict => ({
  status: false,
  reason: outcome === "terminal" ? "TerminalError" : "RunFailed",
  message: error ?? "",
});

function streakOf({ memo }: Session, { metadata }: KubeObject): Memo["failing"] {
  // A run that could not read its primary left no uid.
  return (memo?.uid ?? metadata.uid) === metadata.uid ? memo?.failing : undefined;
}

/**
 * The status and conditions of a function that has returned, with Sluice's condition. Pruning may yet fail, so a condition
 * that is False stays as it is until `reportSuccess`.
 */
export function withOwnCondition(session: Session, primary: KubeObject, given: Given): Given {
  const type = session.fn.condition;
  if (!type) return given;
  if (!streakOf(session, primary)?.reported)
    return { ...given, conditions: [...given.conditions, { type, ...SUCCEEDED }] };
  // A list that the function returns replaces all of its conditions.
  const returned = conditionsIn(given.status?.conditions)?.filter((one) => one.type !== type);
  const stored = conditionsIn(statusOf(primary).conditions)?.filter((one) => one.type === type) ?? [];
  return returned ? { ...given, status: { ...given.status, conditions: [...returned, ...stored] } } : given;
}

/** Call it once all of a run has succeeded. */
export async function reportSuccess(session: Session, progress: Progress): Promise<void> {
  const { primary, events } = progress;
  if (!primary || !session.view.latest(session.ref)) return;
  const wasReported = streakOf(session, primary)?.reported;
  if (wasReported) progress.status = await setCondition(session, primary, SUCCEEDED, progress.status);
  if ((wasReported || progress.hasCrashed) && !session.env.offline)
    events?.recordOwn({ type: "Normal", reason: "Recovered", message: "its runs succeed again" });
}

/** Resolves to the memo's `failing`. It may give `last` a retry. */
export async function reportFailure(
  session: Session,
  progress: Progress,
  last: Memo["last"],
  thrown: unknown,
): Promise<Memo["failing"]> {
  const { env, memo } = session;
  const { primary, events } = progress;
  // The primary could not be read, so it cannot be written either.
  if (!primary) return memo?.failing ?? { since: last.at };
  const { since = last.at, reported = progress.hasCrashed } = streakOf(session, primary) ?? {};
  // The key goes on failing until its next attempt, and no run comes between to report that.
  const lastsMs = env.clock.now() + (last.againAfterMs ?? Infinity) - since;
  if (!reported && lastsMs < LASTING_MS) return { since };

  const verdict = failing(last);
  const { reason } = verdict;
  if (last.outcome === "terminal")
    events?.recordOwn({ type: "Warning", reason, message: session.masked(messageOf(thrown)) });
  else if (!env.offline) events?.recordOwn({ type: "Warning", reason, message: last.error! });
  try {
    progress.status = await setCondition(session, primary, verdict, progress.status);
  } catch (error) {
    env.signal.throwIfAborted();
    env.log.warn(`the condition ${session.fn.condition} was not written: ${messageOf(error)}`);
    // These refusals would only be repeated.
    if (!hasCode(error, 400, 403, 404, 422)) last.againAfterMs ??= CONDITION_RETRY_MS;
  }
  return { since, reported: true };
}

/** For a key whose runs end their worker. It calls no code of the function. */
export async function reportCrashes(session: Session, crashes: Crashes): Promise<void> {
  const primary = await session.reread();
  if (!primary || hasPauseAnnotation(primary)) return;
  const verdict = { status: false, reason: "CrashBackOff", message: describeCrashes(crashes) };
  const event = { type: "Warning", reason: verdict.reason, message: verdict.message } as const;
  // No memo outlives a crash, so the Event is found again by a name that follows from the primary.
  const suffix = Buffer.from(digest(`${primary.metadata.uid} crashes`), "base64url").toString("hex");
  const earlier = { name: `${session.fn.name}.${suffix}`, count: crashes.count - 1 };
  const events = new EventRecorder(session, primary, logWith(event, earlier, session.env.clock.now()), true);
  events.recordOwn(event);
  await events.flush();
  await setCondition(session, primary, verdict, undefined);
}

/** `written` is the result of this run's earlier write of the status, if there was one. */
async function setCondition(
  session: Session,
  { metadata: { uid, generation } }: KubeObject,
  verdict: Verdict,
  written: Memo["status"],
): Promise<Memo["status"]> {
  const type = session.fn.condition;
  if (!type) return written;
  const conditions = [{ type, ...verdict }];
  return writeStatus(session, { uid, generation, given: undefined, conditions, succeeded: false }, written);
}
