// `sluice status`: the state of one account. The team may have written anything there, so all is parsed and bounded.
import { messageOf } from "../api/errors.js";
import type { Bus } from "../ports/bus.js";
import { consumersOfAll } from "../protocol/consumers.js";
import { describeKey, type Key } from "../protocol/keys.js";
import { type PauseRecord, pauseIn } from "../protocol/pause.js";
import type { Scope } from "../protocol/scope.js";
import { readPause } from "../records/pause.js";
import { hasWorkers, setupProblem } from "../records/presence.js";
import { readReplicas, type Replica } from "../records/replicas.js";
import { backlogOf, oldestWaiting } from "../records/work.js";
import { oneLine } from "../util/terminal.js";
import { type GrantedSubscription, keysOf, readAccount } from "./account.js";
import { annotatedKeys, type Counted, type Failure, KeyCensus } from "./census.js";
import { type GrantStatus, grantStatus } from "./grant-status.js";
import { isoTime } from "./time.js";

const MAX_KEYS_NAMED = 100;

export interface FunctionStatus {
  name: string;
  scope: Scope;
  subscription: string;
  /** The durable consumers, whose lag a scaler reads. */
  consumers: { stream: string; name: string }[];
  workersAlive: boolean;
  /** Workers that report nothing of themselves, being blocked or of an older Sluice, count as one. */
  replicas: number;
  revisions: { revision: string; replicas: number }[];
  /** Of all replicas, over about ten seconds. */
  runsPerSecond: number;
  errorsPerSecond: number;
  /** Set while a worker is held up by the function's `setup`. */
  setup?: string | undefined;
  /** Events and work that are not yet acknowledged, and the age of the oldest. */
  backlog: number;
  oldestWaitSeconds: number;
  /** Its key, or the object of its event. */
  oldest?: string | undefined;
  grants: GrantStatus[];
  /** A paused key does not count as failing. */
  failing: { count: number; keys: (Key & Failure)[] };
  /** All paused keys count. Only those with the annotation are named. */
  paused: { count: number; keys: Key[] };
  /** From `sluice pause`. The namespace is "*" for the whole function. */
  pauses: { namespace: string; by: string; at: string }[];
}

export interface AccountStatus {
  forwarderAlive: boolean;
  functions: FunctionStatus[];
  warnings: string[];
}

/** Whoever asks again and again should keep its `census`. */
export async function readStatus(bus: Bus, census = new KeyCensus(bus)): Promise<AccountStatus> {
  const { missingStreams, subscriptions, forwarderAlive, problems, storageWarnings } = await readAccount(bus);
  const warnings = [...storageWarnings, ...problems];
  if (missingStreams.length > 0) {
    const warning = `streams are missing (${missingStreams.join(", ")}): no forwarder or worker is using this account`;
    return { forwarderAlive, functions: [], warnings: [warning] };
  }

  // The rest of the status is still worth having.
  await census
    .update()
    .catch((error: unknown) =>
      warnings.push(`more keys may be failing than are counted: ${messageOf(error)}`),
    );
  const functions: FunctionStatus[] = [];
  for (const subscription of subscriptions) {
    const { id, scope, revisions, inForce } = subscription;
    const consumers = consumersOfAll(revisions);
    const problem = await setupProblem(bus, id);
    const backlog = await backlogOf(bus, consumers);
    const oldest = backlog > 0 ? await oldestWaiting(bus, consumers) : undefined;
    const { record } = await readPause(bus, subscription.function);
    functions.push({
      name: subscription.function,
      scope,
      subscription: id,
      consumers: consumers.map(({ stream, name }) => ({ stream, name })),
      ...ofWorkers(await hasWorkers(bus, revisions), await readReplicas(bus, id)),
      setup: problem && oneLine(problem),
      backlog,
      oldestWaitSeconds:
        Math.round(Math.max(0, (await bus.serverTime()) - (oldest?.since ?? Infinity))) / 1000,
      oldest: oldest?.about,
      grants: grantStatus(subscription, inForce.lists.flat()),
      ...(await ofKeys(bus, subscription, census.of(id), record)),
    });
  }
  return { forwarderAlive, functions, warnings };
}

function ofWorkers(
  workersAlive: boolean,
  replicas: Replica[],
): Pick<FunctionStatus, "workersAlive" | "replicas" | "revisions" | "runsPerSecond" | "errorsPerSecond"> {
  const sum = (rate: "runsPerSecond" | "errorsPerSecond"): number =>
    Math.round(100 * replicas.reduce((total, one) => total + one[rate], 0)) / 100;
  const revisions = replicas.map(({ revision }) => revision).sort();
  return {
    workersAlive,
    replicas: Math.max(replicas.length, Number(workersAlive)),
    revisions: [...new Set(revisions)].map((revision) => ({
      revision,
      replicas: revisions.filter((one) => one === revision).length,
    })),
    runsPerSecond: sum("runsPerSecond"),
    errorsPerSecond: sum("errorsPerSecond"),
  };
}

async function ofKeys(
  bus: Bus,
  subscription: GrantedSubscription,
  counted: Counted[],
  record: PauseRecord | undefined,
): Promise<Pick<FunctionStatus, "failing" | "paused" | "pauses">> {
  const pauses = (record?.pauses ?? []).filter(
    ({ namespace }) => namespace === "*" || (subscription.scope.namespaces?.includes(namespace) ?? true),
  );
  const isHeld = ({ namespace }: Key): boolean => pauseIn(record, namespace) !== undefined;
  const held = pauses.length > 0 ? (await keysOf(bus, subscription)).filter(isHeld) : [];
  const annotated = annotatedKeys(counted);
  const failing = counted.flatMap(({ key, failure }) =>
    failure && !isHeld(key) ? [{ ...key, ...failure }] : [],
  );
  return {
    failing: { count: failing.length, keys: failing.slice(0, MAX_KEYS_NAMED) },
    paused: {
      count: new Set([...held, ...annotated].map(describeKey)).size,
      keys: annotated.slice(0, MAX_KEYS_NAMED),
    },
    pauses: pauses.map(({ namespace, by, at }) => ({ namespace, by, at: isoTime(at) })),
  };
}
