// What an external function answers. No error here quotes the reply: it may hold a Secret, and errors go to NATS.
import type { Readable } from "node:stream";
import { z } from "zod";
import { type Duration, toSignedMillis } from "../api/duration.js";
import { options } from "../api/options.js";
import { parseExact } from "../util/exact-json.js";
import { isRecord } from "../util/json.js";
import { plain } from "../util/terminal.js";

const MAX_MIB = 16;
const MAX_CHILDREN = 2000;
const MAX_DEPTH = 200;

const word = z.string("must be a string").min(1, "must not be empty");
const strings = z.record(z.string(), z.string("must be a string"), "must be an object").optional();
const object = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$loose> =>
  z.looseObject(shape, "must be an object");
const array = <T extends z.ZodType>(item: T): z.ZodArray<T> => z.array(item, "must be an array");

const Condition = object({
  type: word,
  status: z.literal([true, false, "True", "False", "Unknown"], 'must be true, false or "Unknown"'),
  reason: word,
  message: z.string("must be a string").optional(),
});

const Child = object({
  apiVersion: word,
  kind: word,
  metadata: object({
    name: word,
    namespace: z.string("must be a string").optional(),
    labels: strings,
    annotations: strings,
  }),
});

const Reply = options({
  children: array(Child).max(MAX_CHILDREN, `must be at most ${MAX_CHILDREN}`).optional(),
  status: object({ conditions: array(object({})).optional() }).optional(),
  conditions: array(Condition).optional(),
  requeueAfter: z
    .custom<Duration>(
      (value) => toSignedMillis(value) !== undefined,
      'must be milliseconds or a duration such as "30s"',
    )
    .optional(),
  prune: z.boolean("must be true or false").optional(),
  terminalError: z.string("must be a string").optional(),
});
export type Reply = z.infer<typeof Reply>;

export const badReply = (problem: string): Error => new Error(`the reply is refused: ${problem}`);

/** Stops reading at the limit. */
export async function readReply(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > MAX_MIB * 2 ** 20) throw badReply(`it is larger than ${MAX_MIB} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function parseReply(bytes: Buffer): Reply {
  if (bytes.length === 0) throw badReply("it is empty; to change nothing, answer {}");
  let value: unknown;
  try {
    value = parseExact(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw badReply(`its ${bytes.length} bytes are not one JSON value in UTF-8; is other output mixed in?`);
  }
  if (isDeeper(value, MAX_DEPTH)) throw badReply(`it is nested more than ${MAX_DEPTH} deep`);
  const { data, error } = Reply.safeParse(withoutUnset(value));
  if (data) return data;
  const { code, path, message } = error.issues[0]!;
  if (code === "unrecognized_keys")
    throw badReply(`it has a field that is none of ${Object.keys(Reply.shape).join(", ")}`);
  throw badReply(plain(`${z.core.toDotPath(path) || "it"} ${message}`));
}

/** Many languages write a field that was never set as null. Only in the body of a child can a null be meant. */
function withoutUnset(reply: unknown): unknown {
  if (!isRecord(reply) || !Array.isArray(reply.children)) return withoutNulls(reply);
  const { children, ...rest } = reply;
  return {
    ...(withoutNulls(rest) as object),
    children: children.map((child: unknown) =>
      isRecord(child) ? { ...child, metadata: withoutNulls(child.metadata) } : child,
    ),
  };
}

function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(fields.map(([name, inner]) => [name, withoutNulls(inner)]));
}

function isDeeper(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeper(inner, levels - 1));
}
