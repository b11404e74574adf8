// Limits the requests under way, so that those that hang cannot starve the rest. A conversion webhook can make one kind
// hang, and an admission webhook one namespace.
import { runBriefly } from "../../loops/briefly.js";
import { Semaphore } from "../../util/semaphore.js";
import { systemClock } from "../clock.js";

export class Slots {
  readonly #shared: Semaphore;
  readonly #groups = new Map<string, { limit: Semaphore; users: number }>();

  constructor(private readonly atOnce: number) {
    this.#shared = new Semaphore(atOnce);
  }

  /**
   * A slow request keeps the slot of its kind and namespace, and gives up those that others need. Each kind queues by
   * itself first, so a kind with many namespaces takes turns with the other kinds.
   */
  async run<T>(kind: string, namespace: string, request: () => Promise<T>): Promise<T> {
    const place = `${kind}/${namespace}`;
    const ofPlace = this.#join(place);
    const ofKind = this.#join(kind);
    const turn = ofPlace.acquire();
    if (turn) await turn;
    try {
      return await runBriefly(systemClock, [ofKind, this.#shared], request);
    } finally {
      ofPlace.release();
      this.#leave(place);
      this.#leave(kind);
    }
  }

  #join(id: string): Semaphore {
    const group = this.#groups.get(id) ?? { limit: new Semaphore(this.atOnce), users: 0 };
    this.#groups.set(id, group);
    group.users++;
    return group.limit;
  }

  #leave(id: string): void {
    if (--this.#groups.get(id)!.users === 0) this.#groups.delete(id);
  }
}
