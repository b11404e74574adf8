// What the runtime tells of a run as it goes. A worker makes a run record of it, and a replay also answers from one.
import type { KubeObject, Manifest, ObjectRef } from "../api/objects.js";
import type { Call } from "../protocol/run-record.js";

export type Question = Pick<Call, "verb" | "target" | "hash"> & {
  /** What to record of the answer. A failure is always recorded. */
  keep?: "result" | "secret result" | "objects" | undefined;
  /** What is being written to a Secret. An error may quote it. */
  secret?: Manifest | undefined;
};

export interface Notes {
  /** Resolves as `perform` does, unless a record answers in its place. */
  call<T>(question: Question, perform: () => Promise<T>): Promise<T>;
  /** The run has read this state. */
  saw(ref: ObjectRef, object: KubeObject | undefined): void;
  /** A write of the run has made this state. */
  wrote(ref: ObjectRef, object: KubeObject | undefined): void;
  /** The function is called with this state of its primary. */
  calledWith(primary: KubeObject): void;
  /** Gives the time for `ctx.now()`. */
  now(clock: number): number;
}
