// What the main thread and the watchdog's thread tell each other.
import type { MessagePort } from "node:worker_threads";
import type { NatsSettings } from "../ports/bus.js";
import type { WatchedLease } from "../ports/watchdog.js";
import type { Address, Answer } from "../telemetry/http.js";
import type { LogSettings } from "../telemetry/log.js";

export interface ThreadData {
  log: LogSettings;
  /** Shared memory, by the indexes below. */
  shared: Int32Array;
  /** Carries `Held` one way and `Renewed` the other. Neither side listens: each reads it when it needs to know. */
  leases: MessagePort;
}

export const [EXECUTING, TICKS, HAS_GIVEN_UP, MUST_END] = [0, 1, 2, 3];

/** `[id, lease]` when a lease is taken, and `[id]` when it ends; or a heartbeat that starts or stops. */
export type Held = [id: number, lease?: WatchedLease] | { heartbeat: string; isKept: boolean };
export type Renewed = [id: number, validUntil: number];

export type ToThread =
  | { limitMs: number }
  | { nats: NatsSettings }
  | { exitCode: number; culprit: number }
  | { listen: Address }
  | { request: number; answer: Answer };

export type ToMain = { bound: string } | { bindError: string } | { request: number; path: string };

/** Milliseconds that mean the same in both threads. */
export const processTime = (): number => Number(process.hrtime.bigint()) / 1e6;
