// Keeps EVENTS from filling a team's account, where leases and work need room too. As room runs short, objects are
// stored as metadata, and workers read the rest from the API server.
import { type LoopContext, poll } from "../../../shared/loops/supervise.js";
import { Wakeup } from "../../../shared/loops/wakeup.js";
import type { Bus } from "../../../shared/ports/bus.js";
import type { AccountObserver } from "../../../shared/ports/observer.js";
import { fillOf, fillWarning, fullest, METADATA_FROM } from "../../../shared/records/storage.js";

const MEASURE_EVERY_MS = 3000;
const WARN_EVERY_MS = 60_000;
/** Cutting a smaller message to its metadata gains too little to be worth a read of the API server. */
const SMALL_BYTES = 2048;
/** Tombstones wait for functions that have no worker. Past the first bound new ones are cut; past the second, old ones go. */
const TOMBSTONES = {
  whole: { share: 0.1, bytes: 32 << 20 },
  all: { share: 0.25, bytes: 64 << 20 },
};

export class Room {
  /** What the tombstones in EVENTS take. The publisher counts them now and then, and new ones are added meanwhile. */
  tombstoneBytes = 0;
  /** The most that EVENTS could hold. */
  #limit = Infinity;
  /** How much more EVENTS may take for whole objects: as last measured, less what has been written since. */
  #spare = Infinity;
  #warnedAt: number | undefined;

  constructor(
    private readonly bus: Bus,
    private readonly account: Pick<AccountObserver, "fill">,
    private readonly context: LoopContext,
  ) {}

  /** Measures until the signal aborts. A standby does so too, since nobody leads while the account is full. */
  run(): Promise<void> {
    const { clock, log } = this.context;
    // The other loops say when NATS is not as it should be.
    const quietly = { ...this.context, log: log.child({}, { level: "silent" }) };
    return poll(quietly, { everyMs: MEASURE_EVERY_MS, wakeup: new Wakeup(clock) }, () => this.measure());
  }

  async measure(): Promise<void> {
    const quotas = await this.bus.quotas();
    const ofEvents = quotas.filter(({ stream = "EVENTS" }) => stream === "EVENTS");
    this.#limit = Math.min(...ofEvents.map(({ limit }) => limit));
    this.#spare = Math.min(...ofEvents.map(({ bytes, limit }) => METADATA_FROM * limit - bytes));
    this.account.fill = fillOf(fullest(quotas));
    this.#report(fillWarning(fullest(quotas)));
  }

  get maxTombstoneBytes(): number {
    return this.#bound(TOMBSTONES.all);
  }

  /** Whether a message of `bytes` may be stored whole, in place of a message of `replaced` bytes. */
  admits(bytes: number, replaced: number, isTombstone: boolean): boolean {
    if (bytes <= SMALL_BYTES) return true;
    if (isTombstone && this.tombstoneBytes + bytes > this.#bound(TOMBSTONES.whole)) return false;
    return bytes - replaced <= this.#spare;
  }

  /** Call it as a message is sent. */
  take(bytes: number, replaced: number, isTombstone: boolean): void {
    this.#spare -= bytes - replaced;
    if (isTombstone) this.tombstoneBytes += bytes;
  }

  #bound({ share, bytes }: { share: number; bytes: number }): number {
    return Math.min(share * this.#limit, bytes);
  }

  #report(warning: string | undefined): void {
    const { clock, log } = this.context;
    if (!warning) {
      if (this.#warnedAt !== undefined) log.info("the NATS account has room again");
      this.#warnedAt = undefined;
    } else if (clock.elapsed() - (this.#warnedAt ?? -Infinity) >= WARN_EVERY_MS) {
      log.warn(warning);
      this.#warnedAt = clock.elapsed();
    }
  }
}
