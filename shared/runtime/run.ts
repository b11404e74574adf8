// One run of one key: load the primary, call the function, write the status, and say what comes next.
import { messageWithCauses, TerminalError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { objectId } from "../api/objects.js";
import type { Cached } from "../ports/cache.js";
import { type Key, retryOf, type Trigger } from "../protocol/keys.js";
import { hasFailed, type Memo, type Outcome, type WorkerIdentity } from "../protocol/memo.js";
import { PrimaryGone } from "./adoption.js";
import { answersToKeep } from "./cached-list.js";
import { carriedOver } from "./event-series.js";
import { reportFailure, reportSuccess } from "./failure.js";
import { nextRun, takeRunToken } from "./next-run.js";
import { reconcileOrFinalize } from "./primary.js";
import type { Given, Progress } from "./progress.js";
import { type Environment, Session } from "./session.js";

const MAX_ERROR_LENGTH = 1024;
const FORGET_AFTER_MS = 30_000;

export interface RunRequest {
  fn: SluiceFunction;
  self: WorkerIdentity;
  key: Key;
  triggers: Trigger[];
  /** What the cache had of the primary after those triggers came, if it has just been read. */
  primary?: Cached | undefined;
  /** Its times are on this machine's clock; see `onOwnClock`. */
  memo: Memo | undefined;
  /** A run since `memo` did not finish. */
  dirty: boolean;
  /** The key has been backed off for ending its worker. */
  hasCrashed?: boolean;
}

export interface RunReport {
  last: Memo["last"];
  /** Undefined if nothing of the key is worth keeping. */
  memo: Memo | undefined;
  error?: unknown;
  given?: Given;
}

/** Reports the function's failures. Throws only if the run was cut short, and so has to be made again. */
export async function runKey(request: RunRequest, env: Environment): Promise<RunReport> {
  const { fn, memo, triggers } = request;
  const session = new Session(fn, request.key, env, memo, request.dirty);
  session.isResync = triggers.some(({ why }) => why === "resync");
  for (const trigger of triggers) {
    if (trigger.why === "change" && trigger.owner && (trigger.role === "soft" || trigger.role === "marked")) {
      session.view.suspect(trigger.source, { soft: trigger.role === "soft", owner: trigger.owner });
    }
  }

  const at = env.clock.now();
  const progress: Progress = {
    eventLog: carriedOver(memo?.eventLog, at),
    hasCrashed: request.hasCrashed ?? false,
    countsRepeats: triggers.some(
      (one) => one.why === "timer" || (one.why === "change" && !one.listed && memo?.eventLog !== undefined),
    ),
  };
  let outcome: Outcome;
  let error: unknown;
  try {
    outcome = await reconcileOrFinalize(session, progress, request.primary);
    if (outcome === "reconciled" || outcome === "finalized") await reportSuccess(session, progress);
  } catch (thrown) {
    env.signal.throwIfAborted();
    outcome =
      thrown instanceof PrimaryGone ? "ignored" : thrown instanceof TerminalError ? "terminal" : "failed";
    error = outcome === "ignored" ? undefined : thrown;
  }

  const uid = progress.primary?.metadata.uid;
  const sameObject = uid === undefined || memo?.uid === undefined || uid === memo.uid;
  const ending = {
    outcome,
    failures: (sameObject && memo?.failures) || 0,
    requeueAfterMs: progress.requeueAfterMs,
  };
  const { failures, ...waits } = nextRun(fn, ending, env.clock.random(), env.retryDelay);
  const last: Memo["last"] = {
    at,
    why: describe(triggers),
    outcome,
    paused: progress.isPaused,
    error: hasFailed({ outcome })
      ? session.masked(messageWithCauses(error)).slice(0, MAX_ERROR_LENGTH)
      : undefined,
    ...waits,
  };
  const failing = hasFailed(last)
    ? await reportFailure(session, progress, last, error)
    : sameObject
      ? carriedStreak(request, progress, at)
      : undefined;
  const events = (await progress.events?.flush()) ?? [];
  const entries = await session.view.entries(fn.prune || hasFailed(last) || last.paused === true);
  await session.registrations.removeUnused(triggers);
  const { objects, lists } = session.registrations.marked(entries, answersToKeep(session));

  // While the cache still shows a deleted primary, the memo is what keeps the next run from believing it.
  if (outcome === "gone") {
    const cached = await env.cache.get(session.ref);
    if (cached ? cached.deleted : !mayYetBeCached(request)) return { last, memo: undefined };
    if (!cached) last.againAfterMs = FORGET_AFTER_MS;
  }
  const unsure = session.unsure || (!session.view.trusted && outcome === "failed") || undefined;
  const paced = takeRunToken(memo, at);
  return {
    last,
    error,
    given: progress.given,
    memo: {
      v: 1,
      uid,
      subscription: request.self.subscription,
      revision: request.self.revision,
      objects,
      lists,
      unsure,
      // A run that wrote no status still has to remember which conditions are the function's.
      status:
        progress.status ??
        (sameObject && memo?.status
          ? { ...memo.status, fields: "", settled: "", stored: undefined, own: undefined }
          : undefined),
      events,
      eventLog: memo?.eventLog || progress.eventLog.series.length > 0 ? progress.eventLog : undefined,
      editedSpec: progress.editedSpec,
      failures,
      failing,
      paced,
      last,
      ended: env.clock.now(),
    },
  };
}

/** A pause does not end a failure, so its owner is still to hear of the recovery. */
function carriedStreak(
  { memo, hasCrashed }: RunRequest,
  { isPaused }: Progress,
  at: number,
): Memo["failing"] {
  if (!isPaused) return undefined;
  return hasCrashed ? { since: at, reported: true } : memo?.failing;
}

/** A primary can come and go before a lagging forwarder has published it. Its memo then stays until a timer fires. */
function mayYetBeCached({ memo, triggers }: RunRequest): boolean {
  const isWaiting = memo?.last.outcome === "gone" && !triggers.some(({ why }) => why === "timer");
  return memo?.uid !== undefined || isWaiting;
}

function describe(triggers: Trigger[]): string {
  const reasons = triggers.map((trigger) => {
    if (trigger.why === "change") return `${objectId(trigger.source)} changed`;
    const retry = retryOf(trigger);
    return retry ? `${retry.by} asked for a retry` : trigger.why;
  });
  const [first = "", ...others] = new Set(reasons);
  return first.slice(0, MAX_ERROR_LENGTH) + (others.length > 0 ? ` and ${others.length} more` : "");
}
