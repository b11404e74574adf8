// A worker's cache: EVENTS, and what it takes to know that EVENTS holds every object of a kind.
import { type KindRef, objectId, type ObjectRef, sameKind } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import type { Cache } from "../ports/cache.js";
import { decodeEnvelope } from "../protocol/envelope.js";
import { type Grant, GrantTable } from "../protocol/grants.js";
import { subjects } from "../protocol/subjects.js";
import { cachedOf, eventCache } from "../records/cache.js";
import { lastOfEach } from "../records/last-of-each.js";
import { hasPublished } from "../records/published.js";
import type { WorkerGrants } from "./grants.js";

/** Well within the subjects that NATS names in one answer. Between two answers, a write could hide one. */
const MAX_OBJECTS = 50_000;

export function workerCache(bus: Bus, grants: WorkerGrants): Cache {
  async function isComplete(kind: KindRef, namespace: string): Promise<boolean> {
    await grants.refresh();
    for (const record of grants.records)
      if (isSynced(record.grants, kind, namespace) && (await hasPublished(bus, record.forwarder, kind)))
        return true;
    return false;
  }

  return {
    ...eventCache(bus),
    async each(kind, namespace, visit) {
      if (!(await isComplete(kind, namespace))) return false;
      const found = await bus.subjects("EVENTS", subjects.events(kind, namespace || "*"), MAX_OBJECTS + 1);
      if (found.length > MAX_OBJECTS) return false;
      for await (const texts of lastOfEach(bus, "EVENTS", found)) {
        for (const envelope of texts.map(decodeEnvelope)) {
          if (!envelope) return false;
          visit(cachedOf(envelope));
        }
      }
      return true;
    },
  };
}

/** `cache`, but a run has to read these objects, and list their kinds, from the API server. */
export function distrusting(cache: Cache, refs: ObjectRef[]): Cache {
  const ids = new Set(refs.map(objectId));
  return {
    async get(ref) {
      const cached = await cache.get(ref);
      return cached && ids.has(objectId(ref)) ? { ...cached, partial: true } : cached;
    },
    async each(kind, namespace, visit) {
      if (!cache.each || refs.some((ref) => sameKind(ref, kind))) return false;
      return cache.each(kind, namespace, visit);
    },
  };
}

/** Namespace "" is cluster scope, or else every namespace. */
function isSynced(grants: Grant[], kind: KindRef, namespace: string): boolean {
  const table = new GrantTable([grants]);
  if (table.isSynced(kind, namespace)) return true;
  const hasNoException = grants.every((grant) => !sameKind(grant.kind, kind) || grant.state === "synced");
  return namespace === "" && table.isSynced(kind, "*") && hasNoException;
}
