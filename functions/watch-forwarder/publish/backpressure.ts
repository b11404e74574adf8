// Backpressure: counts the bytes that are not yet published to one team. It is bounded, so that a slow team costs the others nothing.
import pLimit from "p-limit";

const IN_FLIGHT = 64;
const FULL_BYTES = 4 << 20;
const OVERFLOW_BYTES = 64 << 20;

export class Backpressure {
  readonly #limit = pLimit(IN_FLIGHT);
  readonly #waiters: (() => void)[] = [];
  #bytes = 0;

  constructor(
    /** Ends this leadership; the next one lists and makes up for whatever was dropped. */
    readonly fail: (error: unknown) => void,
  ) {}

  get isFull(): boolean {
    return this.#bytes >= FULL_BYTES;
  }

  whenRoom(wake: () => void): void {
    this.#waiters.push(wake);
  }

  /** Counts bytes in or out. */
  weigh(bytes: number): void {
    this.#bytes += bytes;
    if (bytes > 0 && this.#bytes > OVERFLOW_BYTES) this.fail(new Error("NATS is too far behind the watches"));
    if (!this.isFull) for (const wake of this.#waiters.splice(0)) wake();
  }

  /** Runs `task` in its turn. Never rejects. */
  send(task: () => Promise<void>): Promise<void> {
    return this.#limit(task).catch(this.fail);
  }
}
