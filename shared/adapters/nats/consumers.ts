// Durable consumers, through the JetStream API.
import { messageOf } from "../../api/errors.js";
import type { ConsumerProgress } from "../../ports/bus.js";
import type { ConsumerSpec } from "../../protocol/consumers.js";
import { ACK_WAIT_MS } from "../../protocol/timings.js";
import { CODES, isRefusal, type JetStream, tolerating } from "./jetstream.js";

const MAX_ACK_PENDING = 50_000;
/** A pull tells at once that its consumer is gone. This is for the consumers that nobody is pulling from. */
const KNOWN_FOR_MS = 20_000;

interface ConsumerInfo {
  stream_name: "EVENTS" | "WORK";
  name: string;
  config: { durable_name?: string; filter_subject?: string };
  created: string;
  num_pending: number;
  num_ack_pending: number;
  ack_floor: { stream_seq: number };
  delivered: { stream_seq: number; consumer_seq: number };
}

const idOf = ({ stream, name }: ConsumerSpec): string => `${stream}.${name}`;

export async function ensureConsumers(js: JetStream, consumers: ConsumerSpec[]): Promise<void> {
  const now = performance.now();
  if (consumers.every((one) => now - (js.knownConsumers.get(idOf(one)) ?? -Infinity) < KNOWN_FOR_MS)) return;
  const names = async (stream: string): Promise<string[]> =>
    (await js.api<{ consumers: string[] | null }>(`CONSUMER.NAMES.${stream}`)).consumers ?? [];
  const [EVENTS, WORK] = await Promise.all([names("EVENTS"), names("WORK")]);
  const existing = { EVENTS, WORK };
  for (const consumer of consumers) {
    if (!existing[consumer.stream].includes(consumer.name)) await create(js, consumer, MAX_ACK_PENDING);
    js.knownConsumers.set(idOf(consumer), now);
  }
}

async function create(js: JetStream, consumer: ConsumerSpec, maxAckPending: number): Promise<void> {
  const { stream, name, filter } = consumer;
  const config = {
    durable_name: name,
    filter_subject: filter,
    ack_policy: "explicit",
    ack_wait: ACK_WAIT_MS * 1e6,
    max_ack_pending: maxAckPending,
  };
  try {
    await js.api(`CONSUMER.CREATE.${stream}.${name}.${filter}`, { stream_name: stream, config });
  } catch (cause) {
    // The server, the account and the stream may each have a limit. Only the refusal tells the server's.
    const limit = Number(/limit of (\d+)/.exec(messageOf(cause))?.[1]);
    if (isRefusal(cause, CODES.ackPendingTooHigh) && limit < maxAckPending)
      return create(js, consumer, limit);
    throw new Error(`cannot create the consumer ${name} of ${stream}: ${messageOf(cause)}`, { cause });
  }
}

export async function deleteConsumer(js: JetStream, { stream, name }: ConsumerSpec): Promise<void> {
  js.knownConsumers.clear();
  await js.api(`CONSUMER.DELETE.${stream}.${name}`).catch(tolerating(CODES.consumerMissing));
}

export async function progressOf(
  js: JetStream,
  { stream, name }: ConsumerSpec,
): Promise<ConsumerProgress | undefined> {
  const info = await js
    .api<ConsumerInfo>(`CONSUMER.INFO.${stream}.${name}`)
    .catch(tolerating(CODES.consumerMissing));
  if (!info) return undefined;
  const backlog = info.num_pending + info.num_ack_pending;
  return {
    backlog,
    floor: backlog === 0 ? Infinity : info.ack_floor.stream_seq,
    delivered: info.delivered.consumer_seq,
    createdAt: Date.parse(info.created),
  };
}

async function durablesOf(js: JetStream, stream: string): Promise<ConsumerInfo[]> {
  const all: ConsumerInfo[] = [];
  for (;;) {
    const { consumers, total } = await js.api<{ consumers: ConsumerInfo[] | null; total: number }>(
      `CONSUMER.LIST.${stream}`,
      { offset: all.length },
    );
    all.push(...(consumers ?? []));
    if (!consumers?.length || all.length >= total) return all.filter(({ config }) => config.durable_name);
  }
}

export async function rewindIfAhead(js: JetStream): Promise<boolean> {
  // A replicated stream gets its messages back from its peers.
  if (!js.directReads) return false;
  const consumers: ConsumerInfo[] = [];
  let ahead = false;
  for (const stream of ["EVENTS", "WORK"]) {
    const durables = await durablesOf(js, stream);
    const { state } = await js.api<{ state: { last_seq: number } }>(`STREAM.INFO.${stream}`);
    ahead ||= durables.some(({ delivered }) => delivered.stream_seq > state.last_seq);
    consumers.push(...durables);
  }
  if (!ahead) return false;
  for (const { stream_name: stream, name, config } of consumers) {
    await deleteConsumer(js, { stream, name, filter: config.filter_subject ?? "" });
    await js.api(`CONSUMER.CREATE.${stream}.${name}`, { stream_name: stream, config });
  }
  return true;
}
