// Answers the commands that arrive in one account, and logs each. Any forwarder may, since none needs a lease.
import { messageOf, UsageError } from "../../api/errors.js";
import { FailureLog, type LoopContext } from "../../loops/supervise.js";
import type { Bus } from "../../ports/bus.js";
import { type Answer, checkedRequest, type Request, type Verb, VERBS } from "../../protocol/commands.js";
import { parseSubject, subjects } from "../../protocol/subjects.js";
import { freshRead } from "../../util/fresh-read.js";
import { plain } from "../../util/terminal.js";
import { TokenBucket } from "../../util/token-bucket.js";
import { readRecorded } from "../account.js";
import { perform } from "./perform.js";

const MAX_REQUEST_LENGTH = 4096;
/** The forwarder is shared, so each team has limits. They are separate, so that no flood of retries keeps a pause out. */
const LIMITS = {
  "retries of one key": { bucket: new TokenBucket(1000, 10), atOnce: 1000 },
  "retries of many keys": { bucket: new TokenBucket(20, 1000), atOnce: 2 },
  "pauses and resumes": { bucket: new TokenBucket(100, 100), atOnce: 32 },
};
type Limit = keyof typeof LIMITS;

function limitOf(verb: Verb, { name }: Request): Limit {
  if (verb !== "retry") return "pauses and resumes";
  return name ? "retries of one key" : "retries of many keys";
}

export function serveCommands(bus: Bus, context: LoopContext): void {
  const { clock, log, signal } = context;
  // A flood must not fill the log either.
  const refusals = new FailureLog(context, "");
  const used = new Map<Limit, { fullAt: number; now: number }>();
  const subscriptions = freshRead(() => readRecorded(bus));

  async function withinLimit<T>(limit: Limit, task: () => Promise<T>): Promise<T> {
    const use = used.get(limit) ?? { fullAt: 0, now: 0 };
    const fullAt = LIMITS[limit].bucket.tryTake(use.fullAt, clock.elapsed());
    if (fullAt === undefined || use.now >= LIMITS[limit].atOnce)
      throw new Error(`too many ${limit}: try again`);
    used.set(limit, Object.assign(use, { fullAt, now: use.now + 1 }));
    return task().finally(() => use.now--);
  }

  async function answer(text: string, subject: string): Promise<Answer> {
    const fn = plain(parseSubject.function(subject), 100);
    let fields: object | undefined;
    try {
      const { verb, request } = parse(parseSubject.verb(subject), text);
      const result = await withinLimit(limitOf(verb, request), async () => {
        const { v, name, ...rest } = request;
        fields = { command: verb, function: fn, object: name, ...rest };
        return perform(bus, verb, fn, request, await subscriptions());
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
