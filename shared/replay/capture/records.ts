// What a replay is fed, whichever kind of file it came from. Times are milliseconds since 1970, and never go back.
import type { KindRef, KubeObject } from "../../api/objects.js";
import type { RunRecord } from "../../protocol/run-record.js";

/** From here on, an object of this kind in these namespaces that the input lacks does not exist. */
export interface Covered {
  type: "covered";
  at: number;
  kind: KindRef;
  /** "" is cluster scope. An empty list ends the coverage; a later record for the kind replaces an earlier one. */
  namespaces: string[] | "all";
}

export interface Changed {
  /** The records of a snapshot come first, and are all stored before anything runs. */
  type: "snapshot" | "upsert" | "delete";
  at: number;
  object: KubeObject;
  /** Only the metadata is known: a Secret, or an object too big for NATS. */
  partial: boolean;
}

/** Events may be missing here. The records that follow bring the objects up to date. */
export interface Gap {
  type: "gap";
  at: number;
  reason: string;
}

/** The recording went on until `at`. */
export interface End {
  type: "end";
  at: number;
}

/** A live run, which had ended by `at`. */
export interface Recorded {
  type: "run";
  at: number;
  run: RunRecord;
}

export type CaptureRecord = Covered | Changed | Recorded | Gap | End;
