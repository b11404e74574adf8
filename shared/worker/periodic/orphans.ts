// Finds soft-owned children whose owner was deleted unnoticed, for example while its namespace was not granted.
// A deletion that is noticed is handled sooner, by the key's own run.
import { z } from "zod";
import { ApiError, hasCode, KindMissingError, messageOf } from "../../api/errors.js";
import { type KubeObject, objectId, refOf } from "../../api/objects.js";
import { isChildOf, markOf, wasWrittenFor } from "../../protocol/marks.js";
import { subjects } from "../../protocol/subjects.js";
import { cachedObjects } from "../../records/cache.js";
import { readLease } from "../../records/lease.js";
import { digestJson } from "../../util/hash.js";
import type { WorkerContext } from "../context.js";
import type { PeriodicTask } from "./runner.js";

const EVERY_MS = 600_000;
const Last = z.object({ at: z.number(), grants: z.string(), listed: z.number().optional() });

/** It is due at a worker's start, when the grants change, after each list, and periodically. */
export const collectOrphans: PeriodicTask = async (context, { isStarting, resyncMs, now }) => {
  const { fn, bus, self, log, drain } = context;
  if (fn.owns.length === 0 || !(await bus.last("LEASES", subjects.hasSoftChildren(self.subscription))))
    return undefined;
  const record = await readLease(bus, subjects.orphans(self.subscription));
  const last = Last.safeParse(record.value).data;
  const grants = digestJson(context.grants.table.lists);
  const listed = (await bus.last("LEASES", subjects.listed))?.seq;

  async function run(): Promise<z.infer<typeof Last>> {
    for (const kind of fn.owns) {
      for await (const children of cachedObjects(bus, kind, drain)) {
        for (const child of children) {
          await deleteIfOrphan(context, child).catch((error: unknown) => {
            // An owner that may not be seen is not gone. A child that has changed, or that an admission rule
            // protects, is left for the next search, and must not keep this search from the other children.
            const isRefusal = error instanceof ApiError || error instanceof KindMissingError;
            if (!isRefusal || hasCode(error, 401, 429, 503)) throw error;
            log.debug(`kept ${objectId(refOf(child))}: ${messageOf(error)}`);
          });
        }
      }
    }
    return { at: now, grants, listed };
  }
  return {
    record,
    dueAt:
      isStarting || last?.grants !== grants || last.listed !== listed
        ? 0
        : last.at + Math.min(EVERY_MS, resyncMs),
    run,
  };
};

async function deleteIfOrphan(
  { fn, cache, api, grants, pause, log, drain: signal }: WorkerContext,
  child: KubeObject,
): Promise<void> {
  const mark = markOf(child.metadata, fn);
  const ref = refOf(child);
  if (!mark?.soft || child.metadata.deletionTimestamp || !grants.table.allows(ref, ref.namespace)) return;
  const { uid, namespace, name } = mark.owner;
  const owner = { apiVersion: fn.for.apiVersion, kind: fn.for.kind, namespace, name };
  const cached = await cache.get(owner);
  if (cached?.deleted === false && cached.object.metadata.uid === uid) return;
  if (await pause.holds(namespace)) return;
  // A primary of that name may be the owner restored, so its own run decides.
  if (await api.get(owner, signal)) return;
  const live = await api.get(ref, signal);
  if (!live || !isChildOf(live, uid, fn, true) || !wasWrittenFor(live, uid, fn)) return;
  await api.delete(ref, { uid: live.metadata.uid, resourceVersion: live.metadata.resourceVersion, signal });
  log.info(`deleted ${objectId(ref)}, whose owner is gone`);
}
