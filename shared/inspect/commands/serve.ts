// Answers the commands that arrive in one account, and logs each. Any forwarder may, since none needs a lease.
import { messageOf, UsageError } from "../../api/errors.js";
import { FailureLog, type LoopContext } from "../../loops/supervise.js";
import type { Bus } from "../../ports/bus.js";
import { type Answer, checkedRequest, type Request, type Verb, VERBS } from "../../protocol/commands.js";
import { parseSubject, subjects } from "../../protocol/subjects.js";
import { plain } from "../../util/terminal.js";
import { TokenBucket } from "../../util/token-bucket.js";
import { perform } from "./perform.js";

const MAX_REQUEST_LENGTH = 4096;
/** The forwarder is shared, so each team has limits. A retry of one key has its own, since a machine may send those. */
const LIMITS = {
  "retries of one key": { bucket: new TokenBucket(1000, 10), atOnce: 1000 },
  "other commands": { bucket: new TokenBucket(100, 100), atOnce: 8 },
};
type Limit = keyof typeof LIMITS;

export function serveCommands(bus: Bus, context: LoopContext): void {
  const { clock, log, signal } = context;
  // A flood must not fill the log either.
  const refusals = new FailureLog(context, "");
  const used = { "retries of one key": { fullAt: 0, now: 0 }, "other commands": { fullAt: 0, now: 0 } };

  async function withinLimit<T>(limit: Limit, task: () => Promise<T>): Promise<T> {
    const use = used[limit];
    const fullAt = LIMITS[limit].bucket.tryTake(use.fullAt, clock.elapsed());
    if (fullAt === undefined || use.now >= LIMITS[limit].atOnce)
      throw new Error(`too many ${limit}: try again`);
    use.fullAt = fullAt;
    use.now++;
    return task().finally(() => use.now--);
  }

  async function answer(text: string, subject: string): Promise<Answer> {
    const fn = plain(parseSubject.function(subject), 100);
    let fields: object | undefined;
    try {
      const { verb, request } = parse(parseSubject.verb(subject), text);
      const result = await withinLimit(request.name ? "retries of one key" : "other commands", () => {
        const { v, name, ...rest } = request;
        fields = { command: verb, function: fn, object: name, ...rest };
        return perform(bus, verb, fn, request);
      });
      log.info({ ...fields, keys: result.keys }, `carried out ${verb} of ${fn}`);
      return { v: 1, ...result };
    } catch (error) {
      if (fields) log.warn(fields, `a command failed: ${messageOf(error)}`);
      else refusals.raise(`refused a command: ${messageOf(error)}`);
      return { v: 1, error: messageOf(error), invalid: error instanceof UsageError };
    }
  }
  bus.serve(subjects.command("*", "*"), signal, async (...given) => JSON.stringify(await answer(...given)));
}

function parse(word: string, text: string): { verb: Verb; request: Request } {
  const verb = VERBS.find((one) => one === word);
  if (!verb) throw new UsageError(`the commands are ${VERBS.join(", ")}`);
  if (text.length > MAX_REQUEST_LENGTH)
    throw new UsageError(`a request may have ${MAX_REQUEST_LENGTH} characters`);
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch {
    throw new UsageError('a request must be JSON, such as {"namespace":"shop"}');
  }
  return { verb, request: checkedRequest(verb, body) };
}
