// The `Watchdog` port on a real thread. This is the main thread's side, and thread.ts is the other.
import { on } from "node:events";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import type { Logger } from "pino";
import { systemClock } from "../adapters/clock.js";
import { messageOf } from "../api/errors.js";
import type { NatsSettings } from "../ports/bus.js";
import type { LeaseWatch, Watchdog, WatchedLease } from "../ports/watchdog.js";
import type { Listen } from "../telemetry/http.js";
import { GIVE_UP_MS, TICK_MS } from "../worker/watchdog/blocking.js";
import {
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
import { RunTracker, type TrackedRun } from "./run-tracker.js";

const MAX_ID = 2 ** 31 - 1;

export class ThreadWatchdog implements Watchdog {
  readonly #shared = new Int32Array(new SharedArrayBuffer(16));
  readonly #thread: Worker;
  readonly #leases: MessagePort;
  /** By lease, until when the thread has made it valid, in `processTime`. */
  readonly #validUntil = new Map<number, number>();
  #tracker: RunTracker | undefined;
  #lastId = 0;

  constructor(settings: Pick<ThreadData, "log">) {
    const { port1, port2 } = new MessageChannel();
    const workerData: ThreadData = { ...settings, shared: this.#shared, leases: port2 };
    this.#leases = port1;
    // What the user preloads, such as tracing, is for the main thread.
    const bare = { execArgv: [], env: {} };
    this.#thread = new Worker(new URL("thread.js", import.meta.url), {
      workerData,
      transferList: [port2],
      ...bare,
    });
    this.#tick();
  }

  /** From now on a run may block for `limitMs`, and an error that nothing catches is traced to its run. */
  start(limitMs: number, log: Logger): void {
    const tracker = (this.#tracker = new RunTracker(this.#shared));
    const about = (run: TrackedRun | undefined, err: unknown): object => ({
      function: run?.name?.function,
      object: run?.name?.object,
      err,
    });
    this.#tell({ limitMs });
    // A forgotten `await` must not take the other keys down. Nor need it fail its run, which may catch it later.
    process.on("unhandledRejection", (error, promise) =>
      log.error(
        about(tracker.of(promise), error),
        `a promise that nothing awaits failed: ${messageOf(error)}`,
      ),
    );
    process.on("uncaughtException", (error) => {
      const run = tracker.current;
      if (this.#isUnderWay(run)) run.fail(error);
      // A run's callback on a shared client cannot be traced to it. So while any run is under way, it may be a run's.
      const isFatal = !run && this.#validUntil.size === 0;
      log[isFatal ? "fatal" : "error"](about(run, error), `a callback threw: ${messageOf(error)}`);
      if (isFatal) process.exit(1);
    });
    process.on("exit", (exitCode) => {
      const run = tracker.current;
      const culprit = this.#isUnderWay(run) ? run.id : 0;
      if (tracker.current && !culprit && exitCode !== 0)
        log.fatal(about(tracker.current, undefined), "a callback of its finished run ended the worker");
      if (this.#validUntil.size === 0 || this.#shared[MUST_END]) return;
      this.#tell({ exitCode, culprit });
      Atomics.wait(this.#shared, HAS_GIVEN_UP, 0, GIVE_UP_MS);
    });
  }

  /** Call it before each connection of the main thread. */
  useNats(nats: NatsSettings): void {
    this.#tell({ nats });
  }

  watch(lease: WatchedLease): LeaseWatch {
    const id = (this.#lastId = (this.#lastId % MAX_ID) + 1);
    this.#validUntil.set(id, 0);
    this.#hold([id, lease]);
    return {
      validUntil: () => {
        this.#readRenewals();
        return (this.#validUntil.get(id) ?? 0) - processTime() + systemClock.elapsed();
      },
      call: (code, fail) =>
        this.#tracker ? this.#tracker.call({ id, name: lease.run, fail }, code) : code(),
      end: () => {
        if (this.#validUntil.delete(id)) this.#hold([id]);
      },
    };
  }

  keepHeartbeat(heartbeat: string, signal: AbortSignal): void {
    this.#hold({ heartbeat, isKept: true });
    signal.addEventListener("abort", () => this.#hold({ heartbeat, isKept: false }));
  }

  /** The thread serves the probes, so that they are answered while this one is blocked. */
  readonly listen: Listen = async (address, answer) => {
    this.#thread.on("message", (message: ToMain) => {
      if (!("request" in message)) return;
      void answer(message.path).then((answered) =>
        this.#tell({ request: message.request, answer: answered }),
      );
    });
    this.#tell({ listen: address });
    for await (const [message] of on(this.#thread, "message") as AsyncIterable<[ToMain]>) {
      if ("bindError" in message) throw new Error(message.bindError);
      if ("bound" in message) return message.bound;
    }
    throw new Error("the watchdog has ended");
  };

  #isUnderWay(run: TrackedRun | undefined): run is TrackedRun {
    return run !== undefined && this.#validUntil.has(run.id);
  }

  #tick(): void {
    Atomics.add(this.#shared, TICKS, 1);
    this.#readRenewals();
    systemClock.after(systemClock.untilTick(TICK_MS), () => this.#tick());
  }

  #readRenewals(): void {
    if (this.#shared[MUST_END]) process.exit(1);
    for (let received; (received = receiveMessageOnPort(this.#leases));) {
      const [id, validUntil] = received.message as Renewed;
      if (this.#validUntil.has(id)) this.#validUntil.set(id, validUntil);
    }
  }

  #hold(held: Held): void {
    this.#leases.postMessage(held);
  }

  #tell(message: ToThread): void {
    this.#thread.postMessage(message);
  }
}
