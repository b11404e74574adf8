// Limits the lists that watches make. Many relist at once after an outage, just when the API server can least afford it.
import pLimit, { type LimitFunction } from "p-limit";
import { kindId, type KindRef } from "../../api/objects.js";
import { scoped } from "../../util/signals.js";
import { systemClock } from "../clock.js";

const AT_ONCE = 4;
/** A page that takes longer is probably waiting for something else, such as a conversion webhook that hangs. */
const PATIENCE_MS = 500;

export class ListSlots {
  readonly #ofAllKinds = pLimit(AT_ONCE);
  readonly #byKind = new Map<string, LimitFunction>();

  /** A slow request keeps its kind's slot, and gives up the slot that other kinds need. */
  run<T>(kind: KindRef, request: () => Promise<T>): Promise<T> {
    const ofKind = this.#byKind.get(kindId(kind)) ?? pLimit(AT_ONCE);
    this.#byKind.set(kindId(kind), ofKind);
    return ofKind(async () => {
      const { answer } = await this.#ofAllKinds(async () => {
        const answer = request();
        await scoped([], ({ signal }) =>
          Promise.race([answer.catch(() => {}), systemClock.sleep(PATIENCE_MS, signal)]),
        );
        return { answer };
      });
      return answer;
    });
  }
}
