// Writes down when each run begins and ends, in a file that all workers share.
import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

/** All processes of a machine share this clock. */
const now = () => Number(process.hrtime.bigint()) / 1e6;
const note = (entry) => appendFileSync(process.env.SOAK_RUNS, `${JSON.stringify(entry)}\n`);

/** Call the result when the run ends. */
export function noteRun(handler, { metadata: { name, finalizers = [] } }, ctx) {
  const id = randomUUID();
  note({ id, handler, key: name, pid: process.pid, guarded: finalizers.length > 0, begin: now() });
  return async () => {
    const end = now();
    // A process that has just thawed learns of its lost lease from a timer.
    await sleep(2);
    note({ id, end, lostLease: /lease was lost/.test(ctx.signal.reason?.message) });
  };
}
