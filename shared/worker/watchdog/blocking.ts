// The watchdog's loop, which runs beside the main thread. While that thread is blocked, it keeps the leases and
// heartbeats alive. If one run blocks for too long, it blames that run, and gives up the other leases.
import type { Clock } from "../../ports/clock.js";
import type { WatchedLease } from "../../ports/watchdog.js";
import { LEASE_RENEW_MS } from "../../protocol/timings.js";
import type { Renewer } from "./renewer.js";

/** How often the main thread shows that it is turning, and how often the watchdog looks. */
export const TICK_MS = 200;
const BLOCKED_AFTER_MS = 2 * TICK_MS;
/** After a block, the main thread needs a few turns before its own renewals succeed again. */
const HELP_FOR_MS = 3000;
/** How long the end of the process may wait for NATS. After that, the leases just run out. */
export const GIVE_UP_MS = 3000;

/** The main thread, as the watchdog sees it. A lease's id is any number but 0. */
export interface MainThread {
  /** Changes with each tick. */
  ticks(): number;
  /** The lease of the run whose code is executing, or 0. */
  executing(): number;
  held(): { leases: ReadonlyMap<number, WatchedLease>; heartbeats: ReadonlySet<string> };
  /** Tells it that a lease is valid until then, by the watchdog's clock. */
  renewed(id: number, validUntil: number): void;
}

export class BlockWatcher {
  /** How long one run may block. */
  limitMs = Infinity;
  /** For how long the main thread has not ticked. */
  silentMs = 0;
  #isRenewing = false;
  #hasGivenUp = false;

  constructor(
    private readonly main: MainThread,
    private readonly clock: Clock,
    /** It is asked for only once it is needed, so most workers never load it. */
    private readonly renewer: () => Promise<Renewer>,
  ) {}

  /** Resolves once the limit has been passed and the leases are given up. The process must then end. */
  async run(): Promise<void> {
    const { main, clock } = this;
    /** By lease, how much of the present block is its run's. Several runs can take turns without yielding. */
    const shares = new Map<number, number>();
    let [ticks, helpUntil, renewAt] = [main.ticks(), 0, 0];
    for (;;) {
      // Time is counted in looks, so that a freeze of the whole process is not taken for a block.
      await clock.sleep(TICK_MS);
      const { leases } = main.held();
      if (ticks !== main.ticks()) {
        ticks = main.ticks();
        this.silentMs = 0;
        shares.clear();
      } else {
        this.silentMs += TICK_MS;
        const id = main.executing();
        shares.set(id, (shares.get(id) ?? 0) + TICK_MS);
        if (shares.get(id)! > this.limitMs)
          return this.giveUp(id, `blocked its worker for over ${this.limitMs / 1000} s`);
      }
      const now = clock.elapsed();
      if (this.silentMs >= (leases.size > 0 ? BLOCKED_AFTER_MS : LEASE_RENEW_MS))
        helpUntil = now + HELP_FOR_MS;
      if (now < helpUntil && now >= renewAt && !this.#isRenewing && !this.#hasGivenUp) {
        renewAt = now + LEASE_RENEW_MS;
        void this.#renew();
      }
    }
  }

  async #renew(): Promise<void> {
    const { leases, heartbeats } = this.main.held();
    if (leases.size + heartbeats.size === 0) return;
    this.#isRenewing = true;
    const renewer = await this.renewer();
    await Promise.allSettled([
      ...[...heartbeats].map((subject) => renewer.heartbeat(subject)),
      ...[...leases].map(async ([id, lease]) => {
        const validUntil = await renewer.renew(lease);
        if (validUntil !== undefined) this.main.renewed(id, validUntil);
      }),
    ]);
    this.#isRenewing = false;
  }

  /** The process is about to end, and no run may go on. `deed` is what the run of the lease `culprit` did. */
  async giveUp(culprit: number, deed: string): Promise<void> {
    this.#hasGivenUp = true;
    const { leases } = this.main.held();
    const written = this.renewer().then((renewer) =>
      renewer.giveUp([...leases.values()], leases.get(culprit), deed),
    );
    await Promise.race([written, this.clock.sleep(GIVE_UP_MS)]);
  }
}
