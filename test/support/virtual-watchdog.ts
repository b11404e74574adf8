// A worker's watchdog on virtual time: the real `BlockWatcher` and `Renewer`, with a second clock for their thread.
import type { Logger } from "pino";
import type { VirtualClock } from "../../shared/adapters/memory/clock.js";
import type { Bus } from "../../shared/ports/bus.js";
import type { Watchdog, WatchedLease } from "../../shared/ports/watchdog.js";
import { BlockWatcher } from "../../shared/worker/watchdog/blocking.js";
import { Renewer } from "../../shared/worker/watchdog/renewer.js";

export const BLOCK_LIMIT_MS = 45_000;

interface Threads {
  /** Both clocks must have started at the same moment. */
  main: VirtualClock;
  own: VirtualClock;
  connect: () => Promise<Bus>;
  log: Logger;
  /** Ends the process. */
  end: () => void;
}

export class VirtualWatchdog implements Watchdog {
  readonly #leases = new Map<number, WatchedLease>();
  readonly #heartbeats = new Set<string>();
  readonly #validUntil = new Map<number, number>();
  readonly #watcher: BlockWatcher;
  #lastId = 0;
  #executing = 0;

  constructor(private readonly threads: Threads) {
    const { main, own, connect, log, end } = threads;
    const renewer = new Renewer(connect, own, log);
    let ticks = 0;
    const mainThread = {
      ticks: () => (main.isFrozen ? ticks : ++ticks),
      executing: () => this.#executing,
      held: () => ({ leases: this.#leases, heartbeats: this.#heartbeats }),
      renewed: (id, until) => void (this.#leases.has(id) && this.#validUntil.set(id, until)),
    };
    this.#watcher = new BlockWatcher(mainThread, own, async () => renewer);
    this.#watcher.limitMs = BLOCK_LIMIT_MS;
    void this.#watcher.run().then(end);
  }

  /** The objects whose leases it holds. */
  get objects(): string[] {
    return [...this.#leases.values()].flatMap(({ run }) => run?.object ?? []);
  }

  watch(lease: WatchedLease) {
    const id = ++this.#lastId;
    this.#leases.set(id, lease);
    return {
      validUntil: () => this.#validUntil.get(id) ?? 0,
      call: (code) => code(),
      end: () => void (this.#leases.delete(id), this.#validUntil.delete(id)),
    };
  }

  keepHeartbeat(subject: string, signal: AbortSignal): void {
    this.#heartbeats.add(subject);
    signal.addEventListener("abort", () => this.#heartbeats.delete(subject));
  }

  /** As synchronous code in the run of `object`, such as "home/web". Resolves when that code has returned. */
  async block(object: string, millis: number): Promise<void> {
    this.#holdUp(object);
    await this.threads.own.sleep(millis);
    this.threads.main.thaw();
  }

  /** As `process.exit(1)` in the run of `object`. */
  exit(object: string): Promise<never> {
    this.#holdUp(object);
    void this.#watcher.giveUp(this.#executing, "ended its worker with exit code 1").then(this.threads.end);
    return new Promise(() => {});
  }

  #holdUp(object: string): void {
    this.#executing = [...this.#leases].find(([, { run }]) => run?.object === object)?.[0] ?? 0;
    this.threads.main.freeze();
  }
}
