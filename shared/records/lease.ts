// A lease gives one process at a time the right to run a key, or to lead. The lease and the value that it guards share
// one record, which is changed only by compare-and-set. So a holder that has lost its lease cannot store its value.
import type { Bus, StoredMessage } from "../ports/bus.js";
import type { LeaseWatch, RunName, Watchdog } from "../ports/watchdog.js";
import type { Crashes } from "../protocol/crashes.js";
import { decodeLease, encodeMessage } from "../protocol/messages.js";
import { subjects } from "../protocol/subjects.js";
import { LEASE_MS, LEASE_RENEW_MS, LEASE_VALID_MS } from "../protocol/timings.js";

/** A larger memo is set aside, in a message of its own, before the first renewal, so that renewing and polling a lease stay cheap. */
const MAX_RENEWED_BYTES = 16 << 10;
const [ABANDON_ATTEMPTS, ABANDON_RETRY_MS] = [240, 500];

export interface LeaseRecord {
  subject: string;
  /** 0 if there is no record. */
  seq: number;
  /** Milliseconds until the lease may be taken; 0 if it may be now. */
  heldFor: number;
  /** The last holder did not finish, so `value` says nothing of what it did. */
  dirty: boolean;
  /** While the lease is held, it may be only the holder's `summary`. */
  value: unknown;
  /** When it was stored, by the server's clock. */
  time: number;
  holder?: string | undefined;
  /** A lease that has run out counts as one more. */
  crashes?: Crashes | undefined;
  /** The sequence of the value's copy, if the last holder left one. */
  asideSeq?: number | undefined;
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
  const { subscription, count = 0 } = stored?.crashes ?? {};
  const copy =
    stored?.isAside && heldFor === 0 ? await bus.last("LEASES", subjects.aside(subject)) : undefined;
  return {
    subject,
    seq: message.seq,
    heldFor,
    dirty: taken || stored.dirty === true,
    value: copy ? decodeLease(copy.text)?.aside : stored?.value,
    time: message.time,
    holder: stored?.holder,
    crashes: taken && heldFor === 0 ? { count: count + 1, subscription } : stored?.crashes,
    asideSeq: copy?.seq,
  };
}

interface LeaseOptions {
  /** A holder may take its own lease again at once. Defaults to a new name. */
  holder?: string;
  watchdog?: Watchdog | undefined;
  /** For a key's lease, which counts crashes. */
  run?: RunName;
  /** Gives what stays in the record while a large value is set aside. Without it, the value always stays. */
  summary?: () => unknown;
}

export class Lease {
  /** Undefined without a watchdog. */
  readonly watch: LeaseWatch | undefined;
  readonly #lost = new AbortController();
  readonly #crashes: Crashes | undefined;
  readonly #isOfKey: boolean;
  #held: string;
  #summary: LeaseOptions["summary"];
  #seq: number;
  #asideSeq: number | undefined;
  #validUntil = 0;
  #cancelExpiry: (() => void) | undefined;
  #cancelRenewal: (() => void) | undefined;
  #renewing: Promise<void> | undefined;
  #ending = false;

  private constructor(
    private readonly bus: Bus,
    private readonly record: LeaseRecord,
    private readonly holder: string,
    { watchdog, run, summary }: LeaseOptions,
  ) {
    this.#isOfKey = run !== undefined;
    this.#seq = record.seq;
    this.#asideSeq = record.asideSeq;
    this.#crashes = run && record.crashes && { ...record.crashes, subscription: run.subscription };
    this.#held = encodeMessage({ holder, value: record.value, crashes: this.#crashes });
    this.#summary = this.#held.length > MAX_RENEWED_BYTES ? summary : undefined;
    this.watch = watchdog?.watch({ subject: record.subject, holder, run });
  }

  /** Resolves to undefined if the record is held by another holder, or has changed since it was read. */
  static async take(bus: Bus, record: LeaseRecord, options: LeaseOptions = {}): Promise<Lease | undefined> {
    const { holder = bus.clock.uniqueId() } = options;
    if (record.heldFor > 0 && record.holder !== holder) return undefined;
    const lease = new Lease(bus, record, holder, options);
    let isTaken = false;
    try {
      isTaken = await lease.#extend();
      // Another run's synchronous code may have held the request back for most of the lease's time.
      if (isTaken && lease.#leftMs() < LEASE_VALID_MS / 2)
        isTaken = (await lease.#extend()) || ((await lease.#stillOurs()) && (await lease.#extend()));
    } finally {
      if (isTaken) lease.#keepAlive();
      else lease.watch?.end();
    }
    return isTaken ? lease : undefined;
  }

  /** Aborts once the lease is lost. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** Throws unless the lease holds. It reads the clock, since a process that was frozen has yet to run its timers. */
  readonly assertHeld = (): void => {
    if (this.#leftMs() < 0) this.#lose();
    this.signal.throwIfAborted();
  };

  #leftMs(): number {
    const now = this.bus.clock.elapsed();
    if (this.watch && this.#validUntil - now < LEASE_VALID_MS / 2)
      this.#validUntil = Math.max(this.#validUntil, this.watch.validUntil());
    return this.#validUntil - now;
  }

  #lose(): void {
    this.#cancelExpiry?.();
    this.#cancelRenewal?.();
    this.watch?.end();
    this.#lost.abort(new Error("the lease was lost: NATS was out of reach, or the process was frozen"));
  }

  async #extend(timeoutMs?: number): Promise<boolean> {
    const sent = this.bus.clock.elapsed();
    const seq = await this.bus.publish(this.record.subject, this.#held, { expect: this.#seq, timeoutMs });
    if (seq === undefined) return false;
    this.#seq = seq;
    this.#validUntil = Math.max(this.#validUntil, sent + LEASE_VALID_MS);
    return true;
  }

  #keepAlive(): void {
    const expire = (): void => {
      const leftMs = this.#leftMs();
      if (leftMs > 0) this.#cancelExpiry = this.bus.clock.after(Math.ceil(leftMs), expire);
      else this.#lose();
    };
    expire();
    this.#renewAfter(this.#renewalMs);
  }

  /** Most runs end before their first renewal, unless that is brought forward to a tick. */
  get #renewalMs(): number {
    return this.#isOfKey ? LEASE_RENEW_MS : this.bus.clock.untilTick(LEASE_RENEW_MS);
  }

  #renewAfter(millis: number): void {
    if (this.#ending || this.signal.aborted) return;
    this.#cancelRenewal = this.bus.clock.after(millis, () => void (this.#renewing = this.#renew()));
  }

  async #renew(): Promise<void> {
    try {
      if (this.#summary) await this.#setValueAside(this.#summary());
      if (await this.#extend(LEASE_RENEW_MS)) return this.#renewAfter(this.#renewalMs);
      if (!(await this.#stillOurs())) return this.#lose();
    } catch {
      // Tried again until the expiry timer ends it.
    }
    this.#renewAfter(100);
  }

  async #setValueAside(summary: unknown): Promise<void> {
    const { subject, value } = this.record;
    // If this fails, renewals go on with the whole value.
    this.#summary = undefined;
    const options = { timeoutMs: LEASE_RENEW_MS };
    this.#asideSeq = await this.bus.publish(
      subjects.aside(subject),
      encodeMessage({ aside: value }),
      options,
    );
    this.#held = encodeMessage({
      holder: this.holder,
      value: summary,
      isAside: true,
      crashes: this.#crashes,
    });
  }

  /** The watchdog may have renewed the lease, or a renewal may have been stored although its answer never came. */
  async #stillOurs(): Promise<boolean> {
    const message = await this.bus.last("LEASES", this.record.subject);
    if (!message || decodeLease(message.text)?.holder !== this.holder) return false;
    this.#seq = message.seq;
    return true;
  }

  /** Resolves to the record's new sequence, or to undefined if the lease is someone else's. */
  async #leave(text: string, isInDoubt = false): Promise<number | undefined> {
    this.#ending = true;
    this.#cancelRenewal?.();
    try {
      await this.#renewing;
      this.#cancelExpiry?.();
      // After a wipe, sequences start again, and a successor's lease may have the one that this lease had.
      if (isInDoubt && !(await this.#stillOurs())) return undefined;
      do {
        const seq = await this.bus.publish(this.record.subject, text, { expect: this.#seq });
        if (seq === undefined) continue;
        if (this.#asideSeq) await this.bus.remove("LEASES", this.#asideSeq);
        return seq;
      } while (await this.#stillOurs());
      return undefined;
    } finally {
      this.watch?.end();
    }
  }

  /**
   * Frees the lease and stores `value`; undefined deletes the record. Resolves to the record, if one is left. Throws if
   * someone else has taken the lease.
   */
  async release(value: unknown): Promise<Omit<StoredMessage, "time"> | undefined> {
    const text = encodeMessage({ value });
    // Deleting is by sequence, and only a compare-and-set shows that a sequence is still this record's.
    const seq = await this.#leave(text);
    if (seq === undefined) {
      this.#lose();
      this.signal.throwIfAborted();
    } else if (value === undefined) {
      await this.bus.remove("LEASES", seq);
    } else {
      return { seq, text };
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

  /**
   * Frees the lease and leaves the record dirty. A lease that just runs out counts as a crash, so a key's holder goes on
   * trying in the background: an outage of NATS is not the key's fault.
   */
  async abandon(attempts = this.#isOfKey ? ABANDON_ATTEMPTS : 1): Promise<void> {
    const text = encodeMessage({ dirty: true, value: this.record.value, crashes: this.#crashes });
    await this.#leave(text, true).catch(() => {
      if (attempts > 1) this.bus.clock.after(ABANDON_RETRY_MS, () => void this.abandon(attempts - 1));
    });
  }
}
