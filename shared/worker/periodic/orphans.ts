// Finds soft-owned children whose owner went unnoticed: while its namespace was not granted, say. An owner's
// deletion that is seen is handled by its key's own run, and sooner.
import { z } from "zod";
import { ApiError, hasCode, KindMissingError, messageOf } from "../../api/errors.js";
import { type KubeObject, objectId, refOf } from "../../api/objects.js";
import { decodeEnvelope, eventCache } from "../../protocol/envelope.js";
import { Lease, readLease } from "../../records/lease.js";
import { scan } from "../../adapters/nats/scan.js";
import { subjects } from "../../protocol/subjects.js";
import { isChildOf, markOf, wasWrittenFor } from "../../protocol/marks.js";
import { digestJson } from "../../util/hash.js";
import type { Assignment } from "../context.js";
import type { SweepOptions } from "./resync.js";

const EVERY_MS = 600_000;
const Collected = z.object({ at: z.number(), grants: z.string() });

/** Looks at start, when the grants change, and periodically. Resolves to false if another replica is looking. */
export async function collectOrphansIfDue(
  assignment: Assignment,
  { starting, resyncMs, signal }: SweepOptions,
): Promise<boolean> {
  const { fn, bus, self, log } = assignment;
  if (fn.owns.length === 0 || !(await bus.last("LEASES", subjects.hasSoftChildren(self.subscription))))
    return true;
  const record = await readLease(bus, subjects.orphans(self.subscription));
  const last = Collected.safeParse(record.value).data;
  const now = { at: await bus.now(), grants: digestJson(assignment.grants.table.lists) };
  if (!starting && last?.grants === now.grants && now.at - last.at < Math.min(EVERY_MS, resyncMs))
    return true;

  const lease = await Lease.take(bus, record);
  if (!lease) return false;
  return lease.guard(async () => {
    for (const kind of fn.owns) {
      for await (const batch of scan(bus, "EVENTS", subjects.events(kind, "*"), { signal })) {
        for (const { text } of batch) {
          const envelope = decodeEnvelope(text);
          if (envelope?.type !== "upsert") continue;
          await collect(assignment, envelope.object, signal).catch((error: unknown) => {
            // An owner that may not be seen is not gone. A child that has changed, or that an admission rule
            // protects, is for the next look, and must not keep this one from the other children.
            if (
              !(error instanceof ApiError || error instanceof KindMissingError) ||
              hasCode(error, 401, 429, 503)
            )
              throw error;
            log.debug(`kept ${objectId(refOf(envelope.object))}: ${messageOf(error)}`);
          });
        }
      }
    }
    return now;
  });
}

/** By the server's clock; 0 if a search is under way. */
export async function orphansDueAt({ fn, bus, self }: Assignment, resyncMs: number): Promise<number> {
  if (fn.owns.length === 0 || !(await bus.last("LEASES", subjects.hasSoftChildren(self.subscription))))
    return Infinity;
  const record = await readLease(bus, subjects.orphans(self.subscription));
  const last = Collected.safeParse(record.value).data;
  return record.heldFor > 0 || !last ? 0 : last.at + Math.min(EVERY_MS, resyncMs);
}

async function collect(
  { fn, bus, api, grants, log }: Assignment,
  child: KubeObject,
  signal: AbortSignal,
): Promise<void> {
  const mark = markOf(child.metadata, fn);
  const ref = refOf(child);
  if (!mark?.soft || child.metadata.deletionTimestamp || !grants.table.allows(ref, ref.namespace)) return;
  const { uid, namespace, name } = mark.owner;
  const owner = { apiVersion: fn.for.apiVersion, kind: fn.for.kind, namespace, name };
  const cached = await eventCache(bus).get(owner);
  if (cached?.deleted === false && cached.object.metadata.uid === uid) return;
  // A primary of that name may be the owner restored, so its own run decides.
  if (await api.get(owner, signal)) return;
  const live = await api.get(ref, signal);
  if (!live || !isChildOf(live, uid, fn, true) || !wasWrittenFor(live, uid, fn)) return;
  await api.delete(ref, { uid: live.metadata.uid, resourceVersion: live.metadata.resourceVersion, signal });
  log.info(`deleted ${objectId(ref)}, whose owner is gone`);
}
