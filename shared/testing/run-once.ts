// One run of one function, in a cluster that holds the given objects and nothing else.
import { messageOf } from "../api/errors.js";
import { isFunction, type SluiceFunction } from "../api/function.js";
import type { FieldManager } from "../api/managed-fields.js";
import {
  type Condition,
  kindId,
  type KubeObject,
  type Manifest,
  type Metadata,
  objectId,
  refOf,
} from "../api/objects.js";
import { travelling } from "../protocol/envelope.js";
import type { Wake } from "../protocol/keys.js";
import { timerOf } from "../protocol/memo.js";
import { Kinds } from "../replay/cluster/kinds.js";
import { Store } from "../replay/cluster/store.js";
import { Runner } from "../replay/runner.js";
import type { RunStep } from "../replay/steps.js";
import { Router } from "../runtime/router.js";
import { Seal } from "../seal/seal.js";
import { isRecord, wireCopy } from "../util/json.js";
import { type Changes, changesOf, find } from "./changes.js";
import { type Series, tallyInto } from "./metrics.js";

export interface RunOnceOptions {
  /** The primary to reconcile. Needed only if several objects are of the function's kind. */
  primary?: { name: string; namespace?: string };
  /** What `ctx.now()` gives. Defaults to the start of the year 2000. */
  now?: Date;
  /** The answer to `ctx.can`, which throws without one. */
  can?: boolean;
  /** By name, what each effect gives. An Error is thrown, and a function is called for each answer. */
  effects?: Record<string, unknown>;
}

export interface RunOnceResult extends Changes, Pick<RunStep, "outcome" | "logs"> {
  /** What the run threw, if it failed, or else what a `map` threw. */
  error: unknown;
  /** The primary's whole status afterwards. */
  status: Record<string, unknown> | undefined;
  /** The conditions in that status, by type. */
  conditions: Record<string, Condition | undefined>;
  /** The names of the effects that the run called, in order. */
  effects: string[];
  metrics: Series;
  /** What the function returned, in milliseconds. */
  requeueAfter: number | undefined;
  /** When the key would run again with no change, by that, `every` or the backoff; without jitter. */
  nextRunAfter: number | undefined;
}

/** Who applied which fields of the objects that a run left, as `managedFields` would say. */
const managersOf = new WeakMap<object, Map<string, unknown>>();

/**
 * Runs `reconcile`, or `finalize` if the primary is being deleted. `objects` may be plain manifests, or those that an
 * earlier run left. They are not changed. A function that throws gives a result too.
 */
export async function runOnce(
  fn: SluiceFunction,
  objects: readonly Manifest[],
  options: RunOnceOptions = {},
): Promise<RunOnceResult> {
  if (!isFunction(fn))
    throw new TypeError("runOnce takes a function that came from defineFunction, with reconcile");
  const warnings: RunStep["logs"] = [];
  const warn = (message: string): void => void warnings.push({ level: "warn", message });
  if (fn.setup) fn = new Seal({ always: true, warn }).guard(fn);
  const at = options.now?.getTime() ?? Date.UTC(2000, 0, 1);
  const store = storeOf(fn, objects, at);
  const { namespaced } = store.kinds.resource(fn.for);
  const wanted = { ...options.primary, ...(!namespaced && { namespace: undefined }) };
  const primary = find(store.objects(), fn.for, wanted)?.metadata ?? options.primary;
  if (!primary) throw new TypeError(`${fn.name} reconciles ${kindId(fn.for)}, and none is among the objects`);
  const key = { namespace: namespaced ? (primary.namespace ?? "default") : "", name: primary.name };

  /** By the line that a worker would log. */
  const mapErrors = new Map<string, unknown>();
  const router = new Router(fn, (error, object) =>
    mapErrors.set(`map failed on ${objectId(refOf(object))}: ${messageOf(error)}`, error),
  );
  const route = (object: KubeObject): Wake[] =>
    router.route({ object: travelling(object), deleted: false, former: [] }, namespaced);
  // Triggers are how a run learns of the children that it may have to delete.
  const triggers = store
    .objects()
    .flatMap(route)
    .filter((wake) => wake.key.namespace === key.namespace && wake.key.name === key.name)
    .map(({ trigger }) => trigger);
  const readers = { add: () => Promise.resolve(), remove: () => Promise.resolve() };
  const metrics: Series = {};
  const runner = new Runner(store, { ...options, measure: tallyInto(metrics) });
  const {
    report,
    writes,
    logs,
    effects = [],
  } = await runner.run({ fn, key, triggers, memo: undefined }, at, readers);
  // In a cluster, what the run wrote reaches `map` too.
  for (const { after, unchanged } of writes) if (after && !unchanged) route(after);

  const left = store.objects().map((object) => {
    const managedFields = store.slot(refOf(object))?.toAdopt;
    const copy = wireCopy({
      ...object,
      metadata: { ...object.metadata, ...(managedFields && { managedFields }) },
    });
    managersOf.set(copy, store.slot(refOf(object))?.managers ?? new Map<string, unknown>());
    return copy;
  });
  const status = find(left, fn.for, namespaced ? key : { name: key.name })?.status;
  const conditions =
    isRecord(status) && Array.isArray(status.conditions) ? (status.conditions as Condition[]) : [];
  const { outcome, againAfterMs } = report.last;
  return {
    ...changesOf(writes, left),
    outcome,
    error: report.error ?? [...mapErrors.values()][0],
    status: isRecord(status) ? status : undefined,
    conditions: Object.fromEntries(conditions.map((condition) => [condition.type, condition])),
    effects: effects.map(({ name }) => name),
    metrics,
    requeueAfter: outcome === "failed" ? undefined : againAfterMs,
    nextRunAfter: timerOf(report.last),
    logs: [...logs, ...warnings, ...[...mapErrors.keys()].map((message) => ({ level: "error", message }))],
  };
}

function storeOf(fn: SluiceFunction, objects: readonly Manifest[], at: number): Store {
  const kinds = new Kinds([fn], true);
  const wasStored = ({ metadata }: KubeObject): boolean => Boolean(metadata.uid && metadata.resourceVersion);
  const copies = objects.map((given, index) => {
    if (!given?.apiVersion || !given.kind || !given.metadata?.name)
      throw new TypeError(`objects[${index}] needs an apiVersion, a kind and a metadata.name`);
    return wireCopy(given) as KubeObject;
  });
  // First, since an object may come before the CRD that gives its scope.
  for (const object of copies) kinds.learn(object, wasStored(object));
  const store = new Store(kinds, { now: () => at });
  for (const [index, object] of copies.entries()) {
    if (!wasStored(object)) kinds.place(object);
    const { managedFields, ...metadata } = object.metadata as Metadata & { managedFields?: FieldManager[] };
    const isOld = managedFields?.some(({ manager }) => fn.adopt?.managers.includes(manager));
    store.ingest({ type: "snapshot", at, object: isOld ? { ...object, metadata } : object, partial: false });
    const slot = store.slot(refOf(object))!;
    slot.managers = new Map(managersOf.get(objects[index]!));
    if (isOld) slot.toAdopt = managedFields;
  }
  return store;
}
