// Connections to NATS, for tests of the parts that take a `Bus`.
import { pino } from "pino";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { cleanup } from "./cleanup.js";
import { eventually } from "./wait.js";

export const silent = pino({ level: "silent" });

/** Resolves once the account has its streams. */
export async function connectBus(url: string) {
  const bus = await connectNats({ url }, "test");
  cleanup(() => bus.close());
  await eventually(() => bus.ensureStreams());
  return bus;
}
