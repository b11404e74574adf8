// After each list by a forwarder, compares the memos with EVENTS. That finds what no event reports:
// - writes that an etcd restore undid before any forwarder had seen them, so that only the memos know better;
// - states that a run read from the API server, and that were replaced before any forwarder had seen them;
// - marked children that their key has forgotten, because a lost grant took its memo.
import { z } from "zod";
import type { SluiceFunction } from "../../api/function.js";
import { isOlder, type KubeObject, objectId, refOf, sameKind } from "../../api/objects.js";
import type { Trigger } from "../../protocol/keys.js";
import { reaches } from "../../protocol/lists.js";
import { controllerOf, markOf } from "../../protocol/marks.js";
import { asMemo, type Entry, type Memo, onOwnClock } from "../../protocol/memo.js";
import { subjects } from "../../protocol/subjects.js";
import { cachedObjects } from "../../records/cache.js";
import { type LeaseRecord, readLease, recordOf } from "../../records/lease.js";
import { enqueue } from "../../records/work.js";
import { type ChangeWake, isMapped } from "../../runtime/router.js";
import { hashOwnStatus } from "../../runtime/status-share.js";
import type { WorkerContext } from "../context.js";
import type { PeriodicTask } from "./runner.js";

const RUN_POLL_MS = 250;
const Last = z.object({ listed: z.number() });

export const audit: PeriodicTask = async (context) => {
  const { fn, bus, self, clock, drain: signal } = context;
  const listed = await bus.last("LEASES", subjects.listed);
  if (!listed) return undefined;
  const record = await readLease(bus, subjects.audit(self.subscription));

  const run = async (): Promise<z.infer<typeof Last>> => {
    await context.grants.refresh();
    const running: string[] = [];
    for await (const batch of bus.scan("LEASES", subjects.keysIn(fn.name), { signal })) {
      await Promise.all(
        batch.map(async (message) => {
          const found = await recordOf(bus, message.subject, message);
          if (found.heldFor > 0) running.push(message.subject);
          else await auditKey(context, found, listed.time);
        }),
      );
    }
    // A run that is under way may have written before the restore.
    for (const subject of running) {
      let latest = await readLease(bus, subject);
      for (const { holder } = latest; latest.heldFor > 0 && latest.holder === holder;) {
        await clock.sleep(RUN_POLL_MS, signal);
        signal.throwIfAborted();
        latest = await readLease(bus, subject);
      }
      await auditKey(context, latest, listed.time);
    }
    await findForgottenChildren(context);
    return { listed: listed.seq };
  };
  return { record, dueAt: Last.safeParse(record.value).data?.listed === listed.seq ? Infinity : 0, run };
};

/** A cache that merely lags costs no run: the work is checked against the API server first. Times are by NATS's clock. */
async function auditKey(
  { fn, bus, cache, self, grants }: WorkerContext,
  { subject, value, time }: LeaseRecord,
  listedAt: number,
): Promise<void> {
  const stored = asMemo(value);
  const memo = stored && onOwnClock(stored, time);
  const primary = memo?.objects.find(
    ({ ref }) => sameKind(ref, fn.for) && subjects.key(fn.name, ref) === subject,
  );
  if (!primary || memo?.subscription !== self.subscription) return;
  const key = { namespace: primary.ref.namespace, name: primary.ref.name };
  for (const entry of memo.objects) {
    const { ref, written = 0 } = entry;
    if (written > listedAt || !grants.table.allows(ref, ref.namespace)) continue;
    const cached = await cache.get(ref);
    const object = cached?.deleted === false ? cached.object : undefined;
    const trigger =
      entry === primary ? auditPrimary(memo, entry, object) : auditOther(fn, memo, entry, object);
    if (trigger) await enqueue(bus, self.subscription, "bulk", { key, trigger });
  }
}

function auditPrimary({ status }: Memo, entry: Entry, cached: KubeObject | undefined): Trigger | undefined {
  if (isAhead(entry, cached)) return { why: "change", source: entry.ref, role: "primary" };
  // A change of the status alone wakes no key, and after a restore its version proves nothing.
  const isUndone =
    cached && status?.own && status.share && status.own !== hashOwnStatus(cached.status, status.share);
  return isUndone ? { why: "resync" } : undefined;
}

function auditOther(
  fn: SluiceFunction,
  memo: Memo,
  entry: Entry,
  cached: KubeObject | undefined,
): Trigger | undefined {
  const { ref: source, version, fields, unsent } = entry;
  if (unsent && !cached) return undefined;
  // The state that the run saw may have been all that led to the key, and have come and gone while no forwarder was watching.
  const isFoundByState = isMapped(fn, source) || memo.lists?.some(({ scope }) => reaches(scope, source));
  const mayBeMissed = isFoundByState && fields === undefined && version !== cached?.metadata.resourceVersion;
  if (!mayBeMissed && !isAhead(entry, cached)) return undefined;
  // The role only chooses how the check compares the object, so "child" does for an object that was merely read.
  return (cached && markedChange(cached, fn)?.trigger) ?? { why: "change", source, role: "child" };
}

/** The work for a child that has the function's mark. */
function markedChange(child: KubeObject, fn: SluiceFunction): ChangeWake | undefined {
  const mark = markOf(child.metadata, fn);
  if (!mark || !(mark.soft || controllerOf(child.metadata))) return undefined;
  const { namespace, name, uid: owner } = mark.owner;
  return {
    key: { namespace, name },
    trigger: { why: "change", source: refOf(child), role: mark.soft ? "soft" : "marked", owner },
  };
}

async function findForgottenChildren({ fn, bus, self, grants, drain }: WorkerContext): Promise<void> {
  if (!fn.prune && !(await bus.last("LEASES", subjects.hasSoftChildren(self.subscription)))) return;
  async function remind(child: KubeObject): Promise<void> {
    const wake = markedChange(child, fn);
    if (!wake || !grants.table.allows(fn.for, wake.key.namespace)) return;
    const memo = asMemo((await readLease(bus, subjects.key(fn.name, wake.key))).value);
    const isKnown = memo?.objects.some(
      (entry) => entry.child && objectId(entry.ref) === objectId(wake.trigger.source),
    );
    if (!isKnown) await enqueue(bus, self.subscription, "bulk", wake);
  }
  for (const kind of fn.owns)
    for await (const children of cachedObjects(bus, kind, drain)) await Promise.all(children.map(remind));
}

/** Whether the key knows of a later state than the cached one: a newer version, a creation, or a deletion. */
function isAhead({ version, seen }: Entry, cached: KubeObject | undefined): boolean {
  if (version === undefined) return seen === true && cached !== undefined;
  return cached === undefined || isOlder(cached.metadata.resourceVersion, version);
}
