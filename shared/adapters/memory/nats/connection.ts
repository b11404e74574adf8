// A client's connection to `MemoryNats`: requests with a time-out, over a network that a simulation may make faulty.
import type { Clock } from "../../../ports/clock.js";
import { ACKS_EVERY_MS } from "../../../protocol/timings.js";

/** Carries messages, each by calling `arrive`: later, or twice, or never. Messages of one direction stay in order. */
export interface Network {
  toServer(what: "request" | "ack", arrive: () => void): void;
  toClient(what: "answer" | "delivery", arrive: () => void): void;
}

export const PERFECT_NETWORK: Network = {
  toServer: (_, arrive) => queueMicrotask(arrive),
  toClient: (_, arrive) => queueMicrotask(arrive),
};

const TIMEOUT_MS = 5000;
const LOST = "lost the connection to NATS in memory";

export class MemoryConnection {
  connected = true;
  /** How many times the connection has been lost. Messages that are on their way then are lost with it. */
  protected outages = 0;
  /** What the server does when the connection is lost. */
  protected readonly onServerSide = new Set<() => void>();
  readonly #pending = new Set<(error: Error) => void>();
  readonly #acks: (() => void)[] = [];
  readonly #reconnectListeners = new Set<() => void>();

  constructor(
    readonly clock: Clock,
    private readonly network: Network,
  ) {}

  onReconnect(signal: AbortSignal, listener: () => void): void {
    if (signal.aborted) return;
    const own = (): void => listener();
    this.#reconnectListeners.add(own);
    signal.addEventListener("abort", () => this.#reconnectListeners.delete(own));
  }

  /** The client learns of this and of `reconnect` through its clock, so not while it is frozen. */
  disconnect(): void {
    if (!this.connected) return;
    this.connected = false;
    this.outages++;
    this.#acks.length = 0;
    for (const undo of this.onServerSide) undo();
    for (const fail of this.#pending) this.clock.after(0, () => fail(new Error(LOST)));
  }

  reconnect(): void {
    const { outages } = this;
    this.clock.after(0, () => {
      if (this.connected || outages !== this.outages) return;
      this.connected = true;
      for (const listener of [...this.#reconnectListeners]) listener();
    });
  }

  protected toServer(what: "request" | "ack", arrive: () => void): void {
    const { outages } = this;
    if (this.connected) this.network.toServer(what, () => outages === this.outages && arrive());
  }

  protected gatherAck(arrive: () => void): void {
    if (this.#acks.push(arrive) === 1)
      this.clock.after(this.clock.untilTick(ACKS_EVERY_MS), () => this.sendAcks());
  }

  protected sendAcks(): void {
    for (const arrive of this.#acks.splice(0)) this.toServer("ack", arrive);
  }

  protected toClient(what: "answer" | "delivery", arrive: () => void): void {
    const { outages } = this;
    if (this.connected) this.network.toClient(what, () => outages === this.outages && arrive());
  }

  /** `serve` runs on the server. */
  protected request<T>(serve: () => T, timeoutMs?: number): Promise<T> {
    return this.longRequest((answer) => answer(serve()), timeoutMs);
  }

  /** As `request`, for an answer that comes later. */
  protected longRequest<T>(serve: (answer: (value: T) => void) => void, timeoutMs = TIMEOUT_MS): Promise<T> {
    if (!this.connected) return this.clock.sleep(0).then(() => Promise.reject(new Error(LOST)));
    return new Promise((resolve, reject) => {
      const ending =
        <V>(settle: (value: V) => void) =>
        (value: V): void => {
          cancelTimeout();
          this.#pending.delete(fail);
          settle(value);
        };
      const fail: (error: Error) => void = ending(reject);
      const cancelTimeout = this.clock.after(timeoutMs, () =>
        fail(new Error("NATS in memory did not answer in time")),
      );
      this.#pending.add(fail);
      this.toServer("request", () => {
        try {
          serve((value) => this.toClient("answer", () => ending(resolve)(value)));
        } catch (error) {
          this.toClient("answer", () => fail(error as Error));
        }
      });
    });
  }
}
