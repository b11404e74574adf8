// A revision whose heartbeats have stopped is taken for departed, and the new revision then runs every key a last time.
// So a worker that has missed its heartbeats, as in a freeze, must show itself again before it touches a key.
import { type Bus, FullError } from "../ports/bus.js";
import { HEARTBEAT } from "../protocol/messages.js";
import { subjects } from "../protocol/subjects.js";
import { type Subscription, subscriptionId } from "../protocol/subscription.js";
import { ALIVE_MS, HEARTBEAT_MS } from "../protocol/timings.js";
import { writeSubscription } from "../records/control.js";

export class Heartbeat {
  readonly subject: string;
  /** When the last beat began that was followed by a check of the subscription. */
  #shownAt = -Infinity;
  #catchingUp: Promise<void> | undefined;

  constructor(
    private readonly bus: Bus,
    private readonly subscription: Subscription,
  ) {
    this.subject = subjects.heartbeat(subscriptionId(subscription), subscription.revision);
  }

  /** The beat comes before `subscribe`, or another revision could find the subscription and take it for departed. */
  async beat(subscribe: () => Promise<void>): Promise<void> {
    const at = this.bus.clock.elapsed();
    await this.bus.publish(this.subject, HEARTBEAT);
    await subscribe();
    this.#shownAt = Math.max(this.#shownAt, at);
  }

  /** Undefined if the last beat is recent. */
  catchUp(): Promise<void> | undefined {
    if (this.bus.clock.elapsed() - this.#shownAt < ALIVE_MS - HEARTBEAT_MS) return undefined;
    return (this.#catchingUp ??= this.beat(() => writeSubscription(this.bus, this.subscription))
      .catch((error: unknown) => {
        // Work that needs no run can still be acknowledged, which makes room.
        if (!(error instanceof FullError)) throw error;
      })
      .finally(() => (this.#catchingUp = undefined)));
  }
}
