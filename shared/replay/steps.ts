// What a replay reports, in order. It is plain JSON, the same for the same input, and holds no Secret value.
import type { KubeObject, ObjectRef } from "../api/objects.js";
import type { Key } from "../protocol/keys.js";
import type { Outcome } from "../protocol/memo.js";

/** An event of the input. They are numbered from 1, after the snapshot. */
export interface EventStep {
  type: "event";
  at: number;
  number: number;
  change: "added" | "modified" | "deleted";
  ref: ObjectRef;
  /** It shows a write that the replay has already made, and so changes nothing. */
  echo?: true;
}

export interface Write {
  verb: "apply" | "create" | "patch" | "scale" | "status" | "delete" | "evict" | "event";
  ref: ObjectRef;
  /** What the function asked for: the manifest, the patch, or the options of a delete. */
  intent?: unknown;
  /** The stored object on either side of the write. Absent if there was none. */
  before?: KubeObject;
  after?: KubeObject;
  /** The object already was as asked. */
  unchanged?: true;
}

export interface RunStep {
  type: "run";
  at: number;
  function: string;
  key: Key;
  why: string;
  /** How many events had been read. */
  event: number;
  writes: Write[];
  /** The effects that the run called, in order. Absent if there were none. */
  effects?: { name: string }[];
  logs: { level: string; message: string; fields?: Record<string, unknown> }[];
  outcome: Outcome;
  error?: string;
  /** It failed on a read that the input cannot answer, and is not retried. */
  notCaptured?: true;
  againAfterMs?: number;
  /** The function's `every`, if that comes before `againAfterMs`. */
  intervalMs?: number;
  /** The live run that this one stands for. `failures` are the calls that were given their recorded error. */
  recorded?: { revision: string; durationMs: number; failures: string[] };
  /** For the recorded revision only: it did the same, or else what each side did that the other did not. */
  matches?: true;
  diverges?: { recorded: string[]; replayed: string[] };
}

/** A key that was still changing things, or failing, when it was given up. */
export interface UnsettledStep {
  type: "unsettled";
  at: number;
  function: string;
  key: Key;
  reason: string;
}

export interface WarningStep {
  type: "warning";
  at: number;
  message: string;
}

export type Step = EventStep | RunStep | UnsettledStep | WarningStep;
