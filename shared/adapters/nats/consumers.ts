// A power failure can cost a stream its newest messages while its consumers keep their places. Sequences are then
// used again, and those consumers skip the new messages in silence.
import type { Bus } from "./jetstream.js";
import { deleteConsumer } from "../../protocol/consumers.js";

interface ConsumerInfo {
  stream_name: "EVENTS" | "WORK";
  name: string;
  config: { durable_name?: string; filter_subject?: string };
  delivered: { stream_seq: number };
}

async function durablesOf(bus: Bus, stream: string): Promise<ConsumerInfo[]> {
  const all: ConsumerInfo[] = [];
  for (;;) {
    const { consumers, total } = await bus.api<{ consumers: ConsumerInfo[] | null; total: number }>(
      `CONSUMER.LIST.${stream}`,
      { offset: all.length },
    );
    all.push(...(consumers ?? []));
    if (!consumers?.length || all.length >= total) return all.filter(({ config }) => config.durable_name);
  }
}

/**
 * If any consumer is ahead of its stream, starts them all again, which also makes up for lost work. Call it before
 * publishing, which would hide the gap. Resolves to whether it did.
 */
export async function rewindIfAhead(bus: Bus): Promise<boolean> {
  // A replicated stream gets its messages back from its peers.
  if (!bus.directReads) return false;
  const consumers: ConsumerInfo[] = [];
  let ahead = false;
  for (const stream of ["EVENTS", "WORK"]) {
    const durables = await durablesOf(bus, stream);
    const { state } = await bus.api<{ state: { last_seq: number } }>(`STREAM.INFO.${stream}`);
    ahead ||= durables.some(({ delivered }) => delivered.stream_seq > state.last_seq);
    consumers.push(...durables);
  }
  if (!ahead) return false;
  for (const { stream_name: stream, name, config } of consumers) {
    await deleteConsumer(bus, { stream, name, filter: config.filter_subject ?? "" });
    await bus.api(`CONSUMER.CREATE.${stream}.${name}`, { stream_name: stream, config });
  }
  return true;
}
