// The guarantees that must hold at every moment, whatever the faults. Those that hold at rest are in scenarios.ts.
import { isOlder } from "../../shared/api/objects.js";
import { parseSubject, streamOf } from "../../shared/protocol/subjects.js";
import { FINALIZER, keyOf, NAMESPACES, PASSWORD_PREFIX, POISON } from "../workload/objects.js";
import { RateChecker } from "../workload/rate.js";
import { ADOPT } from "../workload/other-writes.js";
import { WriteChecker } from "../workload/writes.js";
import { PAUSED } from "./on-call.js";
import type { Process } from "./process.js";
import type { World } from "./world.js";

/** As the docs promise it. It is not imported, so that a change to the code cannot change the check. */
const LEASE_MS = 5000;
const LATE_WRITE_MS = 65_000;
/** How long turns that were booked before a wipe can still be used. */
const BOOKED_AHEAD_MS = 3000;
const SHARED = /^(index|taken|shop\.)/;

interface KeyState {
  /** Who NATS last let take or renew the key's lease, and when. */
  lease?: { process: Process; holder: string; at: number } | undefined;
  /** Until then an earlier holder may go on unaware, since its record was wiped or purged. */
  unfencedUntil: number;
  /** By name, the versions that the run under way has written, and those that finished runs have. */
  writing: Map<string, string>;
  written: Map<string, string>;
  /** By name, until when the cache may be wrong about an object. */
  staleUntil: Map<string, number>;
}

export class Checker {
  readonly writes = new WriteChecker();
  /** How often etcd has been restored. */
  restores = 0;
  /** The runs that have begun, and the requests to write, but for the poison key's. */
  readonly runs: { key: string; serial: number; at: number }[] = [];
  writeRequests = 0;
  /** When Sluice last changed an object. */
  changedAt = 0;
  readonly #keys = new Map<string, KeyState>();
  #leader: Process | undefined;
  readonly #rate = new RateChecker();
  #unlimitedUntil = 0;

  constructor(private readonly world: World) {}

  /** Guarantee 2: a lease changes hands only once it is released, or has run out. */
  leaseWritten(
    process: Process,
    key: string,
    text: string,
    replaced: { text: string; time: number } | undefined,
  ): void {
    const { time, trace } = this.world;
    const state = this.#of(key);
    const { holder, dirty } = JSON.parse(text);
    const { lease } = state;
    if (lease && holder && holder !== lease.holder && time.now - lease.at < LEASE_MS - 1) {
      if (replaced && time.now > state.unfencedUntil)
        this.#fail(2, key, `${process.name} took the lease that ${lease.process.name} holds`);
      state.unfencedUntil = lease.at + LEASE_MS;
    }
    if (holder !== lease?.holder) {
      trace.add(
        process.name,
        `${holder ? "takes" : dirty ? "abandons" : "releases"} the lease of ${key}`,
        key,
      );
      if (!holder && !dirty && process === lease?.process)
        for (const entry of state.writing) state.written.set(...entry);
      state.writing.clear();
    }
    state.lease = holder && { process, holder, at: time.now };
  }

  runBegins(process: Process, handler: string, widget): void {
    const { name: key, finalizers, resourceVersion } = widget.metadata;
    this.world.trace.add(process.name, `calls ${handler} on ${key} @${resourceVersion}`, key);
    if (key !== POISON) this.runs.push({ key, serial: widget.spec.serial, at: this.world.time.now });
    const guards = [FINALIZER, ...(handler === "finalize" ? ADOPT.finalizers : [])];
    if (!guards.some((name) => finalizers?.includes(name)))
      this.#fail(1, key, "it was run without its finalizer");
    if (widget.metadata.annotations?.[PAUSED]) this.#fail(14, key, "it was run though it is paused");
    this.read(process, key, widget);
    const { time, pacing } = this.world;
    if (
      pacing.runsPerSecond &&
      time.now > this.#unlimitedUntil &&
      !this.#rate.allows(time.now, pacing.runsPerSecond)
    )
      this.#fail(13, key, `${process.name} ran it over the limit of ${pacing.runsPerSecond} a second`);
  }

  /** Guarantee 13 ends for a moment where NATS loses its store. */
  bookingsLost(): void {
    this.#unlimitedUntil = this.world.time.now + BOOKED_AHEAD_MS;
  }

  /** Guarantee 2: only the holder of a key's lease sends writes for it. */
  writeSent(process: Process, { name }: { name: string }): void {
    const key = keyOf(name);
    if (key !== POISON && !name.startsWith("shop.")) this.writeRequests++;
    if (SHARED.test(name)) return;
    const { lease, unfencedUntil } = this.#of(key);
    if (lease?.process !== process && this.world.time.now > unfencedUntil)
      this.#fail(2, key, `${process.name} wrote ${name} without holding the lease`);
  }

  writeAnswered(process: Process, { metadata: { name, resourceVersion } }): void {
    const state = this.#of(keyOf(name));
    if (!SHARED.test(name) && state.lease?.process === process) state.writing.set(name, resourceVersion);
  }

  /** Guarantee 4: a run reads what the key's finished runs have written. */
  read(process: Process, key: string, { metadata: { name, resourceVersion } }): void {
    const { lease, written, unfencedUntil, staleUntil } = this.#of(key);
    if (
      lease?.process === process &&
      isOlder(resourceVersion, written.get(name) ?? "") &&
      this.world.time.now > Math.max(unfencedUntil + LEASE_MS, staleUntil.get(name) ?? 0)
    )
      this.#fail(
        4,
        key,
        `a run read ${name} @${resourceVersion}, after an earlier run had written @${written.get(name)}`,
      );
  }

  /** Guarantees 7 and 11. */
  stored(sender: Process | undefined, before, after): void {
    if (sender && keyOf((after ?? before).metadata.name) !== POISON) this.changedAt = this.world.time.now;
    const violation = this.writes.check(before, after);
    if (!violation) return;
    // A run whose lease was wiped may prune by its own spec, though its successor has written by a later one.
    const { lease, unfencedUntil } = this.#of(violation.key);
    const overlaps = lease?.process !== sender && this.world.time.now <= unfencedUntil;
    if (violation.guarantee !== 7 || !overlaps) this.world.violate(violation);
  }

  /** Guarantees 6 and 9. */
  published(sender: Process | undefined, subject: string, text: string): void {
    if (subject.startsWith("leases.forwarder.")) this.#leader = sender;
    // Guarantee 4 ends where a former leader's publish lands late, and brings a deleted object back for a while.
    if (streamOf(subject) === "EVENTS" && sender !== this.#leader) {
      const { name } = JSON.parse(text).object.metadata;
      this.#of(keyOf(name)).staleUntil.set(name, this.world.time.now + LATE_WRITE_MS);
    }
    if (text.includes(PASSWORD_PREFIX)) this.#fail(9, "", `a password was published on ${subject}`);
    if (streamOf(subject) === "EVENTS" && !NAMESPACES.includes(parseSubject.namespace(subject)))
      this.#fail(6, "", `${subject} was published, which the team may not read`);
  }

  /** Guarantee 9. */
  logged(process: Process, key: string | undefined, message: string, line: string): void {
    if (line.includes(PASSWORD_PREFIX))
      this.#fail(9, key ?? "", `${process.name} logged a password: ${message}`);
  }

  etcdRestored(): void {
    this.restores++;
    this.writes.etcdRestored(this.world.objects);
    this.forgetVersions();
  }

  /** Guarantee 4 ends where etcd goes back, or the memos are lost and EVENTS is not. */
  forgetVersions(): void {
    for (const { writing, written } of this.#keys.values())
      for (const versions of [writing, written]) versions.clear();
  }

  #of(key: string): KeyState {
    if (!this.#keys.has(key))
      this.#keys.set(key, {
        unfencedUntil: -Infinity,
        writing: new Map(),
        written: new Map(),
        staleUntil: new Map(),
      });
    return this.#keys.get(key)!;
  }

  #fail(guarantee: number, key: string, text: string): void {
    this.world.violate({ guarantee, key, text });
  }
}
