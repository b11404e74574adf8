// CONTROL is where workers say what they need, and forwarders say what they grant. A team can write anything
// there, so every record is parsed, bounded, and checked against the subject that it sits on.
import { z } from "zod";
import type { Bus } from "../ports/bus.js";
import { Grant } from "../protocol/grants.js";
import { encodeMessage } from "../protocol/messages.js";
import { isOverlong, parseSubject, subjects } from "../protocol/subjects.js";
import { Subscription, subscriptionId } from "../protocol/subscription.js";
import { parseAs } from "../util/json.js";

const MAX_SUBSCRIPTIONS = 200;
/** Of subscriptions, and of grants, that are read from one account. */
const MAX_BYTES = 8 << 20;

const Grants = z.object({ v: z.literal(1), grants: z.array(Grant) });

export interface Subscriptions {
  valid: Subscription[];
  /** What was left out, and why. */
  problems: string[];
}

export async function writeSubscription(bus: Bus, subscription: Subscription): Promise<void> {
  await bus.publish(
    subjects.subscription(subscriptionId(subscription), subscription.revision),
    JSON.stringify(subscription),
  );
}

/** One record for each revision of the subscription `id`, or of all of them. */
export async function readSubscriptions(bus: Bus, id = "*"): Promise<Subscriptions> {
  const { messages, cut } = await readSome(bus, subjects.subscription(id, "*"), MAX_SUBSCRIPTIONS);
  const result: Subscriptions = { valid: [], problems: [] };
  if (cut)
    result.problems.push(`only the first ${MAX_SUBSCRIPTIONS} subscriptions, or 8 MiB of them, are served`);
  for (const { subject, text } of messages) {
    const record = parseAs(Subscription, text);
    if (record && subject === subjects.subscription(subscriptionId(record), record.revision))
      result.valid.push(record);
    else result.problems.push(`${subject.slice(0, 200)} is not a subscription of format 1`);
  }
  return result;
}

export interface GrantsRecord {
  subscription: string;
  forwarder: string;
  grants: Grant[];
}

/** A record with no grants is deleted, once listeners have heard of it. */
export async function writeGrants(
  bus: Bus,
  { subscription, forwarder, grants }: GrantsRecord,
): Promise<void> {
  const seq = await bus.publish(subjects.grants(subscription, forwarder), encodeMessage({ grants }));
  if (seq !== undefined && grants.length === 0) await bus.remove("CONTROL", seq);
}

const MAX_GRANTS_RECORDS = 10 * MAX_SUBSCRIPTIONS;

/** One record for each forwarder that serves the subscription `id`, or any of them. */
export async function readGrants(bus: Bus, id = "*"): Promise<GrantsRecord[]> {
  const { messages } = await readSome(bus, subjects.grants(id, "*"), MAX_GRANTS_RECORDS);
  return messages.map(({ subject, text }) => ({
    subscription: parseSubject.subscription(subject),
    forwarder: parseSubject.forwarder(subject),
    grants: parseAs(Grants, text)?.grants ?? [],
  }));
}

async function readSome(
  bus: Bus,
  filter: string,
  limit: number,
): Promise<{ messages: { subject: string; text: string }[]; cut: boolean }> {
  const messages = [];
  let bytes = 0;
  for (const subject of await bus.subjects("CONTROL", filter, limit + 1)) {
    if (messages.length === limit || bytes > MAX_BYTES) return { messages, cut: true };
    if (isOverlong(subject)) continue;
    const text = (await bus.last("CONTROL", subject))?.text;
    if (text !== undefined) messages.push({ subject, text });
    bytes += text?.length ?? 0;
  }
  return { messages, cut: false };
}
