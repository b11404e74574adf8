// Carries out `pause`, `resume` and `retry` in one account. The forwarder does so for whoever asks (serve.ts).
import { UsageError } from "../../api/errors.js";
import { isDnsLabel } from "../../api/names.js";
import type { Bus } from "../../ports/bus.js";
import type { Request, Result, Verb } from "../../protocol/commands.js";
import { readSubscriptions } from "../../records/control.js";
import { readFunction } from "../account.js";
import { pause, resume } from "./pause.js";
import { retry } from "./retry.js";

const FUNCTIONS_NAMED = 20;

/** Throws UsageError if the request names nothing that is there. */
export async function perform(bus: Bus, verb: Verb, fn: string, request: Request): Promise<Result> {
  const subscriptions = isDnsLabel(fn) ? await readFunction(bus, fn) : [];
  if (subscriptions.length === 0) {
    const known = [...new Set((await readSubscriptions(bus)).valid.map((one) => one.function))];
    const others =
      known.length > 0 ? `there are ${known.slice(0, FUNCTIONS_NAMED).join(", ")}` : "none has subscribed";
    throw new UsageError(`there is no function ${JSON.stringify(fn)}; ${others}`);
  }
  const isClusterScoped = subscriptions.some(({ recorded, kinds }) => recorded.isClusterScoped(kinds[0]!));
  const { namespace, by = "someone" } = request;
  // A pause can outlast its scope, and must still be lifted.
  if (namespace && verb !== "resume") {
    if (isClusterScoped) throw new UsageError(`the primaries of ${fn} have no namespace`);
    if (subscriptions.every(({ scope }) => scope.namespaces?.includes(namespace) === false))
      throw new UsageError(`${namespace} is outside the scope of ${fn}`);
  }
  return { pause, resume, retry }[verb]({ bus, fn, subscriptions, isClusterScoped }, { ...request, by });
}
