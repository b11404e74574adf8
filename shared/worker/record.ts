// After the commit, a run leaves its record in the team's history. Nothing waits for that, and a record may be lost.
import { messageOf } from "../api/errors.js";
import { objectId } from "../api/objects.js";
import type { RunRecord } from "../protocol/run-record.js";
import { subjects } from "../protocol/subjects.js";
import type { RunReport } from "../runtime/run.js";
import { stringifyExact } from "../util/exact-json.js";
import type { WorkerContext } from "./context.js";
import type { Job } from "./run.js";

const MAX_CAUSES = 10;

export function leaveRecord(
  { fn, self, bus, clock, grants }: WorkerContext,
  { key, triggers, notes, trace, startedAt, log }: Job,
  { last, error }: RunReport,
): void {
  // What follows a revocation would miss its purge.
  if (!notes || !grants.table.allows(fn.for, key.namespace)) return;
  const causes = new Set(triggers.flatMap((one) => (one.why === "change" ? objectId(one.source) : [])));
  try {
    const record: RunRecord = {
      v: 1,
      function: fn.name,
      revision: self.revision,
      kind: { apiVersion: fn.for.apiVersion, kind: fn.for.kind },
      key,
      why: last.why,
      causes: [...causes].slice(0, MAX_CAUSES),
      ...notes.account(last, error),
      ...notes.remarks,
      paused: last.paused,
      traceId: trace?.run.ids.trace_id,
      durationMs: Math.ceil(clock.elapsed() - startedAt),
    };
    bus.history?.add(subjects.runs(fn.name, fn.for, key.namespace), stringifyExact(record));
  } catch (error) {
    // Such as a result that is nested too deep. The run itself is done.
    log.warn(`the run left no record: ${messageOf(error)}`);
  }
}
