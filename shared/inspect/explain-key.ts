// Where one key stands: what it is doing, what it last did, and what is in its way.
import { kindId, type KindRef, objectId, type ObjectRef, sameKind } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import { eventConsumer } from "../protocol/consumers.js";
import { describeCrashes, isBlamed } from "../protocol/crashes.js";
import { type Grant, isGranted, whyUndecided } from "../protocol/grants.js";
import { asMemo, type Outcome } from "../protocol/memo.js";
import { decodeTimer } from "../protocol/messages.js";
import { describePause, hasPauseAnnotation, PAUSED, pauseIn } from "../protocol/pause.js";
import { describeScope } from "../protocol/scope.js";
import { parseSubject, subjects } from "../protocol/subjects.js";
import { ALIVE_MS } from "../protocol/timings.js";
import { lastEnvelope } from "../records/cache.js";
import { readLease } from "../records/lease.js";
import { readPause } from "../records/pause.js";
import { lastHeartbeat, setupProblem } from "../records/presence.js";
import { limitReached } from "../records/rate.js";
import type { GrantedSubscription } from "./account.js";
import { isoTime } from "./time.js";

export interface Served {
  subscription: GrantedSubscription;
  forwarderAlive: boolean;
}

export interface Obstacle {
  code:
    | "out-of-scope"
    | "no-forwarder"
    | "unserved"
    | "stale"
    | Exclude<Grant["state"], "synced">
    | "no-worker"
    | "paused"
    | "setup"
    | "not-seen"
    | "deleting"
    | "not-selected"
    | "crashing"
    | "rate-limited"
    | "no-slot"
    | "terminal";
  message: string;
}

/** Times are ISO 8601. */
export interface KeyExplanation {
  object: ObjectRef;
  /** NATS's time when this was read. */
  now: string;
  /** "waiting" is for a retry, a requeue or the function's interval. */
  state: "running" | "queued" | "waiting" | "idle";
  last?: { at: string; why: string; outcome: Outcome; paused?: boolean; error?: string; failures: number };
  /** A run since `last` did not finish. */
  interrupted: boolean;
  next?: { at: string; why: "retry" | "requeue" | "interval" };
  obstacles: Obstacle[];
}

const LONG_WAIT_MS = 5000;

function grantObstacle({ subscription }: Served, kind: KindRef, namespace: string): Obstacle | undefined {
  const found = subscription.inForce.lists.flatMap((list) => {
    const naming = (name: string): Grant | undefined =>
      list.find((grant) => sameKind(grant.kind, kind) && grant.namespaces.includes(name));
    return naming(namespace) ?? naming("*") ?? naming("") ?? [];
  });
  if (found.some(({ state }) => state === "synced")) return undefined;
  const grant = found.find(({ state }) => isGranted(state)) ?? found[0];
  const what = `${kindId(kind)}${namespace && ` in ${namespace}`}`;
  if (grant?.stale) return { code: "stale", message: `${what} is not being kept fresh: ${grant.reason}` };
  const undecided = !grant && whyUndecided(kind, subscription.inForce.lists.flat());
  if (undecided) return { code: "unserved", message: `no forwarder serves ${what} yet: ${undecided}` };
  if (!grant || grant.state === "synced") {
    const { selector } = subscription.scope;
    const doubt = selector ? `the namespace does not match ${selector}, or ` : "";
    return {
      code: "unserved",
      message: `no forwarder serves ${what}: ${doubt}it is outside the forwarder's scope`,
    };
  }
  const says = {
    syncing: "is still being listed",
    forbidden: "is forbidden",
    "kind-missing": "is not served by the cluster",
    conflict: "is claimed by another team",
  }[grant.state];
  return { code: grant.state, message: `${what} ${says}${grant.reason ? `: ${grant.reason}` : ""}` };
}

async function notSeen(bus: Bus, object: ObjectRef): Promise<Obstacle> {
  const found = (await bus.subjects("EVENTS", subjects.inAnyNamespace(object), 1)).filter(
    (one) => one !== subjects.event(object),
  );
  const others = found.slice(0, 3).map(parseSubject.namespace);
  const hint = others.length > 0 ? `; there is one of that name in ${others.join(", ")}` : "";
  return { code: "not-seen", message: `the forwarder sees no ${objectId(object)}${hint}` };
}

export async function explainKey(bus: Bus, served: Served, object: ObjectRef): Promise<KeyExplanation> {
  const { subscription, forwarderAlive } = served;
  const { revisions } = subscription;
  const { namespace } = object;
  if (namespace && subscription.scope.namespaces?.includes(namespace) === false) {
    const message = `${namespace} is outside the function's scope, which is ${describeScope(subscription.scope)}`;
    const obstacles = [{ code: "out-of-scope" as const, message }];
    return { object, now: isoTime(await bus.serverTime()), state: "idle", interrupted: false, obstacles };
  }

  // These are read in the order in which work moves, and each stage is stored before the last one is acknowledged.
  // So work that is on its way cannot slip between two reads.
  const { seq, envelope } = await lastEnvelope(bus, subjects.event(object));
  const routed = seq <= ((await bus.progressOf(eventConsumer(subscription.id, object)))?.floor ?? 0);
  const timer = await bus.last("TIMERS", subjects.timer(subscription.id, object));
  const work = await bus.last("WORK", subjects.work(subscription.id, "*", object, "*"));
  const lease = await readLease(bus, subjects.key(subscription.function, object));
  const heartbeat = await lastHeartbeat(bus, revisions);
  const now = await bus.serverTime();

  const memo = asMemo(lease.value);
  const afterMs = timer && decodeTimer(timer.text)?.afterMs;
  const due = timer && afterMs !== undefined ? timer.time + afterMs : undefined;
  const state =
    lease.heldFor > 0 ? "running" : work || !routed ? "queued" : due === undefined ? "idle" : "waiting";

  const obstacles: Obstacle[] = [];
  const add = (code: Obstacle["code"], message: string): void => void obstacles.push({ code, message });
  const pause = pauseIn((await readPause(bus, subscription.function)).record, namespace);
  if (pause) {
    const resume = `sluice resume ${subscription.function}${pause.namespace === "*" ? "" : ` -n ${namespace}`}`;
    add("paused", `${describePause(pause)} at ${isoTime(pause.at)}, until \`${resume}\``);
  }
  const isAnnotated = envelope?.type === "upsert" && !envelope.left && hasPauseAnnotation(envelope.object);
  if (isAnnotated) add("paused", `it is paused until its annotation ${PAUSED} is removed`);
  const faults = forwarderAlive
    ? subscription.kinds.map((kind) => grantObstacle(served, kind, namespace))
    : [];
  if (!forwarderAlive)
    add("no-forwarder", "no forwarder is active, so changes go unseen and timers do not fire");
  // Where the primary is not served, it adds nothing that the other kinds are not either.
  for (const fault of faults[0] ? [faults[0]] : faults) if (fault) obstacles.push(fault);
  const limit = state === "queued" ? await limitReached(bus, subscription.function) : undefined;
  if (now - heartbeat >= ALIVE_MS) add("no-worker", "no worker is running this function");
  else if (limit)
    add(
      "rate-limited",
      `it waits for its turn: the function has runsPerSecond ${Number(limit.toPrecision(6))}`,
    );
  else if (state === "queued" && work && now - work.time > LONG_WAIT_MS) {
    const seconds = Math.round((now - work.time) / 1000);
    add(
      "no-slot",
      `it has waited ${seconds} s for a slot: the workers are busy with other keys, or their runs hang`,
    );
  }
  const problem = await setupProblem(bus, subscription.id);
  if (problem) add("setup", `a worker takes no keys: ${problem}`);

  const isVisible = forwarderAlive && !faults[0];
  const selectors = [...new Set(revisions.flatMap(({ selector }) => selector || []))];
  const unselected = `its labels do not match the function's selector, ${selectors.join(" or ")}`;
  if (envelope?.type !== "upsert") {
    if (isVisible) obstacles.push(await notSeen(bus, object));
    // The forwarder publishes no primary that no selector matches.
    if (isVisible && !envelope && revisions.every(({ filters }) => filters?.[kindId(object)]))
      add("not-selected", `if it exists, ${unselected}`);
  } else {
    const { deletionTimestamp, finalizers = [] } = envelope.object.metadata;
    const isIdle = state === "idle";
    if (isBlamed(lease.crashes) && state !== "running")
      add("crashing", `it is backed off: ${describeCrashes(lease.crashes)}`);
    else if (isIdle && memo?.last.outcome === "terminal")
      add("terminal", "the last error is terminal, so it is not retried until something changes");
    else if (deletionTimestamp)
      add("deleting", `it is being deleted, and waits for ${finalizers.join(", ") || "its grace period"}`);
    // But for a pause, only the selector makes a worker pass over a primary.
    else if (
      isIdle &&
      isVisible &&
      !pause &&
      !isAnnotated &&
      selectors.length > 0 &&
      (!memo || memo.last.outcome === "ignored")
    )
      add("not-selected", unselected);
  }

  const last = memo && {
    ...memo.last,
    againAfterMs: undefined,
    intervalMs: undefined,
    at: isoTime(memo.last.at),
    failures: memo.failures,
  };
  const why = memo?.failures || lease.crashes ? "retry" : memo?.last.intervalMs ? "interval" : "requeue";
  const next = due === undefined ? undefined : ({ at: isoTime(due), why } as const);
  return {
    object,
    now: isoTime(now),
    state,
    last,
    interrupted: lease.dirty && state !== "running",
    next,
    obstacles,
  };
}
