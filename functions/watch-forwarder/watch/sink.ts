// Where the changes of a watched kind go: a team's feed, or one of the authorizer's informers.
import { Wakeup } from "../../../shared/loops/wakeup.js";
import type { Clock } from "../../../shared/ports/clock.js";
import type { Backpressure } from "../publish/backpressure.js";
import type { Change } from "./change.js";

/** Why the API server will not serve a watch. */
export interface Refusal {
  state: "forbidden" | "kind-missing";
  reason: string;
}

/** One list, as one sink takes it in. A later list of the same sink replaces it. */
export interface ListPass {
  offer(change: Change): void;
  /** Every object has been offered: whatever was not, is gone. `version` is the list's. */
  complete(version: string): void;
  cancel(): void;
}

export interface Sink {
  /** A name, "*" for every namespace, or "" for a cluster-scoped kind. */
  readonly namespace: string;
  readonly backpressure?: Backpressure;
  beginList(): ListPass;
  watched(change: Change): void;
  refusalChanged(): void;
}

/** The sinks of one watcher. */
export class Sinks {
  readonly #byNamespace = new Map<string, Set<Sink>>();

  get all(): Sink[] {
    return [...this.#byNamespace.values()].flatMap((sinks) => [...sinks]);
  }

  get isEmpty(): boolean {
    return this.#byNamespace.size === 0;
  }

  /** Those that take an object of `namespace`. */
  of(namespace = ""): Sink[] {
    return [...(this.#byNamespace.get("*") ?? []), ...(this.#byNamespace.get(namespace) ?? [])];
  }

  has(sink: Sink): boolean {
    return this.#byNamespace.get(sink.namespace)?.has(sink) ?? false;
  }

  add(sink: Sink): void {
    this.#byNamespace.set(sink.namespace, (this.#byNamespace.get(sink.namespace) ?? new Set()).add(sink));
  }

  delete(sink: Sink): void {
    const sinks = this.#byNamespace.get(sink.namespace);
    sinks?.delete(sink);
    if (sinks?.size === 0) this.#byNamespace.delete(sink.namespace);
  }
}

/** A sink that attaches meanwhile may have room. */
const CHECK_AGAIN_MS = 250;

/** Waits while every sink's team is behind. The fastest team sets the pace; a slower one overflows, and lists alone. */
export async function waitForRoom(sinks: () => Sink[], clock: Clock, signal: AbortSignal): Promise<void> {
  const wakeup = new Wakeup(clock);
  while (!signal.aborted) {
    const limits = [...new Set(sinks().map(({ backpressure }) => backpressure))];
    if (limits.length === 0 || limits.some((backpressure) => !backpressure?.isFull)) return;
    for (const backpressure of limits) backpressure?.whenRoom(wakeup.wake);
    await wakeup.sleep(CHECK_AGAIN_MS, signal);
  }
}
