// A subscription outlives its workers. This is how others tell that it has none, and when it next needs one.
import { z } from "zod";
import type { Bus, StoredMessage } from "../ports/bus.js";
import { EMPTY } from "../protocol/messages.js";
import { subjects } from "../protocol/subjects.js";
import { type Subscription, subscriptionId } from "../protocol/subscription.js";
import { ALIVE_MS } from "../protocol/timings.js";
import { parseAs } from "../util/json.js";
import { enqueue } from "./work.js";

function heartbeatsOf(bus: Bus, revisions: Subscription[]): Promise<(StoredMessage | undefined)[]> {
  return Promise.all(
    revisions.map((one) => bus.last("LEASES", subjects.heartbeat(subscriptionId(one), one.revision))),
  );
}

/** By the server's clock; 0 if there is none. */
export async function lastHeartbeat(bus: Bus, revisions: Subscription[]): Promise<number> {
  return Math.max(0, ...(await heartbeatsOf(bus, revisions)).map((beat) => beat?.time ?? 0));
}

export async function hasWorkers(bus: Bus, revisions: Subscription[]): Promise<boolean> {
  return (await lastHeartbeat(bus, revisions)) + ALIVE_MS > (await bus.serverTime());
}

/** Whether the latest heartbeat of any revision is of a living worker that knows no pause. Replicas share its subject. */
export async function hasOlderWorker(bus: Bus, revisions: Subscription[]): Promise<boolean> {
  const [beats, now] = [await heartbeatsOf(bus, revisions), await bus.serverTime()];
  return beats.some((beat) => beat?.text === EMPTY && beat.time + ALIVE_MS > now);
}

const SetupReport = z.object({ v: z.literal(1), problem: z.string() });

/** A worker says this with each heartbeat, for as long as its `setup` has not succeeded. */
export async function reportSetup(bus: Bus, id: string, problem: string): Promise<void> {
  await bus.publish(subjects.setup(id), JSON.stringify({ v: 1, problem }));
}

/** Undefined unless a living worker is held up by its `setup`. */
export async function setupProblem(bus: Bus, id: string): Promise<string | undefined> {
  const message = await bus.last("LEASES", subjects.setup(id));
  if (!message || message.time + ALIVE_MS < (await bus.serverTime())) return undefined;
  return parseAs(SetupReport, message.text)?.problem;
}

/** When a periodic task is next due, provided that the code and the streams stay the same. */
const Due = z.object({ v: z.literal(1), at: z.number(), revision: z.string(), store: z.string() });
export type Due = z.infer<typeof Due>;

export async function readDue(bus: Bus, id: string): Promise<Due | undefined> {
  const message = await bus.last("LEASES", subjects.due(id));
  return message && parseAs(Due, message.text);
}

export async function writeDue(bus: Bus, id: string, due: Due): Promise<void> {
  const text = JSON.stringify(due);
  if ((await bus.last("LEASES", subjects.due(id)))?.text !== text) await bus.publish(subjects.due(id), text);
}

/** No object has this key, and no worker has the revision "". */
const NO_KEY = { namespace: "", name: "" };

/** Adds 1 to the backlog that a scaler reads. It is work for a revision that no worker has, so the first to take it just acknowledges it. */
export function callForWorker(bus: Bus, id: string): Promise<void> {
  return enqueue(bus, id, "fresh", { key: NO_KEY, trigger: { why: "revision", revision: "" } });
}

export async function isCalledFor(bus: Bus, id: string): Promise<boolean> {
  return (await bus.last("WORK", subjects.work(id, "fresh", NO_KEY, "revision"))) !== undefined;
}
