// The keys of an account that are failing, or paused by their annotation. Only their memos tell, and those are many.
// So after the first count, only the memos that have changed since are read.
import type { Bus } from "../ports/bus.js";
import { describeCrashes, isBlamed } from "../protocol/crashes.js";
import type { Key } from "../protocol/keys.js";
import { asMemo, hasFailed } from "../protocol/memo.js";
import { isOverlong, parseSubject, subjects } from "../protocol/subjects.js";
import { type LeaseRecord, readLease, recordOf } from "../records/lease.js";
import { scoped } from "../util/signals.js";
import { oneLine } from "../util/terminal.js";

const MAX_KEYS = 100_000;
const MAX_HELD = 5000;
const MAX_LISTED = 500_000;
const CHECKED_SINGLY = 100;
const DEADLINE_MS = 10_000;
/** Spares most memos from being parsed. */
const MAY_COUNT = /"outcome":"(failed|terminal)"|"(paused|crashes|holder)":/;

export interface Failure {
  /** It is not retried until it changes. */
  terminal: boolean;
  failures: number;
  error: string;
}

export interface Counted {
  key: Key;
  subscription: string;
  /** Undefined if the key is paused. */
  failure: Failure | undefined;
}

export class KeyCensus {
  /** By the subject of their lease. */
  readonly #counted = new Map<string, Counted>();
  /** A lease that runs out is a crash, and no message tells of that. */
  readonly #held = new Set<string>();
  #seq = 0;
  #hasOverflowed = false;

  constructor(
    private readonly bus: Bus,
    /** Counts alone take far less memory. */
    private readonly keeps: "errors" | "counts" = "errors",
    private readonly filter = subjects.keysIn("*"),
  ) {}

  of(subscription: string): Counted[] {
    return [...this.#counted.values()].filter((one) => one.subscription === subscription);
  }

  /** If it throws, what it has read still counts, and the next call goes on from there. One call at a time. */
  async update(): Promise<void> {
    const { bus } = this;
    if (((await bus.last("LEASES", subjects.all("LEASES")))?.seq ?? 0) < this.#seq) this.#seq = 0;
    const wereHeld = [...this.#held];
    await scoped([], async (reading) => {
      const { signal } = reading;
      const late = new Error(`they could not be read in ${DEADLINE_MS / 1000} s`);
      void bus.clock.sleep(DEADLINE_MS, signal).then(() => reading.abort(late));
      for await (const batch of bus.scan("LEASES", this.filter, { signal, from: this.#seq + 1 })) {
        for (const message of batch) {
          const { subject, text, seq } = message;
          const mayCount = MAY_COUNT.test(text) && !parseSubject.isAside(subject) && !isOverlong(subject);
          this.#note(subject, mayCount ? await recordOf(bus, subject, message) : undefined);
          this.#seq = seq;
        }
      }
    });
    for (const subject of wereHeld)
      if (this.#held.has(subject)) this.#note(subject, await readLease(bus, subject));
    await this.#dropDeleted();
    if (!this.#hasOverflowed) return;
    // Once there is room again, those that were left out are looked for.
    if (this.#counted.size < MAX_KEYS / 2) [this.#seq, this.#hasOverflowed] = [0, false];
    throw new Error(`over ${MAX_KEYS} keys are failing or paused`);
  }

  #note(subject: string, record: LeaseRecord | undefined): void {
    const counted = record && countOf(record);
    if (counted?.failure && this.keeps === "counts") counted.failure.error = "";
    this.#counted.delete(subject);
    this.#held.delete(subject);
    if (counted && this.#counted.size < MAX_KEYS) this.#counted.set(subject, counted);
    else if (counted) this.#hasOverflowed = true;
    if (record?.heldFor && this.#held.size < MAX_HELD) this.#held.add(subject);
  }

  /** A deleted memo leaves no message. */
  async #dropDeleted(): Promise<void> {
    const known = [...this.#counted.keys()];
    const isFew = known.length <= CHECKED_SINGLY;
    const found = isFew
      ? await Promise.all(known.map(async (subject) => (await this.bus.last("LEASES", subject)) && subject))
      : await this.bus.subjects("LEASES", this.filter, MAX_LISTED);
    if (found.length >= MAX_LISTED) return;
    const present = new Set(found);
    for (const subject of known) if (!present.has(subject)) this.#counted.delete(subject);
  }
}

/** The keys that their annotation pauses. */
export function annotatedKeys(counted: Counted[]): Key[] {
  return counted.filter(({ failure }) => !failure).map(({ key }) => key);
}

/** Undefined if the key is neither failing nor paused. */
export function countOf({ subject, crashes, value }: LeaseRecord): Counted | undefined {
  const key = parseSubject.key(subject);
  if (isBlamed(crashes)) {
    const { subscription = "", count: failures } = crashes;
    return {
      key,
      subscription,
      failure: { terminal: false, failures, error: oneLine(describeCrashes(crashes)) },
    };
  }
  const memo = asMemo(value);
  if (!memo) return undefined;
  const { subscription, failures, last } = memo;
  if (last.paused) return { key, subscription, failure: undefined };
  const failure = { terminal: last.outcome === "terminal", failures, error: oneLine(last.error ?? "") };
  return hasFailed(last) ? { key, subscription, failure } : undefined;
}
