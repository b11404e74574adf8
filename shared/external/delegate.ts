// One run of an external function: ask, check the whole reply, then write through `ctx` as any function does.
import type { Context } from "../api/context.js";
import { toSignedMillis } from "../api/duration.js";
import { TerminalError } from "../api/errors.js";
import type { RunResult } from "../api/function.js";
import { type KubeObject, objectId, refOf } from "../api/objects.js";
import { maskOf } from "../runtime/mask.js";
import { sessionOf } from "../runtime/shared-session.js";
import { stringifyExact } from "../util/exact-json.js";
import { plain } from "../util/terminal.js";
import { checkedChildren, currentChildren } from "./children.js";
import { post } from "./endpoint.js";
import { execute, Stderr } from "./program.js";
import { parseReply, type Reply } from "./reply.js";
import type { Endpoint, Program } from "./target.js";

const MAX_LINE = 2000;

export async function delegate(
  target: Program | Endpoint,
  phase: "reconcile" | "finalize",
  object: KubeObject,
  ctx: Context,
): Promise<RunResult> {
  const session = sessionOf(ctx);
  const current = await currentChildren(session, object, ctx.signal);
  const request = stringifyExact({ v: 1, phase, object, children: current });

  const stderr = new Stderr();
  let reply: Reply | undefined;
  const mask = (text: string): string =>
    text && maskOf([object, ...current, ...(reply?.children ?? [])])(text);
  const ask = async (): Promise<Reply> =>
    parseReply(
      await ("url" in target
        ? post(target, request, ctx.signal)
        : execute(target, request, stderr, ctx.signal)),
    );
  try {
    reply = await (session.exchange?.(ask) ?? ask());
  } finally {
    // Only now are the values of new Secrets known.
    for (const line of mask(stderr.text()).split("\n"))
      if (line.trim()) ctx.log.info({ stream: "stderr" }, "%s", plain(line, MAX_LINE));
  }

  const children = await checkedChildren(session, object, reply.children ?? [], ctx.signal);
  for (const condition of reply.conditions ?? [])
    ctx.condition({ ...condition, message: mask(condition.message ?? "") });
  if (reply.terminalError) throw new TerminalError(plain(mask(reply.terminalError), MAX_LINE));
  for (const child of children) await ctx.apply(child);
  // A reply that says nothing of children keeps them from the pruning.
  if (!reply.children) for (const child of current) session.applied.add(objectId(refOf(child)));
  // Go writes a duration that was never set as 0 or "0s". As "at once", that would spin, and never let an object go.
  const requeueAfter = toSignedMillis(reply.requeueAfter) || undefined;
  // An older worker refuses a result that has `prune` at all.
  return { status: reply.status, requeueAfter, ...(reply.prune === false && { prune: false }) };
}
