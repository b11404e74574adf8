// Calling the user's code: its time limit, and the check of what it returns.
import { z } from "zod";
import { toSignedMillis } from "../api/duration.js";
import { TerminalError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type KubeObject, objectId, refOf } from "../api/objects.js";
import { checkedCopy, isRecord } from "../util/json.js";
import { ENDED } from "../util/signals.js";
import { createContext, type Reports } from "./context.js";
import type { Session } from "./session.js";

const MAX_FIELDS_NAMED = 5;

export interface Returned {
  status?: Record<string, unknown>;
  requeueAfterMs?: number;
  prune?: boolean | undefined;
}

/** An AbortController that is made only if its signal is asked for. Making one is a large part of a short run's cost. */
class LazyAbort {
  #controller: AbortController | undefined;
  #reason: unknown;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#reason !== undefined) this.#controller.abort(this.#reason);
    return this.#controller.signal;
  }

  abort(reason: unknown): void {
    this.#reason ??= reason;
    this.#controller?.abort(this.#reason);
  }
}

/** Rejects as soon as the run is aborted. Code that goes on regardless finds that `ctx` no longer writes. */
export async function invoke(
  session: Session,
  handler: SluiceFunction["reconcile"],
  primary: KubeObject,
  reports: Reports,
): Promise<Returned> {
  const { fn, env } = session;
  if (env.awaitTurn) await env.awaitTurn(env.signal);
  // A process that was frozen may not have run the timer that ends its lease yet.
  env.assertHeld();
  env.signal.throwIfAborted();
  const run = new LazyAbort();
  let stop: (reason: Error) => void;
  const follow = (): void => stop(env.signal.reason as Error);
  const expire = (): void => stop(new Error(`the run timed out after ${fn.timeoutMs / 1000} s`));
  const cancelTimeout = env.clock.after(fn.timeoutMs, expire);
  env.signal.addEventListener("abort", follow);
  try {
    const result = await new Promise((resolve, reject) => {
      stop = (reason) => {
        reject(reason);
        run.abort(reason);
      };
      const context = createContext(session, primary, reports, run);
      const call = (): Promise<unknown> => Promise.resolve(handler(session.handOut(primary), context));
      (env.watch ? env.watch.call(call, stop) : call()).then(resolve, reject);
    });
    return checkResult(result, fn);
  } catch (error) {
    throw withLargeIntegers(error, session, primary);
  } finally {
    cancelTimeout();
    env.signal.removeEventListener("abort", follow);
    run.abort(ENDED);
  }
}

/** JavaScript's own errors about a bigint do not say where it came from. */
function withLargeIntegers(error: unknown, { view }: Session, primary: KubeObject): unknown {
  if (!(error instanceof TypeError) || !error.message.includes("BigInt")) return error;
  const fields = [primary, ...view.allObjects()].flatMap((object) =>
    bigIntPaths(object).map((path) => `${path} of ${objectId(refOf(object))}`),
  );
  if (fields.length === 0) return error;
  const named = [...new Set(fields)].slice(0, MAX_FIELDS_NAMED).join(", ");
  return new TypeError(`${error.message}; too large for a number, and so a bigint: ${named}`, {
    cause: error,
  });
}

function bigIntPaths(value: unknown, path: PropertyKey[] = []): string[] {
  if (typeof value === "bigint") return [z.core.toDotPath(path)];
  const fields = Array.isArray(value) ? [...value.entries()] : isRecord(value) ? Object.entries(value) : [];
  return fields.flatMap(([name, field]) => bigIntPaths(field, [...path, name]));
}

function checkResult(result: unknown, fn: SluiceFunction): Returned {
  if (result === undefined || result === null) return {};
  const { status, requeueAfter, prune, ...others } = isRecord(result) ? result : { [typeof result]: result };
  if (Object.keys(others).length > 0) {
    throw new TerminalError(
      `a function returns nothing or { status?, requeueAfter?, prune? }, but this one returned ${Object.keys(others).join(", ")}`,
    );
  }
  if (status !== undefined && !isRecord(status))
    throw new TerminalError("the status that a function returns must be an object");
  if (prune !== undefined && typeof prune !== "boolean")
    throw new TerminalError("the prune that a function returns must be true or false");
  if (prune && !fn.prune)
    throw new TerminalError("a run can return prune: true only if its function is defined with prune: true");
  const requeueAfterMs = toSignedMillis(requeueAfter);
  if (requeueAfter !== undefined && requeueAfterMs === undefined) {
    throw new TerminalError(
      `requeueAfter must be milliseconds or a duration such as "30s", not ${JSON.stringify(requeueAfter)}`,
    );
  }
  return {
    status: status && checkedCopy(status, "the status"),
    requeueAfterMs: requeueAfterMs && Math.max(0, requeueAfterMs),
    prune,
  };
}
