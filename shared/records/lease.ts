// A lease and the value that it guards share one record, changed only by compare-and-set.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import { parseAs } from "../util/json.js";
import { pause, scoped } from "../loops/supervise.js";
import type { Bus, Stored as Message } from "../adapters/nats/jetstream.js";

/** Others may take a lease this long after its last renewal. */
export const LEASE_MS = 5000;
/** Its holder gives it up a little sooner. */
const VALID_MS = 4500;
const RENEW_MS = 1000;

const Stored = z.object({
  v: z.literal(1),
  holder: z.string().optional(),
  dirty: z.boolean().optional(),
  value: z.unknown().optional(),
});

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

export function noRecord(subject: string): LeaseRecord {
  return { subject, seq: 0, heldFor: 0, dirty: false, value: undefined, time: 0 };
}

export async function readLease(bus: Bus, subject: string): Promise<LeaseRecord> {
  return recordOf(bus, subject, await bus.last("LEASES", subject));
}

export async function recordOf(
  bus: Bus,
  subject: string,
  message: Message | undefined,
): Promise<LeaseRecord> {
  if (!message) return noRecord(subject);
  const stored = parseAs(Stored, message.text);
  // A record that cannot be read may be a later release's lease, so it is waited out like one.
  const taken = !stored || stored.holder !== undefined;
  const heldFor = taken ? Math.max(0, message.time + LEASE_MS - (await bus.now())) : 0;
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
  #expiry: NodeJS.Timeout | undefined;
  #renewal: NodeJS.Timeout | undefined;
  #renewing: Promise<void> | undefined;
  #ending = false;

  private constructor(
    private readonly bus: Bus,
    private readonly record: LeaseRecord,
    holder: string,
  ) {
    this.#seq = record.seq;
    this.#held = JSON.stringify({ v: 1, holder, value: record.value });
  }

  /** Resolves to undefined if the record is held by another than `holder`, or has changed since it was read. */
  static async take(
    bus: Bus,
    record: LeaseRecord,
    holder: string = randomUUID(),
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
    if (performance.now() > this.#validUntil) this.#lose();
    this.signal.throwIfAborted();
  };

  #lose(): void {
    clearTimeout(this.#expiry);
    clearTimeout(this.#renewal);
    this.#lost.abort(
      new Error("the lease was lost: NATS was out of reach, or the process was frozen or blocked"),
    );
  }

  async #extend(timeoutMs?: number): Promise<boolean> {
    const sent = performance.now();
    const seq = await this.bus.publish(this.record.subject, this.#held, { expect: this.#seq, timeoutMs });
    if (seq === undefined) return false;
    this.#seq = seq;
    this.#validUntil = sent + VALID_MS;
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => this.#lose(), this.#validUntil - performance.now()).unref();
    this.#renewAfter(RENEW_MS);
    return true;
  }

  #renewAfter(millis: number): void {
    if (this.#ending || this.signal.aborted) return;
    this.#renewal = setTimeout(() => void (this.#renewing = this.#renew()), millis);
  }

  async #renew(): Promise<void> {
    try {
      if (await this.#extend(RENEW_MS)) return;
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
    clearTimeout(this.#renewal);
    await this.#renewing;
    clearTimeout(this.#expiry);
  }

  /** Resolves to the record's new sequence, or to undefined if the lease is someone else's. */
  async #leave(stored: object): Promise<number | undefined> {
    await this.#stopRenewing();
    const write = (): Promise<number | undefined> =>
      this.bus.publish(this.record.subject, JSON.stringify({ v: 1, ...stored }), { expect: this.#seq });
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
  async guard(task: () => Promise<unknown>): Promise<true> {
    try {
      await this.release(await task());
      return true;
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

const STANDBY_POLL_MS = 200;

/** Waits for the lease on `subject`, then runs `task` with a signal that also aborts if the lease is lost. */
export async function lead(
  bus: Bus,
  subject: string,
  { signal, waiting }: { signal: AbortSignal; waiting?: () => void },
  task: (signal: AbortSignal, lease: Lease) => Promise<void>,
): Promise<void> {
  while (!signal.aborted) {
    // A term that an outage ended could not free its lease. Under the same name, the next need not wait it out.
    const lease = await Lease.take(bus, await readLease(bus, subject), bus.id);
    if (lease) {
      try {
        await scoped([signal, lease.signal], (term) => task(term.signal, lease));
        return lease.signal.throwIfAborted();
      } finally {
        await lease.abandon();
      }
    }
    waiting?.();
    await pause(STANDBY_POLL_MS, signal);
  }
}
