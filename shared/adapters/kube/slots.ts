// Limits the requests under way, so that those that hang cannot starve the rest. A conversion webhook can make one kind
// hang, and an admission webhook one namespace.
import pLimit, { type LimitFunction } from "p-limit";
import { runBriefly } from "../../loops/briefly.js";
import { systemClock } from "../clock.js";

export class Slots {
  readonly #shared: LimitFunction;
  readonly #groups = new Map<string, { limit: LimitFunction; users: number }>();

  constructor(private readonly atOnce: number) {
    this.#shared = pLimit(atOnce);
  }

  /**
   * A slow request keeps the slot of its kind and namespace, and gives up those that others need. Each kind queues by
   * itself first, so a kind with many namespaces takes turns with the other kinds.
   */
  run<T>(kind: string, namespace: string, request: () => Promise<T>): Promise<T> {
    return this.#inGroup(`${kind}/${namespace}`, (ofPlace) =>
      ofPlace(() =>
        this.#inGroup(kind, (ofKind) => runBriefly(systemClock, [ofKind, this.#shared], request)),
      ),
    );
  }

  #inGroup<T>(id: string, use: (limit: LimitFunction) => Promise<T>): Promise<T> {
    const group = this.#groups.get(id) ?? { limit: pLimit(this.atOnce), users: 0 };
    this.#groups.set(id, group);
    group.users++;
    return use(group.limit).finally(() => --group.users === 0 && this.#groups.delete(id));
  }
}
