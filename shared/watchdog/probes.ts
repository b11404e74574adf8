// A worker's HTTP port, on the watchdog's thread. Requests go on to the main thread. While that is blocked, a probe
// gets the main thread's last verdict.
import { systemClock } from "../adapters/clock.js";
import type { Address, Answer } from "../telemetry/http.js";
import { scoped } from "../util/signals.js";
import type { BlockWatcher } from "../worker/watchdog/blocking.js";
import type { ToMain } from "./messages.js";

/** Within the shortest time-out that a probe can have. */
const PATIENCE_MS = 500;

export class ProbeRelay {
  /** The limit has been passed, and the process only waits to be ended. */
  isStuck = false;
  readonly #lastStatus = new Map([
    ["/healthz", 200],
    ["/readyz", 503],
  ]);
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #requests = 0;

  constructor(
    private readonly watcher: BlockWatcher,
    private readonly tell: (message: ToMain) => void,
  ) {}

  async listen(address: Address): Promise<void> {
    const { listenHere } = await import("../telemetry/http.js");
    await listenHere(address, (path) => this.#answer(path)).then(
      (bound) => this.tell({ bound }),
      (error: Error) => this.tell({ bindError: error.message }),
    );
  }

  answered(request: number, answer: Answer): void {
    this.#waiting.get(request)?.(answer);
    this.#waiting.delete(request);
  }

  async #answer(path: string): Promise<Answer> {
    if (this.isStuck) return { status: 503, body: "failed\n[stuck] synchronous code has passed its limit\n" };
    const request = ++this.#requests;
    const relayed = new Promise<Answer>((resolve) => this.#waiting.set(request, resolve));
    this.tell({ request, path });
    if (!this.#lastStatus.has(path)) return relayed;

    void relayed.then(({ status }) => this.#lastStatus.set(path, status));
    const answer = await scoped([], ({ signal }) =>
      Promise.race([relayed, systemClock.sleep(PATIENCE_MS, signal)]),
    );
    if (answer) return answer;
    const status = this.#lastStatus.get(path)!;
    const finding = `[degraded] blocked by synchronous code for ${Math.ceil(this.watcher.silentMs / 1000)} s`;
    return { status, body: `${status === 200 ? "ok" : "failed"}\n${finding}\n` };
  }
}
