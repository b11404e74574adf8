// Carries out `pause`, `resume` and `retry` in one account. The forwarder does so for whoever asks (serve.ts).
import { UsageError } from "../../api/errors.js";
import { isDnsLabel } from "../../api/names.js";
import type { Bus } from "../../ports/bus.js";
import type { Request, Result, Verb } from "../../protocol/commands.js";
import { readPause } from "../../records/pause.js";
import { readRecorded, type RecordedSubscription } from "../account.js";
import { pause, resume } from "./pause.js";
import { retry } from "./retry.js";

const FUNCTIONS_NAMED = 20;

/** Throws UsageError if the request names nothing that is there. `all` are the account's subscriptions, just read. */
export async function perform(
  bus: Bus,
  verb: Verb,
  fn: string,
  request: Request,
  all?: RecordedSubscription[],
): Promise<Result> {
  all ??= await readRecorded(bus);
  const subscriptions = all.filter((one) => one.function === fn);
  // A function can be paused before its first worker starts, as after a restore.
  const needsNone = async (): Promise<unknown> =>
    verb === "pause" ? request.force : verb === "resume" && (await readPause(bus, fn)).record;
  if (subscriptions.length === 0 && !(isDnsLabel(fn) && (await needsNone()))) {
    const known = [...new Set(all.map((one) => one.function))].slice(0, FUNCTIONS_NAMED);
    const others = known.length > 0 ? `there are ${known.join(", ")}` : "none has subscribed";
    throw new UsageError(`there is no function ${JSON.stringify(fn)}; ${others}`);
  }
  const isClusterScoped = subscriptions.some(({ recorded, kinds }) => recorded.isClusterScoped(kinds[0]!));
  const { namespace, by = "someone" } = request;
  // A pause can outlast its scope, and must still be lifted.
  if (namespace && verb !== "resume" && !(verb === "pause" && request.force)) {
    if (isClusterScoped) throw new UsageError(`the primaries of ${fn} have no namespace`);
    if (subscriptions.every(({ scope }) => scope.namespaces?.includes(namespace) === false))
      throw new UsageError(`${namespace} is outside the scope of ${fn}`);
  }
  return { pause, resume, retry }[verb]({ bus, fn, subscriptions, isClusterScoped }, { ...request, by });
}
