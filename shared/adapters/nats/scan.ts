// Reads a stream through a consumer of its own, which lasts as long as the reading does.
import { randomUUID } from "node:crypto";
import type { ScanOptions } from "../../ports/bus.js";
import type { StreamName } from "../../protocol/subjects.js";
import { PULL_EXPIRES_MS } from "../../protocol/timings.js";
import { systemClock } from "../clock.js";
import { CODES, isRefusal, type JetStream, JetStreamError } from "./jetstream.js";
import { type NatsDelivery, NatsPuller } from "./pull.js";

const BATCH = 256;
const MAX_STALLS = 6;
const ABANDONED_NANOS = 60e9;

/** A cluster goes on placing consumers on a node that has died, for minutes, and those never answer. */
const PLACEMENT_TIMEOUTS_MS = [300, 300, 300, 500, 500, 500, 1000, 1000, 2000];

/** How often a scan with `ticks` yields while nothing comes. */
const TICK_MS = 1000;
/** In an account that allows few consumers, a scan waits this long for other scans to end. */
const VACANCY = { waitMs: 5000, pollMs: 50 };

async function createConsumer(
  js: JetStream,
  stream: StreamName,
  filter: string,
  { signal, headersOnly = false, from }: ScanOptions,
): Promise<string> {
  const patientUntil = systemClock.elapsed() + VACANCY.waitMs;
  for (let attempt = 0, replicas = 1; ;) {
    const name = `scan-${randomUUID()}`;
    const timeoutMs = js.connection.info?.cluster ? PLACEMENT_TIMEOUTS_MS[attempt] : undefined;
    const config = {
      name,
      filter_subject: filter,
      ack_policy: "none",
      headers_only: headersOnly,
      ...(from !== undefined && { deliver_policy: "by_start_sequence", opt_start_seq: from }),
      mem_storage: true,
      num_replicas: replicas,
      inactive_threshold: ABANDONED_NANOS,
    };
    try {
      await js.api(`CONSUMER.CREATE.${stream}.${name}.${filter}`, { stream_name: stream, config }, timeoutMs);
      return name;
    } catch (error) {
      const isUnanswered = !(error instanceof JetStreamError);
      if (isUnanswered) discard(js, stream, name);
      if (signal.aborted) throw error;
      if (isUnanswered && timeoutMs !== undefined) {
        attempt++;
      } else if (isRefusal(error, CODES.tooManyConsumers) && systemClock.elapsed() < patientUntil) {
        await systemClock.sleep(VACANCY.pollMs, signal);
      } else if (isRefusal(error, CODES.noSuchTier) && replicas === 1) {
        // The account has no tier for one copy, so the consumer takes its stream's.
        replicas = await replicasOf(js, stream);
        if (replicas === 1) throw error;
      } else {
        throw error;
      }
    }
  }
}

async function replicasOf(js: JetStream, stream: StreamName): Promise<number> {
  return (await js.api<{ config: { num_replicas: number } }>(`STREAM.INFO.${stream}`)).config.num_replicas;
}

/** If this fails, the server drops the consumer after a minute. */
function discard(js: JetStream, stream: StreamName, name: string): void {
  js.api(`CONSUMER.DELETE.${stream}.${name}`).catch(() => {});
}

export async function* scan(
  js: JetStream,
  stream: StreamName,
  filter: string,
  options: ScanOptions,
): AsyncGenerator<NatsDelivery[]> {
  const { signal, follow = false, ticks = false } = options;
  const name = await createConsumer(js, stream, filter, options);
  const received: NatsDelivery[] = [];
  const puller = new NatsPuller(js, stream, name, (delivery) => received.push(delivery));
  try {
    for (let position = 0, reached = 0, end = Infinity, stalls = 0, idle = false; ;) {
      // Waiting for one message, then taking what is there, hands each on as soon as it arrives.
      const waitMs = follow && !ticks ? systemClock.untilTick(PULL_EXPIRES_MS) : TICK_MS;
      const ending = await puller.request(idle ? 1 : BATCH, idle ? waitMs : 0, signal);
      signal.throwIfAborted();
      const batch = received.splice(0);
      if (batch.length > 0) stalls = 0;
      if (
        ending === "lost" ||
        stalls > MAX_STALLS ||
        batch.some((delivery) => delivery.position !== ++position)
      ) {
        throw new Error(`reading ${stream} from NATS at ${js.address} was interrupted`);
      }
      if (batch.length > 0 || (ticks && ending === "empty")) yield batch;
      if (ending === "unheard") {
        // Word of a new consumer takes a moment to reach the other nodes.
        await systemClock.sleep(20 * ++stalls, signal);
        continue;
      }
      idle = batch.length === 0 ? ending === "empty" : batch.at(-1)?.behind === 0;
      reached = batch.at(-1)?.seq ?? reached;
      if (!idle || follow) continue;
      // The consumer may be on a replica that is catching up, so the leader says where the end is.
      end = Math.min(end, js.directReads ? 0 : ((await js.last(stream, filter))?.seq ?? 0));
      if (reached >= end) return;
      stalls++;
    }
  } finally {
    void puller.close();
    discard(js, stream, name);
  }
}
