// Follows one team's subscriptions, and keeps a plan for them. A standby does so too: it then knows every team's
// claims whichever teams it leads, and takes over with its reviews already made.
import type { Bus } from "../../shared/adapters/nats/jetstream.js";
import { ensureConsumers } from "../../shared/protocol/consumers.js";
import { readSubscriptions, writeSubscription } from "../../shared/records/control.js";
import { ensureStreams, type Store } from "../../shared/adapters/nats/streams.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { demandsOf, type Subscription } from "../../shared/protocol/subscription.js";
import type { Logger } from "../../shared/telemetry/log.js";
import type { Pulse } from "../../shared/telemetry/vitals.js";
import { Bell, pause, supervise } from "../../shared/loops/supervise.js";
import { type Knowledge, plan, type Planned } from "./plan/plan.js";

const LOOK_EVERY_MS = 1000;
/** However much a team writes or asks, planning for it takes only a share of the time. */
const REST_PER_WORK = 3;
const MAX_REST_MS = 2000;
const MIN_REST_MS = 10;

export class Planning {
  /** Undefined until the subscriptions have been read. */
  current: Planned[] | undefined;
  /** Ring it when anything that a plan rests on has changed. */
  readonly bell = new Bell();
  onPlan: ((plan: Planned[]) => void) | undefined;
  #subscriptions: Subscription[] = [];
  #store: Store | undefined;
  #problems = "";

  constructor(
    private readonly log: Logger,
    private readonly nats: Pulse,
  ) {}

  /** Reading and planning are separate loops, so RBAC goes on being followed while the account is slow or broken. */
  async follow(bus: Bus, knowledge: Knowledge, signal: AbortSignal): Promise<void> {
    const subscribed = new Bell();
    bus.listen(`changed.${subjects.subscription("*", "*")}`, signal, subscribed.ring);
    await Promise.all([
      this.#repeat(subscribed, signal, () => this.#read(bus).then(this.nats.beat), this.nats),
      this.#repeat(this.bell, signal, () => {
        if (!this.#store) return;
        this.current = plan(demandsOf(this.#subscriptions), knowledge);
        this.onPlan?.(this.current);
      }),
    ]);
  }

  #repeat(bell: Bell, signal: AbortSignal, task: () => Promise<void> | void, fault?: Pulse): Promise<void> {
    return supervise({ log: this.log, signal, maxDelayMs: 1000, fault }, async (healthy) => {
      while (!signal.aborted) {
        const started = performance.now();
        await task();
        healthy();
        await pause(
          Math.min(MAX_REST_MS, MIN_REST_MS + REST_PER_WORK * (performance.now() - started)),
          signal,
        );
        await bell.wait(LOOK_EVERY_MS, signal);
      }
    });
  }

  async #read(bus: Bus): Promise<void> {
    const store = await ensureStreams(bus);
    if (store.control === this.#store?.control) return;
    // A function that is scaled to zero has no worker to subscribe again after NATS has lost its store.
    if (this.#store && store.controlId !== this.#store.controlId) {
      for (const subscription of this.#subscriptions) {
        await ensureConsumers(bus, subscription);
        await writeSubscription(bus, subscription);
      }
    }
    const { valid, problems } = await readSubscriptions(bus);
    if (problems.length > 0 && problems.join() !== this.#problems) {
      this.log.warn({ problems: problems.slice(0, 10) }, "ignoring some subscriptions");
    }
    this.#problems = problems.join();
    this.#subscriptions = valid;
    this.#store = store;
    this.bell.ring();
  }
}
