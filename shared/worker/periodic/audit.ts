// Finds the writes that an etcd restore undid before any forwarder had seen them. The cluster and EVENTS then agree,
// so no event comes, and only the memos know better. They are compared with EVENTS after each list.
import { z } from "zod";
import { isOlder, sameKind } from "../../api/objects.js";
import { eventCache } from "../../protocol/envelope.js";
import { Lease, type LeaseRecord, readLease, recordOf } from "../../records/lease.js";
import type { Delivery } from "../../adapters/nats/pull.js";
import { scan } from "../../adapters/nats/scan.js";
import { subjects } from "../../protocol/subjects.js";
import { publishWork } from "../../records/work.js";
import { asMemo, type Entry, onOwnClock } from "../../protocol/memo.js";
import { markOf } from "../../protocol/marks.js";
import type { Change } from "../../runtime/router.js";
import { pause } from "../../loops/supervise.js";
import type { Assignment } from "../context.js";

const RUN_POLL_MS = 250;
const Audited = z.object({ listed: z.number() });

/** Resolves to false if another replica is at it. */
export async function auditIfDue(assignment: Assignment, signal: AbortSignal): Promise<boolean> {
  const { fn, bus, self } = assignment;
  const listed = await bus.last("LEASES", subjects.listed);
  const record = await readLease(bus, subjects.audit(self.subscription));
  if (!listed || Audited.safeParse(record.value).data?.listed === listed.seq) return true;

  const lease = await Lease.take(bus, record);
  if (!lease) return false;
  return lease.guard(async () => {
    await assignment.grants.refresh();
    const running: Delivery[] = [];
    for await (const batch of scan(bus, "LEASES", subjects.keysIn(fn.name), { signal })) {
      await Promise.all(
        batch.map(async (message) => {
          const found = await recordOf(bus, message.subject, message);
          if (found.heldFor > 0) running.push(message);
          else await audit(assignment, found, listed.time);
        }),
      );
    }
    // A run that is under way may have written before the restore.
    for (const { subject } of running) {
      let latest = await readLease(bus, subject);
      for (const { holder } = latest; latest.heldFor > 0 && latest.holder === holder;) {
        await pause(RUN_POLL_MS, signal);
        signal.throwIfAborted();
        latest = await readLease(bus, subject);
      }
      await audit(assignment, latest, listed.time);
    }
    return { listed: listed.seq };
  });
}

/** A cache that merely lags costs no run: the work is checked against the API server first. Times are by NATS's clock. */
async function audit(
  assignment: Assignment,
  { subject, value, time }: LeaseRecord,
  listedAt: number,
): Promise<void> {
  const { fn, bus, self, grants } = assignment;
  const stored = asMemo(value);
  const memo = stored && onOwnClock(stored, time);
  const primary = memo?.objects.find(
    ({ ref }) => sameKind(ref, fn.for) && subjects.key(fn.name, ref) === subject,
  );
  if (!primary || memo?.subscription !== self.subscription) return;
  const key = { namespace: primary.ref.namespace, name: primary.ref.name };
  for (const entry of memo.objects) {
    const { ref: source, written = 0 } = entry;
    if (written > listedAt || !grants.table.allows(source, source.namespace)) continue;
    const cached = await eventCache(bus).get(source);
    const metadata = cached?.deleted === false ? cached.object.metadata : undefined;
    if (!isAhead(entry, metadata?.resourceVersion)) continue;
    const mark = metadata && markOf(metadata, fn);
    const trigger: Change = { why: "change", source, role: entry === primary ? "primary" : "child" };
    if (mark && entry !== primary)
      Object.assign(trigger, { role: mark.soft ? "soft" : "marked", owner: mark.owner.uid });
    await publishWork(bus, self.subscription, "bulk", { key, trigger });
  }
}

/** Whether the key knows of a later state than the cached one: a newer version, a creation, or a deletion. */
function isAhead({ version, seen }: Entry, cached: string | undefined): boolean {
  if (version === undefined) return seen === true && cached !== undefined;
  return cached === undefined || isOlder(cached, version);
}
