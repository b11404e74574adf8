// A function's `setup` and `teardown`. They run once in a process, whatever happens to its connection to NATS.
import { messageOf, messageWithCauses } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { type LoopContext, supervise } from "../loops/supervise.js";
import { aborted, scoped } from "../util/signals.js";

const MAX_RETRY_MS = 5000;
const SLOW_MS = 5000;
const TEARDOWN_MS = 3000;
const MAX_PROBLEM_LENGTH = 1024;

export class Setup {
  /** What `setup` returned. */
  resource: unknown;
  /** Why the function is not being served yet. */
  problem: string | undefined;
  /** Resolves once `setup` has succeeded, or `signal` has aborted. */
  readonly ended: Promise<void>;
  #isUp = false;

  constructor(
    private readonly fn: SluiceFunction,
    private readonly context: LoopContext,
  ) {
    this.ended = fn.setup ? this.#retryUntilUp() : Promise.resolve();
  }

  #retryUntilUp(): Promise<void> {
    const { clock, log } = this.context;
    return scoped([this.context.signal], (trying) =>
      supervise({ clock, log, signal: trying.signal, maxDelayMs: MAX_RETRY_MS }, async (healthy) => {
        try {
          this.resource = await this.#attempt();
        } catch (error) {
          this.problem = `setup failed: ${messageWithCauses(error)}`.slice(0, MAX_PROBLEM_LENGTH);
          throw new Error(this.problem);
        }
        [this.#isUp, this.problem] = [true, undefined];
        healthy();
        trying.abort();
      }),
    );
  }

  /** The signal that `setup` gets aborts only if the attempt is given up, since what it makes may hold on to it. */
  async #attempt(): Promise<unknown> {
    const { fn, context } = this;
    const { clock, log } = context;
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort(new Error(`it did not finish in ${fn.timeoutMs / 1000} s`));
    const cancels = [
      clock.after(fn.timeoutMs, giveUp),
      clock.after(SLOW_MS, () => (this.problem ??= "setup has not finished yet")),
      () => context.signal.removeEventListener("abort", giveUp),
    ];
    context.signal.addEventListener("abort", giveUp);
    const made = Promise.resolve().then(() => fn.setup!({ log, signal: attempt.signal }));
    try {
      await Promise.race([made, aborted(attempt.signal)]);
      if (attempt.signal.aborted) void made.then((late) => this.#tearDown(late)).catch(() => {});
      attempt.signal.throwIfAborted();
      return await made;
    } finally {
      for (const cancel of cancels) cancel();
    }
  }

  /** Call it after the last run. Never rejects. */
  async close(): Promise<void> {
    await this.ended;
    if (this.#isUp) await this.#tearDown(this.resource);
  }

  async #tearDown(resource: unknown): Promise<void> {
    const { clock, log } = this.context;
    const done = async (): Promise<unknown> => await this.fn.teardown?.(resource);
    await scoped([], ({ signal }) => Promise.race([done(), clock.sleep(TEARDOWN_MS, signal)])).catch(
      (error: unknown) => log.warn(`teardown failed: ${messageOf(error)}`),
    );
  }
}
