// What the watchdog does in NATS in place of the main thread. It has a connection of its own, made when first needed.
import type { Logger } from "pino";
import { FailureLog } from "../../loops/supervise.js";
import type { Bus } from "../../ports/bus.js";
import type { Clock } from "../../ports/clock.js";
import type { WatchedLease } from "../../ports/watchdog.js";
import { decodeLease, HEARTBEAT, encodeMessage, type StoredLease } from "../../protocol/messages.js";
import { LEASE_RENEW_MS, LEASE_VALID_MS } from "../../protocol/timings.js";

export class Renewer {
  readonly #failures: FailureLog;
  #bus: Promise<Bus> | undefined;

  constructor(
    private readonly connect: () => Promise<Bus>,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    this.#failures = new FailureLog({ clock, log });
  }

  async heartbeat(subject: string): Promise<void> {
    await (await this.#connected()).publish(subject, HEARTBEAT, { timeoutMs: LEASE_RENEW_MS });
  }

  /** Resolves to when the lease now ends; undefined if it is not this holder's. */
  async renew(lease: WatchedLease): Promise<number | undefined> {
    const sent = await this.#rewrite(lease, (stored) => stored);
    return sent === undefined ? undefined : sent + LEASE_VALID_MS;
  }

  /**
   * Frees every lease at once, so that other replicas need not wait. The crash counts against the key of `culprit`.
   * If no run is known to be the culprit, it counts against each key, as when a worker is killed.
   */
  async giveUp(leases: WatchedLease[], culprit: WatchedLease | undefined, deed: string): Promise<void> {
    const blamed = culprit?.run;
    const cause = blamed && `its run ${deed}`;
    if (blamed) this.log.fatal({ function: blamed.function, object: blamed.object }, cause);
    else
      this.log.fatal(
        { running: leases.flatMap(({ run }) => run?.object ?? []) },
        `code of no known run ${deed}`,
      );
    const free = (lease: WatchedLease): Promise<unknown> =>
      this.#rewrite(lease, ({ crashes, ...rest }) => {
        const { subscription } = lease.run ?? {};
        if (subscription && (!blamed || lease === culprit))
          crashes = { count: (crashes?.count ?? 0) + 1, subscription, cause };
        return { ...rest, holder: undefined, dirty: true, crashes };
      });
    await Promise.allSettled(leases.map(free));
  }

  /** Changes the record if it is still the holder's. Resolves to when the write was sent. */
  async #rewrite(
    { subject, holder }: WatchedLease,
    change: (stored: StoredLease) => StoredLease,
  ): Promise<number | undefined> {
    const bus = await this.#connected();
    for (;;) {
      const message = await bus.last("LEASES", subject);
      const stored = message && decodeLease(message.text);
      if (!message || stored?.holder !== holder) return undefined;
      const sent = this.clock.elapsed();
      if (await bus.publish(subject, encodeMessage(change(stored)), { expect: message.seq })) return sent;
    }
  }

  #connected(): Promise<Bus> {
    if (this.#bus) return this.#bus;
    const bus = this.connect();
    void bus
      .then(({ closed }) => closed)
      .catch((error: unknown) => this.#failures.raise(error))
      .finally(() => (this.#bus = undefined));
    return (this.#bus = bus);
  }
}
