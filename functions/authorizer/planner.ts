// Follows one team's subscriptions, and keeps a plan for them. A standby does so too: it then knows every team's
// claims whichever teams it leads, and takes over with its reviews already made.
import { type LoopContext, poll, supervise, withRest } from "../../shared/loops/supervise.js";
import type { Wakeup } from "../../shared/loops/wakeup.js";
import type { Bus, StreamsState } from "../../shared/ports/bus.js";
import type { Contact } from "../../shared/ports/observer.js";
import { consumersOf } from "../../shared/protocol/consumers.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { mergeRevisions, type Subscription } from "../../shared/protocol/subscription.js";
import type { Connection } from "../../shared/records/connection.js";
import { readSubscriptions, writeSubscription } from "../../shared/records/control.js";
import { plan, type PlanInputs, type Planned } from "./plan/plan.js";

const PLAN_EVERY_MS = 1000;

export class Planner {
  /** Undefined until the subscriptions have been read. */
  current: Planned[] | undefined;
  onPlan: ((plan: Planned[]) => void) | undefined;
  #read: { subscriptions: Subscription[]; from: StreamsState } | undefined;
  #problems = "";

  constructor(
    private readonly inputs: PlanInputs,
    /** Is woken when any of the inputs has changed. */
    private readonly replan: Wakeup,
    private readonly context: Pick<LoopContext, "clock" | "log">,
  ) {}

  /** Reading and planning are separate loops, so RBAC goes on being followed while the account is slow or broken. */
  async run({ bus, streams }: Connection, nats: Contact, signal: AbortSignal): Promise<void> {
    const context = { ...this.context, signal };
    streams.checkOnChange(subjects.subscription("*", "*"), signal);
    await Promise.all([
      supervise({ ...context, maxDelayMs: 1000, fault: nats }, async (healthy) => {
        for await (const state of streams.follow(signal)) {
          if (state.controlVersion !== this.#read?.from.controlVersion)
            await withRest(context, () => this.#reread(bus, state));
          healthy();
          nats.answered();
        }
      }),
      poll(context, { everyMs: PLAN_EVERY_MS, wakeup: this.replan }, () => {
        if (!this.#read) return;
        this.current = plan(mergeRevisions(this.#read.subscriptions), this.inputs);
        this.onPlan?.(this.current);
      }),
    ]);
  }

  async #reread(bus: Bus, state: StreamsState): Promise<void> {
    // A function that is scaled to zero has no worker to subscribe again after NATS has lost its store.
    for (const lost of this.#read && this.#read.from.controlId !== state.controlId
      ? this.#read.subscriptions
      : []) {
      await bus.ensureConsumers(consumersOf(lost));
      await writeSubscription(bus, lost);
    }
    const { valid, problems } = await readSubscriptions(bus);
    if (problems.length > 0 && problems.join() !== this.#problems)
      this.context.log.warn({ problems: problems.slice(0, 10) }, "ignoring some subscriptions");
    this.#problems = problems.join();
    this.#read = { subscriptions: valid, from: state };
    this.replan.wake();
  }
}
