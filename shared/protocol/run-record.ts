// A run record says what one live run asked for, and what it was told. A replay answers from it, and is compared with it.
import { z } from "zod";
import type { KubeObject } from "../api/objects.js";
import { isRecord } from "../util/json.js";
import { Key } from "./keys.js";
import { Outcome } from "./memo.js";

/** Enough of an error to throw its like again. */
export const Failure = z.object({
  /** The class, if it is one that the runtime tells apart. */
  class: z.string().optional(),
  name: z.string(),
  message: z.string(),
  cause: z.string().optional(),
  code: z.union([z.string(), z.number()]).optional(),
  reason: z.string().optional(),
  fields: z.array(z.string()).optional(),
});
export type Failure = z.infer<typeof Failure>;

const isObject = (value: unknown): boolean =>
  isRecord(value) &&
  isRecord(value.metadata) &&
  [value.apiVersion, value.kind, value.metadata.name].every((field) => typeof field === "string");

/** One read, write, access review or effect. Retries after a conflict are not calls of their own. */
export const Call = z.object({
  /** "name" is the choice of the suffix for a `generateName`. */
  verb: z.enum([
    ...(["get", "list", "can", "effect", "name"] as const),
    ...(["apply", "create", "patch", "scale", "delete", "evict", "status", "finalizer"] as const),
  ]),
  /** The object, the scope of a list, the question, or the effect's name. */
  target: z.string(),
  /** Of what a write asked for. Absent where that may depend on a hidden value. */
  hash: z.string().optional(),
  /** The resourceVersion in the answer to an apply, a create or a patch. */
  version: z.string().optional(),
  /** What an effect, an access review, an eviction or a patch of "scale" gave, or the suffix of a name. */
  result: z.unknown().optional(),
  /** What the API server gave, for a kind that the stream does not carry. Empty if there was no object. */
  objects: z.array(z.custom<KubeObject>(isObject, "must be a Kubernetes object")).optional(),
  error: Failure.optional(),
  /** Why there is no answer here. */
  lacks: z.enum(["unfinished", "too large"]).optional(),
});
export type Call = z.infer<typeof Call>;

/** Where a run stands in one object's history. With neither field, it found no such object. */
export const Versions = z.object({
  /** The resourceVersion that the run first read. */
  saw: z.string().optional(),
  /** Those that its writes made, in order. */
  wrote: z.array(z.string()).optional(),
});
export type Versions = z.infer<typeof Versions>;

/** A field that the key had written, and that the run found changed by someone else. */
export const Revert = z.object({
  object: z.string(),
  /** "" if the whole object was deleted. */
  field: z.string(),
  /** Absent if the field was removed, which leaves no trace of who did it. */
  manager: z.string().optional(),
});
export type Revert = z.infer<typeof Revert>;

export const RunRecord = z.object({
  v: z.literal(1, "must be 1, the only version that this Sluice reads: upgrade Sluice"),
  function: z.string(),
  revision: z.string(),
  kind: z.object({ apiVersion: z.string(), kind: z.string() }),
  key: Key,
  why: z.string(),
  /** Some of the objects whose changes woke the key. */
  causes: z.array(z.string()),
  /** The run began this long before its record was stored. */
  durationMs: z
    .number()
    .min(0)
    .max(2 ** 32),
  /** What `ctx.now()` gave, each time. */
  clock: z.array(z.number()),
  /** By object, for the kinds that the function declares. */
  versions: z.record(z.string(), Versions),
  calls: z.array(Call),
  /** Later calls did not fit. */
  cut: z.literal(true).optional(),
  outcome: Outcome,
  error: z.string().optional(),
  againAfterMs: z.number().optional(),
  /** These are for people, and a replay does not read them. `written` has some of the objects that the run changed. */
  written: z.array(z.string()).optional(),
  reverts: z.array(Revert).optional(),
  paused: z.boolean().optional(),
  traceId: z.string().optional(),
});
export type RunRecord = z.infer<typeof RunRecord>;

/** The name of the effect that is an external function's request and reply. */
export const EXCHANGE = "external function";

export const isRead = ({ verb }: Pick<Call, "verb">): boolean => verb === "get" || verb === "list";

/** An effect's name and a list's selector are the function's own words, and may quote a hidden value. */
export const hasFreeTarget = ({ verb }: Pick<Call, "verb">): boolean => verb === "effect" || verb === "list";
