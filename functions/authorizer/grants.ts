// From one plan to the next: records the grants that changed, opens the feeds behind them, and purges what they no
// longer cover.
import type { Logger } from "pino";
import { kindId, type KindRef, sameKind } from "../../shared/api/objects.js";
import type { Bus } from "../../shared/ports/bus.js";
import {
  type Decision,
  type Grant,
  GrantTable,
  groupGrants,
  isGranted,
  lostGrants,
  type SingleGrant,
} from "../../shared/protocol/grants.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { type GrantsRecord, readGrants, writeGrants } from "../../shared/records/control.js";
import { readLease } from "../../shared/records/lease.js";
import type { Republish } from "../watch-forwarder/publish/feed.js";
import type { Feeds } from "../watch-forwarder/publish/feeds.js";
import { allowedBy, type Planned } from "./plan/plan.js";
import { purgeLost, purgeStrays } from "./purge.js";
import { withFewReasons, withoutTrouble, withTrouble } from "./staleness.js";

/** A forwarder of another scope that has been away this long has been removed, or given a new scope. */
const ABANDONED_AFTER_MS = 60_000;
/** Until a worker has heard of a lost grant, a run can still store a memo and a timer. */
const PURGE_AGAIN_MS = 3000;
/** No feed runs for a grant that is undecided, so after this long its objects count as stale. */
const UNDECIDED_PATIENCE_MS = 5000;
const UNDECIDED = "the forwarder is waiting for the API server to say what may be watched";
const RELISTING = "the forwarder is listing it again";

/** The grants that are "syncing", each with its `Republish` once that has been started. */
type Republishes = Map<string, { kind: KindRef; namespace: string; republish?: Republish }>;

export class GrantEnforcer {
  #records: GrantsRecord[] = [];
  #republishes: Republishes = new Map();
  #awaySince = new Map<string, number>();
  /** By subscription and kind. */
  #undecidedSince = new Map<string, number>();
  #checkedForStrays = false;
  /** Those that have been purged once, oldest first. */
  readonly #losses: {
    subscription: string;
    primary: Grant["kind"] | undefined;
    lost: Grant[];
    at: number;
  }[] = [];

  constructor(
    private readonly bus: Bus,
    private readonly forwarder: string,
    private readonly feeds: Feeds,
    private readonly log: Logger,
  ) {}

  get own(): GrantsRecord[] {
    return this.#records.filter(({ forwarder }) => forwarder === this.forwarder);
  }

  /** Whether `enforce` waits for no time to pass, and so has nothing to do until the plan, a feed or CONTROL changes. */
  get isCalm(): boolean {
    const isSyncing = ({ grants }: GrantsRecord): boolean => grants.some(({ state }) => state === "syncing");
    const waits = this.#losses.length + this.#undecidedSince.size + this.#republishes.size;
    return (
      waits === 0 &&
      this.#records.every((record) => record.forwarder === this.forwarder && !isSyncing(record))
    );
  }

  async reload(): Promise<void> {
    this.#records = await readGrants(this.bus);
  }

  /** Resolves to whether it has asked the API server for any list. */
  async enforce(plan: Planned[]): Promise<boolean> {
    const { bus, forwarder, feeds } = this;
    const republishes: Republishes = new Map();
    const mine = new Map(this.own.map((record) => [record.subscription, record.grants]));
    const changes: { before: Grant[]; record: GrantsRecord; decisions?: Decision[] }[] = [];

    this.#noteUndecided(plan);
    for (const planned of plan) {
      const subscription = planned.subscription.id;
      const before = mine.get(subscription) ?? [];
      const grants = this.#grantsFor(planned, before, republishes);
      if (JSON.stringify(grants) !== JSON.stringify(before))
        changes.push({ before, record: { subscription, forwarder, grants }, decisions: planned.decisions });
      mine.delete(subscription);
    }
    const abandoned = await this.#abandonedForwarders();
    for (const record of this.#records) {
      const ended =
        record.forwarder === forwarder ? mine.has(record.subscription) : abandoned.has(record.forwarder);
      if (ended) changes.push({ before: record.grants, record: { ...record, grants: [] } });
    }

    // Feeds stop first, so that a team whose account refuses writes still loses what it has lost.
    // They start last: a worker that meets an event of a new grant looks the grant up.
    await feeds.closed();
    for (const { record } of changes) {
      this.#records = this.#records.filter(
        (other) => other.subscription !== record.subscription || other.forwarder !== record.forwarder,
      );
      if (record.grants.length > 0) this.#records.push(record);
    }
    const remaining = {
      records: this.#records,
      isFed: (kind: KindRef, namespace: string) => feeds.isFed(kind, namespace),
    };
    const losses = changes.map(({ before, record: { subscription, grants } }) => ({
      subscription,
      primary: before[0]?.kind,
      lost: lostGrants(before, grants),
    }));
    const due = this.#losses.filter(({ at }) => this.bus.clock.elapsed() - at >= PURGE_AGAIN_MS);
    for (const { subscription, primary, lost } of [...due, ...losses])
      await purgeLost(bus, subscription, primary, lost, remaining);
    this.#losses.splice(0, due.length);
    if (!this.#checkedForStrays) await purgeStrays(bus, forwarder, this.#records);
    this.#checkedForStrays = true;

    for (const { record, decisions = [] } of changes) await this.#record(record, decisions);
    for (const loss of losses)
      if (loss.lost.length > 0) this.#losses.push({ ...loss, at: this.bus.clock.elapsed() });
    const opened = feeds.open(allowedBy(plan));
    const unstarted = [...republishes.values()].filter(({ republish }) => !republish);
    for (const entry of unstarted)
      entry.republish = feeds.find(entry.kind, entry.namespace)?.republish(entry.namespace);
    this.#republishes = republishes;
    return opened || unstarted.length > 0;
  }

  #grantsFor({ subscription, decisions }: Planned, before: Grant[], republishes: Republishes): Grant[] {
    const recorded = new GrantTable([before.map(withoutTrouble)]);
    const stale = new GrantTable([before.filter((grant) => grant.stale)]);
    /** By kind, why it has been undecided for too long. */
    const overdue = new Map<string, Grant>();

    const troubleOf = ({ kind, namespace, state, reason = UNDECIDED }: Decision): string | undefined => {
      const since = this.#undecidedSince.get(`${subscription.id} ${kindId(kind)}`) ?? Infinity;
      if (state === "unknown" && this.bus.clock.elapsed() - since > UNDECIDED_PATIENCE_MS) {
        overdue.set(kindId(kind), { kind, namespaces: [], state: "syncing", reason });
        return reason;
      }
      const feed = this.feeds.find(kind, namespace);
      // What an earlier leader found stale stays so until this one has listed it.
      return feed?.trouble ?? (!feed?.hasListed && stale.allows(kind, namespace) ? RELISTING : undefined);
    };

    const grantsOf = ({ kind, namespace, state, reason }: Decision): SingleGrant[] => {
      // What is not yet known stays as recorded: nothing is purged, and nothing is published.
      if (state === "unknown") return recorded.grantsFor(kind, namespace);
      if (state !== "allowed") return [{ kind, namespace, state, reason }];
      const feed = this.feeds.find(kind, namespace);
      if (feed?.refusal) return [{ kind, namespace, ...feed.refusal }];

      const exceptions = (grant: Grant): string[] =>
        sameKind(grant.kind, kind) && !isGranted(grant.state) ? grant.namespaces : [];
      const stillRefused = (name: string): boolean =>
        decisions.some(
          (other) => other.namespace === name && other.state !== "allowed" && sameKind(other.kind, kind),
        );
      const known =
        recorded.allows(kind, namespace) &&
        (namespace !== "*" || before.flatMap(exceptions).every(stillRefused));
      const id = `${subscription.id} ${kindId(kind)} ${namespace}`;
      const republish = known ? this.#republishes.get(id)?.republish : undefined;
      if (known && (recorded.isSynced(kind, namespace) || republish?.done))
        return [{ kind, namespace, state: "synced" }];
      // Workers dropped this grant's events until now, so its objects are published again.
      republishes.set(id, {
        kind,
        namespace,
        republish: republish && feed?.isRepublishing(republish) ? republish : undefined,
      });
      return [{ kind, namespace, state: "syncing" }];
    };

    const singles = decisions.flatMap((decision) => {
      const trouble = troubleOf(decision);
      return grantsOf(decision).map((grant) => withTrouble(grant, trouble));
    });
    const isDecided = (kind: KindRef): boolean => decisions.some((decision) => sameKind(decision.kind, kind));
    return [...groupGrants(subscription.kinds, withFewReasons(singles), isDecided), ...overdue.values()];
  }

  #noteUndecided(plan: Planned[]): void {
    const ids = plan.flatMap(({ subscription, decisions }) =>
      decisions.flatMap(({ kind, state }) =>
        state === "unknown" ? `${subscription.id} ${kindId(kind)}` : [],
      ),
    );
    const now = this.bus.clock.elapsed();
    this.#undecidedSince = new Map(ids.map((id) => [id, this.#undecidedSince.get(id) ?? now]));
  }

  async #record(record: GrantsRecord, decisions: Decision[]): Promise<void> {
    const { subscription, grants } = record;
    await writeGrants(this.bus, record);
    if (grants.length === 0) return this.log.info({ subscription }, "no longer forwarding");
    // A namespace whose review is still out has no grant at all, where others of its kind have been refused.
    const table = new GrantTable([grants]);
    const isOut = ({ state, kind, namespace }: Decision): boolean =>
      state === "unknown" && table.grantsFor(kind, namespace).length === 0;
    if (grants.every(({ state }) => state !== "syncing") && !decisions.some(isOut)) {
      const kinds = new Set(
        grants
          .filter(({ state, namespaces }) => state === "synced" && namespaces.length > 0)
          .map(({ kind }) => kindId(kind)),
      );
      this.log.info({ subscription, kinds: [...kinds] }, "forwarding");
    }
  }

  async #abandonedForwarders(): Promise<Set<string>> {
    const away = new Map<string, number>();
    for (const other of new Set(this.#records.map(({ forwarder }) => forwarder))) {
      if (other === this.forwarder || (await readLease(this.bus, subjects.forwarder(other))).heldFor > 0)
        continue;
      away.set(other, this.#awaySince.get(other) ?? this.bus.clock.elapsed());
    }
    this.#awaySince = away;
    return new Set(
      [...away]
        .filter(([, since]) => this.bus.clock.elapsed() - since > ABANDONED_AFTER_MS)
        .map(([id]) => id),
    );
  }
}
