// `ctx.effect`: a call to an outside system. Whoever runs the function decides whether the call is really made.
import type { EffectOptions } from "../api/context.js";
import { NotCapturedError } from "../api/errors.js";
import { stringifyExact } from "../util/exact-json.js";
import { checkedCopy, isRecord } from "../util/json.js";
import { misuse } from "./arguments.js";
import type { Session } from "./session.js";

const MAX_NAME_LENGTH = 200;
const MAX_RESULT_KIB = 64;

type Callback = (signal: AbortSignal, resource: unknown) => unknown;

export async function effect(
  session: Session,
  signal: AbortSignal,
  [name, callback, options = {}]: [string, Callback, EffectOptions?],
): Promise<unknown> {
  if (typeof name !== "string" || !name || name.length > MAX_NAME_LENGTH)
    throw misuse("effect", `its name must be text of 1 to ${MAX_NAME_LENGTH} characters`);
  if (typeof callback !== "function") throw misuse("effect", "its second argument must be a function");
  // A misspelt option would put a secret into the record.
  const { secret = false, ...others } = isRecord(options) ? options : { options };
  if (typeof secret !== "boolean" || Object.keys(others).length > 0)
    throw misuse("effect", "its only option is { secret: true }");

  const { env } = session;
  env.assertHeld();
  signal.throwIfAborted();
  const perform = async (resource: unknown): Promise<unknown> =>
    checkedResult(name, await callback(signal, resource));
  return session.noted({ verb: "effect", target: name, keep: secret ? "secret result" : "result" }, () =>
    env.effect
      ? env.effect({ name, maskedName: () => session.masked(name), secret, perform })
      : Promise.reject(unanswered(name)),
  );
}

export function unanswered(name: string): NotCapturedError {
  return new NotCapturedError(
    `cannot answer the effect ${JSON.stringify(name)}: there is no record of it (in a test, give the option \`effects\`)`,
  );
}

/** The function gets the JSON copy in a cluster too, so that it sees the same in a replay. */
export function checkedResult(name: string, result: unknown): unknown {
  if (result === undefined) return undefined;
  const what = `the result of the effect ${JSON.stringify(name)}`;
  let text: string | undefined;
  try {
    text = stringifyExact(result);
  } catch {
    // The reason is left out, since it would quote the result.
  }
  if (text === undefined) throw new TypeError(`${what} is not JSON: return only the data that the run needs`);
  if (Buffer.byteLength(text) > MAX_RESULT_KIB << 10)
    throw new RangeError(`${what} is over ${MAX_RESULT_KIB} KiB: return only the data that the run needs`);
  return checkedCopy(result, what);
}
