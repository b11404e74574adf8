// A lease gives one process at a time the right to run a key, or to lead. The lease and the value that it guards share
// one record, which is changed only by compare-and-set. So a holder that has lost its lease cannot store its value.
import type { Bus, StoredMessage } from "../ports/bus.js";
import { decodeLease, encodeMessage, type StoredLease } from "../protocol/messages.js";
import { LEASE_MS, LEASE_RENEW_MS, LEASE_VALID_MS } from "../protocol/timings.js";

export interface LeaseRecord {
  subject: string;
  /** 0 if there is no record. */
  seq: number;
  /** Milliseconds until the lease may be taken; 0 if it may be now. */
  heldFor: number;
  /** The last holder did not finish, so `value` says nothing of what it did. */
  dirty: boolean;
  value: unknown;
  /** When it was stored, by the server's clock. */
  time: number;
  holder?: string | undefined;
}

export async function readLease(bus: Bus, subject: string): Promise<LeaseRecord> {
  return recordOf(bus, subject, await bus.last("LEASES", subject));
}

export async function recordOf(
  bus: Bus,
  subject: string,
  message: StoredMessage | undefined,
): Promise<LeaseRecord> {
  if (!message) return { subject, seq: 0, heldFor: 0, dirty: false, value: undefined, time: 0 };
  const stored = decodeLease(message.text);
  // A record that cannot be read may be a later release's lease, so it is waited out like one.
  const taken = !stored || stored.holder !== undefined;
  const heldFor = taken ? Math.max(0, message.time + LEASE_MS - (await bus.serverTime())) : 0;
  const dirty = taken || stored.dirty === true;
  return {
    subject,
    seq: message.seq,
    heldFor,
    dirty,
    value: stored?.value,
    time: message.time,
    holder: stored?.holder,
  };
}

export class Lease {
  readonly #lost = new AbortController();
  readonly #held: string;
  #seq: number;
  #validUntil = 0;
  #cancelExpiry: (() => void) | undefined;
  #cancelRenewal: (() => void) | undefined;
  #renewing: Promise<void> | undefined;
  #ending = false;

  private constructor(
    private readonly bus: Bus,
    private readonly record: LeaseRecord,
    holder: string,
  ) {
    this.#seq = record.seq;
    this.#held = encodeMessage({ holder, value: record.value });
  }

  /** Resolves to undefined if the record is held by another than `holder`, or has changed since it was read. */
  static async take(
    bus: Bus,
    record: LeaseRecord,
    holder: string = bus.clock.uniqueId(),
  ): Promise<Lease | undefined> {
    if (record.heldFor > 0 && record.holder !== holder) return undefined;
    const lease = new Lease(bus, record, holder);
    return (await lease.#extend()) ? lease : undefined;
  }

  /** Aborts once the lease is lost. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** Throws unless the lease holds. It reads the clock, since a process that was frozen has yet to run its timers. */
  readonly assertHeld = (): void => {
    if (this.bus.clock.elapsed() > this.#validUntil) this.#lose();
    this.signal.throwIfAborted();
  };

  #lose(): void {
    this.#cancelExpiry?.();
    this.#cancelRenewal?.();
    this.#lost.abort(
      new Error("the lease was lost: NATS was out of reach, or the process was frozen or blocked"),
    );
  }

  async #extend(timeoutMs?: number): Promise<boolean> {
    const sent = this.bus.clock.elapsed();
    const seq = await this.bus.publish(this.record.subject, this.#held, { expect: this.#seq, timeoutMs });
    if (seq === undefined) return false;
    this.#seq = seq;
    this.#validUntil = sent + LEASE_VALID_MS;
    this.#cancelExpiry?.();
    this.#cancelExpiry = this.bus.clock.after(this.#validUntil - this.bus.clock.elapsed(), () =>
      this.#lose(),
    );
    this.#renewAfter(LEASE_RENEW_MS);
    return true;
  }

  #renewAfter(millis: number): void {
    if (this.#ending || this.signal.aborted) return;
    this.#cancelRenewal = this.bus.clock.after(millis, () => void (this.#renewing = this.#renew()));
  }

  async #renew(): Promise<void> {
    try {
      if (await this.#extend(LEASE_RENEW_MS)) return;
      if (!(await this.#stillOurs())) return this.#lose();
    } catch {
      // Tried again until the expiry timer ends it.
    }
    this.#renewAfter(100);
  }

  /** A renewal may have been stored although its answer never came. */
  async #stillOurs(): Promise<boolean> {
    const message = await this.bus.last("LEASES", this.record.subject);
    if (message?.text !== this.#held) return false;
    this.#seq = message.seq;
    return true;
  }

  async #stopRenewing(): Promise<void> {
    this.#ending = true;
    this.#cancelRenewal?.();
    await this.#renewing;
    this.#cancelExpiry?.();
  }

  /** Resolves to the record's new sequence, or to undefined if the lease is someone else's. */
  async #leave(stored: Omit<StoredLease, "v">): Promise<number | undefined> {
    await this.#stopRenewing();
    const write = (): Promise<number | undefined> =>
      this.bus.publish(this.record.subject, encodeMessage(stored), { expect: this.#seq });
    return (await write()) ?? ((await this.#stillOurs()) ? write() : undefined);
  }

  /** Frees the lease and stores `value`; undefined deletes the record. Throws if someone else has taken it. */
  async release(value: unknown): Promise<void> {
    // Deleting is by sequence, and only a compare-and-set shows that a sequence is still this record's.
    const seq = await this.#leave({ value });
    if (seq === undefined) {
      this.#lose();
      this.signal.throwIfAborted();
    } else if (value === undefined) {
      await this.bus.remove("LEASES", seq);
    }
  }

  /** Runs `task`, then releases the lease with its result; or abandons the lease if it throws. */
  async guard(task: () => Promise<unknown>): Promise<void> {
    try {
      await this.release(await task());
    } catch (error) {
      await this.abandon();
      throw error;
    }
  }

  /** Frees the lease and leaves the record dirty. If that fails, the lease runs out to the same effect. */
  async abandon(): Promise<void> {
    await this.#leave({ dirty: true, value: this.record.value }).catch(() => {});
  }
}
