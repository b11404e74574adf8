// What the page of `sluice replay --html` is given. The wording is final here: the page's script only lays it out.

export interface Section {
  heading: string;
  /** A line that starts with "+", "-" or "~" is a field that was added, removed or changed. */
  lines: string[];
  isProblem?: boolean;
}

/** What one version of the code did in a run. */
export interface Side {
  outcome: string;
  sections: Section[];
}

/** What is wrong with a row. The page jumps between the rows that have a mark. */
export type Mark = "failed" | "diverges" | "differs" | "never settles";

export interface Row {
  type: "event" | "run" | "unsettled" | "warning";
  /** In ISO 8601, UTC. */
  time: string;
  /** How many events had been read. For an event, that is its own number. */
  event: number;
  /** The key, as "function namespace/name". For an event, its object. */
  subject: string;
  /** A run's cause, or what happened. */
  text: string;
  /** The number of the event that caused this run, if an event did. */
  cause?: number;
  marks: Mark[];
  /** Absent if only the version of `--against` made this run. */
  after?: Side;
  /** The same run of the version of `--against`. */
  before?: Side;
  differences?: Section[];
}

export interface Report {
  capture: string;
  files: string;
  /** The files of `--against`. */
  against?: string;
  summary: string;
  rows: Row[];
}
