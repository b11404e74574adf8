// `pause` and `resume`: changes a function's pause record, and sees whether its replicas have read it.
import { UsageError } from "../../api/errors.js";
import type { Result } from "../../protocol/commands.js";
import { describeKey, type Key } from "../../protocol/keys.js";
import { MAX_PAUSES, pauseIn, type PauseRecord } from "../../protocol/pause.js";
import { subjects } from "../../protocol/subjects.js";
import { HEARTBEAT_MS } from "../../protocol/timings.js";
import { readPause, writePause } from "../../records/pause.js";
import { hasOlderWorker, hasWorkers } from "../../records/presence.js";
import { readReplicas } from "../../records/replicas.js";
import { demandResync } from "../../records/resync.js";
import { keysOf } from "../account.js";
import { annotatedKeys, KeyCensus } from "../census.js";
import type { Signed, Target } from "./target.js";

const MAX_CONFLICTS = 10;
const CONFIRM = { forMs: HEARTBEAT_MS + 200, pollMs: 25 };

export async function pause(target: Target, { namespace = "*", by }: Signed): Promise<Result> {
  const at = Math.round(await target.bus.serverTime());
  const { record, changed } = await change(target, (before) => {
    if (before.pauses.some((one) => one.namespace === namespace)) return undefined;
    if (namespace !== "*" && before.pauses.length >= MAX_PAUSES - 1)
      throw new UsageError(`${MAX_PAUSES - 1} namespaces are paused already: pause the whole function`);
    return { pauses: [...before.pauses, { namespace, by, at }] };
  });
  const keys = (await keysIn(target, namespace)).length;
  return { keys, stillPaused: 0, changed, warnings: await confirm(target, record) };
}

/** Without a namespace, it ends every pause of the function. */
export async function resume(target: Target, { namespace = "*" }: Signed): Promise<Result> {
  const { bus, fn, subscriptions } = target;
  let lifted: PauseRecord["pauses"] = [];
  const { record, changed } = await change(target, (before, id) => {
    if (namespace !== "*" && pauseIn(before, "*"))
      throw new UsageError(`all of ${fn} is paused, and can only be resumed as a whole`);
    lifted = before.pauses.filter((one) => namespace === "*" || one.namespace === namespace);
    if (lifted.length === 0) return undefined;
    return {
      pauses: before.pauses.filter((one) => !lifted.includes(one)),
      resume: { id, after: before.resume?.id, namespace: lifted.length > 1 ? "*" : lifted[0]!.namespace },
    };
  });
  // Without this record, a subscription that is scaled to zero is given a worker.
  for (const { id } of subscriptions) await bus.purge("LEASES", subjects.due(id));
  const census = new KeyCensus(bus, "counts", subjects.keysIn(fn));
  // The counts are only for show.
  await census.update().catch(() => {});
  const counted = subscriptions.flatMap(({ id }) => census.of(id));
  const annotated = new Set(annotatedKeys(counted).map(describeKey));
  const all = await keysIn(target, "*");
  const free = all.filter((key) => !annotated.has(describeKey(key)) && !pauseIn(record, key.namespace));
  const keys = free.filter((key) => pauseIn({ ...record, pauses: lifted }, key.namespace)).length;
  const warnings = changed ? await confirm(target, record) : [];
  // After a rollback, no worker would catch up with what newer ones have dropped.
  if (warnings.includes(OLDER)) for (const { id } of subscriptions) await demandResync(bus, id);
  return { keys, stillPaused: all.length - free.length, changed, warnings };
}

/** `edit` gives the fields to replace, or undefined if all is as it should be. */
async function change(
  { bus, fn }: Target,
  edit: (before: PauseRecord, id: string) => Partial<PauseRecord> | undefined,
): Promise<{ record: PauseRecord; changed: boolean }> {
  for (let attempt = 0; attempt < MAX_CONFLICTS; attempt++) {
    const { seq, record: before = { v: 1, id: "", pauses: [] } satisfies PauseRecord } = await readPause(
      bus,
      fn,
    );
    const id = bus.clock.uniqueId();
    const edited = edit(before, id);
    if (!edited) return { record: before, changed: false };
    const record = { ...before, ...edited, id };
    if (await writePause(bus, fn, record, seq)) return { record, changed: true };
  }
  throw new Error(`others keep pausing or resuming ${fn}`);
}

async function keysIn({ bus, subscriptions }: Target, namespace: string): Promise<Key[]> {
  return (await Promise.all(subscriptions.map((one) => keysOf(bus, one, namespace)))).flat();
}

const OLDER = "some workers run an older Sluice, which knows no pause";

/** Watches the workers for the time of a heartbeat, by when the change holds on all of them. Resolves to warnings. */
async function confirm({ bus, subscriptions }: Target, record: PauseRecord): Promise<string[]> {
  const revisions = subscriptions.flatMap((one) => one.revisions);
  if (!(await hasWorkers(bus, revisions))) return [];
  let hasOlder = false;
  for (
    const end = bus.clock.elapsed() + CONFIRM.forMs;
    bus.clock.elapsed() < end;
    await bus.clock.sleep(CONFIRM.pollMs)
  )
    hasOlder ||= await hasOlderWorker(bus, revisions);
  const replicas = (await Promise.all(subscriptions.map(({ id }) => readReplicas(bus, id)))).flat();
  const silent = replicas.filter(({ pause }) => pause !== record.id).length;
  return [
    ...(hasOlder ? [OLDER] : []),
    ...(silent > 0
      ? [`${silent} of ${replicas.length} replicas have not confirmed it, and will before their next run`]
      : []),
  ];
}
