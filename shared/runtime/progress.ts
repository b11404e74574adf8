// What a run has come to so far. It is still of use if the run then throws.
import type { ConditionInput } from "../api/context.js";
import type { KubeObject } from "../api/objects.js";
import type { EventLog, Memo } from "../protocol/memo.js";
import type { EventRecorder } from "./kube-events.js";

/** What the function said of its primary's status. */
export interface Given {
  status: Record<string, unknown> | undefined;
  conditions: ConditionInput[];
}

export interface Progress {
  readonly eventLog: EventLog;
  /** Whether an Event that the last run recorded too has happened again. In a resync it has not. */
  readonly countsRepeats: boolean;
  /** The key has been backed off for ending its worker. */
  readonly hasCrashed: boolean;
  primary?: KubeObject | undefined;
  /** The primary has the annotation that pauses it. */
  isPaused?: true;
  status?: Memo["status"];
  given?: Given;
  events?: EventRecorder;
  requeueAfterMs?: number;
  editedSpec?: boolean;
}
