// `pause`, `resume` and `retry`, as requests that a forwarder answers. Outside systems send them too.
import { z } from "zod";
import { UsageError } from "../api/errors.js";
import { isDnsLabel } from "../api/names.js";
import { options, text } from "../api/options.js";

export const VERBS = ["pause", "resume", "retry"] as const;
export type Verb = (typeof VERBS)[number];

const MAX_TEXT = 253;
const short = (value: string): boolean => value.length > 0 && value.length <= MAX_TEXT;

const common = {
  v: z.literal(1, "must be 1").optional(),
  namespace: text("a namespace name", isDnsLabel).optional(),
  /** Who asks, in their own words. */
  by: text(`1 to ${MAX_TEXT} characters`, short).optional(),
};

const force = z.boolean("must be true or false").optional();

const RetryRequest = options({
  ...common,
  name: text(`a name of 1 to ${MAX_TEXT} characters`, short).optional(),
  failing: z.boolean("must be true or false").optional(),
  /** Also ends the wait of a key whose runs end their worker. It defaults to `failing`. */
  force,
});
export type Request = z.infer<typeof RetryRequest>;

/** An unknown field is refused, since a misspelt "name" would mean every key. */
const REQUESTS: Record<Verb, z.ZodType<Request>> = {
  // With `force`, the function need not have subscribed yet.
  pause: options({ ...common, force }),
  resume: options(common),
  retry: RetryRequest,
};

/** Throws UsageError. */
export function checkedRequest(verb: Verb, body: unknown): Request {
  const { data, error } = REQUESTS[verb].safeParse(body);
  if (!error) return data;
  const { path, message } = error.issues[0]!;
  throw new UsageError(`${z.core.toDotPath(path) || "the request"} ${message}`);
}

const Result = z.object({
  /** Those that a pause holds, or that a resume or a retry runs. */
  keys: z.number(),
  /** Those that a retry has left out, or that a resume leaves paused. */
  stillPaused: z.number(),
  /** False if there was nothing to change. */
  changed: z.boolean(),
  warnings: z.array(z.string()),
});
export type Result = z.infer<typeof Result>;

export const Answer = z.union([
  Result.extend({ v: z.literal(1) }),
  /** With `invalid`, the same request would fail again. */
  z.object({ v: z.literal(1), error: z.string(), invalid: z.boolean() }),
]);
export type Answer = z.infer<typeof Answer>;
