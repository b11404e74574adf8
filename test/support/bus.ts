// Connections to NATS, for tests of the parts that take a `Bus`.
import { pino } from "pino";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import type { Bus, Message } from "../../shared/ports/bus.js";
import type { StreamName } from "../../shared/protocol/subjects.js";
import { cleanup } from "./cleanup.js";
import { eventually } from "./wait.js";

export const silent = pino({ level: "silent" });

/** Every matching message. */
export async function scanAll(bus: Bus, stream: StreamName, filter: string): Promise<Message[]> {
  const found: Message[] = [];
  for await (const batch of bus.scan(stream, filter, { signal: new AbortController().signal }))
    found.push(...batch);
  return found;
}

/** Resolves once the account has its streams. */
export async function connectBus(url: string) {
  const bus = await connectNats({ url }, "test");
  cleanup(() => bus.close());
  await eventually(() => bus.ensureStreams());
  return bus;
}
