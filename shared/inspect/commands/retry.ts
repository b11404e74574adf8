// `retry`: queues keys, whatever timer they wait for.
import pLimit from "p-limit";
import { messageOf, UsageError } from "../../api/errors.js";
import { objectId } from "../../api/objects.js";
import type { Result } from "../../protocol/commands.js";
import { describeKey, type Key } from "../../protocol/keys.js";
import { hasPauseAnnotation, pauseIn } from "../../protocol/pause.js";
import { subjects } from "../../protocol/subjects.js";
import { lastEnvelope } from "../../records/cache.js";
import { readLease } from "../../records/lease.js";
import { readPause } from "../../records/pause.js";
import { hasWorkers } from "../../records/presence.js";
import { enqueue } from "../../records/work.js";
import { keysOf, type RecordedSubscription, serves } from "../account.js";
import { annotatedKeys, countOf, KeyCensus } from "../census.js";
import type { Signed, Target } from "./target.js";

const AT_ONCE = 128;

/** A key that the request names, and whether its annotation pauses it. */
interface Chosen {
  subscription: RecordedSubscription;
  key: Key;
  isAnnotated: boolean;
}

export async function retry(target: Target, request: Signed): Promise<Result> {
  const { bus, fn } = target;
  const { name, by, failing = false, force = failing } = request;
  const warnings: string[] = [];
  const chosen =
    name === undefined ? await chooseMany(target, request, warnings) : await chooseOne(target, request, name);
  const { record } = await readPause(bus, fn);
  const free = chosen.filter(({ key, isAnnotated }) => !isAnnotated && !pauseIn(record, key.namespace));

  const trigger = { why: "timer", retry: { by, force } } as const;
  const limit = pLimit(AT_ONCE);
  const lane = name === undefined ? "bulk" : "fresh";
  await Promise.all(
    free.map(({ subscription, key }) => limit(() => enqueue(bus, subscription.id, lane, { key, trigger }))),
  );
  const revisions = [...new Set(free.map(({ subscription }) => subscription))].flatMap(
    (one) => one.revisions,
  );
  if (free.length > 0 && !(await hasWorkers(bus, revisions)))
    warnings.push(`no worker is running ${fn} at present`);
  return { keys: free.length, stillPaused: chosen.length - free.length, changed: free.length > 0, warnings };
}

async function chooseOne(
  { bus, fn, subscriptions, isClusterScoped }: Target,
  { namespace = "default", failing }: Signed,
  name: string,
): Promise<Chosen[]> {
  const key = { namespace: isClusterScoped ? "" : namespace, name };
  const subscription = subscriptions.find((one) => serves(one, key.namespace));
  if (!subscription) throw new UsageError(`${fn} is granted no primaries in ${namespace}`);
  const ref = { ...subscription.kinds[0]!, ...key };
  const { envelope } = await lastEnvelope(bus, subjects.event(ref));
  const record = await readLease(bus, subjects.key(fn, key));
  // A deleted primary still has a memo while its clean-up fails.
  if (envelope?.type !== "upsert" && record.seq === 0)
    throw new UsageError(`the forwarder sees no ${objectId(ref)}`);
  const isAnnotated = envelope?.type === "upsert" && hasPauseAnnotation(envelope.object);
  return failing && !countOf(record)?.failure ? [] : [{ subscription, key, isAnnotated }];
}

async function chooseMany(
  { bus, fn, subscriptions }: Target,
  { namespace = "*", failing }: Signed,
  warnings: string[],
): Promise<Chosen[]> {
  const census = new KeyCensus(bus, "counts", subjects.keysIn(fn, namespace));
  await census
    .update()
    .catch((error: unknown) => warnings.push(`some keys may be left out: ${messageOf(error)}`));
  const chosen: Chosen[][] = [];
  for (const subscription of subscriptions) {
    const counted = census.of(subscription.id);
    const annotated = new Set(annotatedKeys(counted).map(describeKey));
    const keys = failing
      ? counted.filter(({ failure }) => failure).map(({ key }) => key)
      : await keysOf(bus, subscription, namespace);
    chosen.push(keys.map((key) => ({ subscription, key, isAnnotated: annotated.has(describeKey(key)) })));
  }
  return chosen.flat();
}
