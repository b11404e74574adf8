// Follows one team's subscriptions, and keeps a plan for them. A standby does so too: it then knows every team's
// claims whichever teams it leads, and takes over with its reviews already made.
import { isDeepStrictEqual } from "node:util";
import { type LoopContext, poll, supervise, withRest } from "../../shared/loops/supervise.js";
import { Wakeup } from "../../shared/loops/wakeup.js";
import type { Bus, StreamsState } from "../../shared/ports/bus.js";
import type { Contact } from "../../shared/ports/observer.js";
import { consumersOf } from "../../shared/protocol/consumers.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { mergeRevisions, type Subscription } from "../../shared/protocol/subscription.js";
import type { Connection } from "../../shared/records/connection.js";
import { readSubscriptions, writeSubscription } from "../../shared/records/control.js";
import { plan, type PlanInputs, type Planned } from "./plan/plan.js";

const PLAN_EVERY_MS = 1000;
/** A calm plan is still made again now and then, so that a change that nothing reported is not missed for good. */
const CALM_MS = 10_000;

export class Planner {
  /** Undefined until the subscriptions have been read. */
  current: Planned[] | undefined;
  /** Is told of each plan that differs from the last. */
  onPlan: ((plan: Planned[]) => void) | undefined;
  #read: { subscriptions: Subscription[]; from: StreamsState } | undefined;
  #problems = "";
  #changes = 0;
  readonly #replan: Wakeup;
  readonly #inputs: PlanInputs;
  /** Set while the plan waits for nothing, and none of its inputs has reported a change. */
  #calm: { until: number; unreported: string } | undefined;

  constructor(
    /** The inputs are to call `changed` when they have. */
    inputsFor: (changed: () => void) => PlanInputs,
    /** Sums up the inputs that report no changes. */
    private readonly unreported: () => string,
    private readonly context: Pick<LoopContext, "clock" | "log">,
  ) {
    this.#replan = new Wakeup(context.clock);
    this.#inputs = inputsFor(this.#changed);
  }

  readonly #changed = (): void => {
    this.#changes++;
    this.#calm = undefined;
    this.#replan.wake();
  };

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
      poll(context, { everyMs: PLAN_EVERY_MS, wakeup: this.#replan }, () => this.#plan()),
    ]);
  }

  #plan(): void {
    const [now, unreported] = [this.context.clock.elapsed(), this.unreported()];
    if (!this.#read) return;
    if (this.#calm?.unreported === unreported && now < this.#calm.until) return this.#inputs.kinds.refresh();
    const changes = this.#changes;
    const next = plan(mergeRevisions(this.#read.subscriptions), this.#inputs);
    const isWaiting = ({ decisions }: Planned): boolean => decisions.some(({ state }) => state === "unknown");
    // Planning can itself change an input.
    if (changes === this.#changes && !next.some(isWaiting)) this.#calm = { until: now + CALM_MS, unreported };
    else this.#calm = undefined;
    if (isDeepStrictEqual(next, this.current)) return;
    this.current = next;
    this.onPlan?.(next);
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
    this.#changed();
  }
}
