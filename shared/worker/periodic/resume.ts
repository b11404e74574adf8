// Catches up after `sluice resume`. The work of the paused keys was dropped, so each of them runs.
import { z } from "zod";
import { subjects } from "../../protocol/subjects.js";
import { readLease } from "../../records/lease.js";
import { enqueueAll, enqueueRemembered } from "../route.js";
import type { PeriodicTask } from "./runner.js";

const Last = z.object({ resume: z.string() });

export const catchUp: PeriodicTask = async (context) => {
  const { bus, self, pause } = context;
  const resume = pause.record?.resume;
  if (!resume) return undefined;
  const record = await readLease(bus, subjects.resumed(self.subscription));
  const done = Last.safeParse(record.value).data?.resume;

  const run = async (): Promise<z.infer<typeof Last>> => {
    // Of several resumes, the record tells only the last.
    const namespace = done === resume.after ? resume.namespace : "*";
    // A primary that was deleted meanwhile has only its memo, and one that was created has none.
    const queued = await enqueueRemembered(context, namespace);
    await enqueueAll(context, { why: "resync" }, namespace, queued);
    // Dropped work may have been all that told of a child, and orphans were left alone.
    await bus.purge("LEASES", subjects.audit(self.subscription));
    await bus.purge("LEASES", subjects.orphans(self.subscription));
    return { resume: resume.id };
  };
  return { record, dueAt: done === resume.id ? Infinity : 0, run };
};
