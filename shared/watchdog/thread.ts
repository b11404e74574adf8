// The watchdog's thread. It loads little until the main thread blocks, since most workers never need more of it.
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { systemClock } from "../adapters/clock.js";
import type { NatsSettings } from "../ports/bus.js";
import type { WatchedLease } from "../ports/watchdog.js";
import { BlockWatcher, type MainThread } from "../worker/watchdog/blocking.js";
import type { Renewer } from "../worker/watchdog/renewer.js";
import {
  EXECUTING,
  HAS_GIVEN_UP,
  type Held,
  MUST_END,
  processTime,
  type Renewed,
  type ThreadData,
  TICKS,
  type ToMain,
  type ToThread,
} from "./messages.js";
import { ProbeRelay } from "./probes.js";

const { log, shared, leases: port } = workerData as ThreadData;
/** Is told before the main thread connects, and so before it holds any lease. */
let nats: NatsSettings;
const tell = (message: ToMain): void => parentPort!.postMessage(message);
const [leases, heartbeats] = [new Map<number, WatchedLease>(), new Set<string>()];

const main: MainThread = {
  ticks: () => Atomics.load(shared, TICKS),
  executing: () => Atomics.load(shared, EXECUTING),
  held() {
    for (let received; (received = receiveMessageOnPort(port));) {
      const held = received.message as Held;
      if (!Array.isArray(held)) heartbeats[held.isKept ? "add" : "delete"](held.heartbeat);
      else if (held[1]) leases.set(held[0], held[1]);
      else leases.delete(held[0]);
    }
    return { leases, heartbeats };
  },
  renewed: (id, until) =>
    port.postMessage([id, until - systemClock.elapsed() + processTime()] satisfies Renewed),
};

async function loadRenewer(): Promise<Renewer> {
  const [{ Renewer }, { connectNats }, { createLogger }] = await Promise.all([
    import("../worker/watchdog/renewer.js"),
    import("../adapters/nats/connect.js"),
    import("../telemetry/log.js"),
  ]);
  return new Renewer(() => connectNats(nats, "sluice watchdog"), systemClock, await createLogger(log));
}

let renewer: Promise<Renewer> | undefined;
const watcher = new BlockWatcher(main, systemClock, () => (renewer ??= loadRenewer()));
const probes = new ProbeRelay(watcher, tell);

parentPort!.on("message", (message: ToThread) => {
  if ("limitMs" in message) watcher.limitMs = message.limitMs;
  else if ("nats" in message) nats = message.nats;
  else if ("listen" in message) void probes.listen(message.listen);
  else if ("answer" in message) probes.answered(message.request, message.answer);
  else
    void watcher
      .giveUp(message.culprit, `ended its worker with exit code ${message.exitCode}`)
      .finally(() => {
        Atomics.store(shared, HAS_GIVEN_UP, 1);
        Atomics.notify(shared, HAS_GIVEN_UP);
      });
});

await watcher.run();
// Process 1 of a container cannot kill itself. There the main thread exits if it wakes, or the liveness probe ends it.
Atomics.store(shared, MUST_END, 1);
probes.isStuck = true;
process.kill(process.pid, "SIGKILL");
