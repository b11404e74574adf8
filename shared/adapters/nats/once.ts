// A connection for a command that someone is waiting on: one attempt, and a deadline.
import { Bus } from "./jetstream.js";
import { connectionOptions, connectToAny, type NatsSettings } from "./connect.js";

const CONNECT_MS = 3000;
const DEADLINE_SECONDS = 30;

export async function visit<T>(
  settings: NatsSettings,
  name: string,
  task: (bus: Bus) => Promise<T>,
): Promise<T> {
  const options = connectionOptions(settings);
  const address = String(options.servers);
  const connection = await connectToAny({ ...options, name, reconnect: false, timeout: CONNECT_MS });
  const bus = new Bus(connection, address, 1);
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const error = new Error(`reading from NATS at ${address} took over ${DEADLINE_SECONDS} s`);
    timer = setTimeout(reject, DEADLINE_SECONDS * 1000, error);
  });
  try {
    return await Promise.race([task(bus), late]);
  } finally {
    clearTimeout(timer);
    await bus.close();
  }
}
