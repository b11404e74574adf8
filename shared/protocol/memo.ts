// The memo records what a key's last run saw and wrote, as hashes. It is stored with the key's lease, and stands in for
// all that a controller-runtime process would keep in memory. It is only ever a reason to do less: without a memo, a
// run reads and writes everything.
import { z } from "zod";
import { objectId } from "../api/objects.js";
import { Ref } from "./keys.js";
import { ListScope } from "./lists.js";

/** What a run knew of one object. */
const Entry = z.object({
  ref: Ref,
  /** Its resourceVersion. Absent if the object did not exist, or was never looked at. */
  version: z.string().optional(),
  /** A hash of the object without its status. */
  shape: z.string().optional(),
  /** A hash of the object with its status. */
  whole: z.string().optional(),
  /** The function saw the state above, or the object's absence, and no other. False if it changed during the run. */
  seen: z.boolean().optional(),
  /** A hash of the manifest last applied. */
  applied: z.string().optional(),
  /** The fields that the key's apply holds, from `packFields`. */
  fields: z.string().optional(),
  /** When the key last wrote it. The cache may not have caught up. */
  written: z.number().optional(),
  /** Set on children, with the uid of the primary that they were made for, and their own if the key wrote them. */
  child: z
    .object({
      soft: z.boolean(),
      owner: z.string(),
      uid: z.string().optional(),
      /** As in its mark. */
      created: z.literal(true).optional(),
    })
    .optional(),
  /** The function's filters keep that state out of EVENTS. */
  unsent: z.literal(true).optional(),
  /** The key is registered as a reader of the object. */
  read: z.boolean().optional(),
});
export type Entry = z.infer<typeof Entry>;

const RememberedList = z.object({
  scope: ListScope,
  /** The key is registered as a reader of the list. */
  read: z.boolean().optional(),
  /** Of a cached list's answer: a short hash of each member's name, and their highest resourceVersion. */
  members: z.string().optional(),
  newest: z.string().optional(),
});
export type RememberedList = z.infer<typeof RememberedList>;

/** One Event object, and how often it has happened. Times are as in the rest of the memo. */
const Series = z.object({
  /** Hashes of its type and reason, and of its message. The combined Event has no message of its own. */
  topic: z.string(),
  message: z.string().optional(),
  count: z.number(),
  /** When it last happened. */
  at: z.number(),
  /** Absent while the limit has kept it from being created. */
  name: z.string().optional(),
});
export type Series = z.infer<typeof Series>;

export const EventLog = z.object({
  /** By type, when the token bucket is full again. Sluice's own Events have buckets of their own. */
  fullAt: z.record(z.string(), z.number()),
  series: z.array(Series),
});
export type EventLog = z.infer<typeof EventLog>;

/** Who holds which part of the primary's status. */
export const StatusShare = z.object({
  /** The top-level fields that the function holds. */
  fields: z.array(z.string()).optional(),
  /** The function's own conditions. */
  conditions: z.array(z.string()),
  /** How the API server merges the list: by item; whole, and this function wrote it last; or whole, and another did. */
  list: z.enum(["by item", "own", "other's"]),
  /** Who has written `observedGeneration`. */
  generation: z.enum(["nobody", "own", "other's"]),
  /** The top-level fields and the conditions that others hold, such as "replicas" and "conditions.Ready". */
  others: z.array(z.string()),
});
export type StatusShare = z.infer<typeof StatusShare>;

export const Outcome = z.enum(["reconciled", "finalized", "failed", "terminal", "ignored", "gone"]);
export type Outcome = z.infer<typeof Outcome>;

/** The code that a worker runs: one revision of one subscription. */
export interface WorkerIdentity {
  subscription: string;
  revision: string;
}

const Memo = z.object({
  v: z.literal(1),
  /** The primary's uid. */
  uid: z.string().optional(),
  /** The id of the subscription whose worker made the run. */
  subscription: z.string(),
  revision: z.string(),
  objects: z.array(Entry),
  lists: z.array(RememberedList).optional(),
  /** A write's fate is unknown, or `objects` was cut short. */
  unsure: z.boolean().optional(),
  status: z
    .object({
      /** A hash of the status fields that the function last gave. */
      fields: z.string(),
      /** A hash of all that it gave, together with the status that resulted. */
      settled: z.string(),
      /** A hash of that result alone, and who held which part of it. */
      stored: z.string().optional(),
      share: StatusShare.optional(),
      /** A hash of the function's own part of that result, from `hashOwnStatus`. */
      own: z.string().optional(),
      /** The fields that the function's apply holds, from `packFields`. */
      applied: z.string().optional(),
      /** A hash of the `adopt.managers` that hold nothing of that result. */
      adopted: z.string().optional(),
    })
    .optional(),
  /** The run edited its primary's spec, and the next is to see the result. */
  editedSpec: z.boolean().optional(),
  /** Hashes of the Events recorded. */
  events: z.array(z.string()),
  eventLog: EventLog.optional(),
  /** The timer and resync messages that the run served. If one is delivered again, it needs no second run. */
  served: z.array(z.string()).optional(),
  /** Failures in a row. */
  failures: z.number(),
  /** When those began, and whether the primary's owner has been told. A terminal error counts too. */
  failing: z.object({ since: z.number(), reported: z.boolean().optional() }).optional(),
  /** When the key's token bucket of runs is full again. */
  paced: z.number(),
  last: z.object({
    at: z.number(),
    why: z.string(),
    outcome: Outcome,
    /** The primary was "ignored" for the annotation that pauses it. */
    paused: z.boolean().optional(),
    error: z.string().optional(),
    /** The wait for a retry, or the function's `requeueAfter`. */
    againAfterMs: z.number().optional(),
    /** The wait for the function's `every`. Set only if that comes first. */
    intervalMs: z.number().optional(),
  }),
  /** When the run ended. All times are by the clock of the worker that made the run. */
  ended: z.number().optional(),
});
export type Memo = z.infer<typeof Memo>;

/** What the run set its key's timer to. Undefined if it set none. */
export function timerOf(last: Pick<Memo["last"], "againAfterMs" | "intervalMs">): number | undefined {
  return last.intervalMs ?? last.againAfterMs;
}

export function hasFailed({ outcome }: { outcome: Outcome }): boolean {
  return outcome === "failed" || outcome === "terminal";
}

const INDEXED_FROM = 16;
const indexes = new WeakMap<Entry[], Map<string, Entry>>();

export function entryFor({ objects }: Memo, ref: Entry["ref"]): Entry | undefined {
  if (objects.length < INDEXED_FROM)
    return objects.findLast(({ ref: one }) => one.name === ref.name && objectId(one) === objectId(ref));
  if (!indexes.has(objects)) indexes.set(objects, new Map(objects.map((one) => [objectId(one.ref), one])));
  return indexes.get(objects)!.get(objectId(ref));
}

/** Undefined if `value` is not a memo of this format. */
export function asMemo(value: unknown): Memo | undefined {
  return value === undefined ? undefined : Memo.safeParse(value).data;
}

/**
 * `memo` as if this machine had written it, so that the clocks of two workers are never compared. `storedAt` is the
 * moment when it was stored, on the clock that is wanted.
 */
export function onOwnClock(memo: Memo, storedAt: number): Memo {
  const ended =
    memo.ended ?? memo.objects.reduce((at, { written = 0 }) => Math.max(at, written), memo.last.at);
  const by = Math.round(storedAt - ended);
  return {
    ...memo,
    objects: memo.objects.map((one) => (one.written ? { ...one, written: one.written + by } : one)),
    eventLog: memo.eventLog && {
      fullAt: Object.fromEntries(Object.entries(memo.eventLog.fullAt).map(([type, at]) => [type, at + by])),
      series: memo.eventLog.series.map((one) => ({ ...one, at: one.at + by })),
    },
    failing: memo.failing && { ...memo.failing, since: memo.failing.since + by },
    paced: memo.paced + by,
    last: { ...memo.last, at: memo.last.at + by },
    ended: ended + by,
  };
}

/**
 * Cuts a memo down to `maxBytes`: first its lists of fields, which a read can replace, and children last. If entries
 * had to go, the next run reads from the API and skips no write.
 */
export function fitMemo(memo: Memo, maxBytes: number): Memo {
  const size = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));
  if (size(memo) <= maxBytes) return memo;
  memo = { ...memo, objects: memo.objects.map(({ fields, ...entry }) => entry) };
  if (size(memo) <= maxBytes) return memo;
  memo = { ...memo, lists: undefined };
  let left = maxBytes - size({ ...memo, unsure: true, objects: [] });
  const objects = memo.objects
    .toSorted((a, b) => Number(!a.child) - Number(!b.child))
    .filter((entry) => (left -= size(entry) + 1) >= 0);
  return { ...memo, unsure: true, objects };
}
