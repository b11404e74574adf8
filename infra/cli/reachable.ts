// Without this, a process with nothing to do yet would look healthy with a wrong address or token.
import type { Logger } from "pino";
import { systemClock } from "../../shared/adapters/clock.js";
import { supervise } from "../../shared/loops/supervise.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import { scoped } from "../../shared/util/signals.js";

/** Resolves once the API server has answered, or `signal` aborts. Says why meanwhile. */
export async function untilReachable(api: KubeApi, log: Logger, signal: AbortSignal): Promise<void> {
  await untilDone(() => api.resource({ apiVersion: "v1", kind: "Namespace" }, signal), log, signal);
}

/** Tries `task` until it succeeds, and says why meanwhile. Resolves to undefined if `signal` aborts first. */
export async function untilDone<T>(
  task: () => Promise<T>,
  log: Logger,
  signal: AbortSignal,
): Promise<T | undefined> {
  let result: T | undefined;
  await scoped([signal], (waiting) =>
    supervise({ clock: systemClock, log, signal: waiting.signal, maxDelayMs: 1000 }, async (healthy) => {
      result = await task();
      healthy();
      waiting.abort();
    }),
  );
  return result;
}
