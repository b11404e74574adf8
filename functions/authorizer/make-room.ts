// Heals a full account. Such an account refuses even a lease or a tombstone, so no forwarder can lead and clean up in
// the usual way. Deleting needs no room, and needs no lease here: each message is deleted by its sequence, and only
// once the API server has shown it to be out of date. The functions then resync, in place of the events that they miss.
import { type KindRef, sameKind } from "../../shared/api/objects.js";
import { type Bus, FullError, SIZE_HEADER } from "../../shared/ports/bus.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { demandResync } from "../../shared/records/resync.js";
import { fullest, probeRoom } from "../../shared/records/storage.js";
import { stringifyExact } from "../../shared/util/exact-json.js";
import { scoped } from "../../shared/util/signals.js";
import { feedsFor } from "../watch-forwarder/publish/feeds.js";
import type { Watches } from "../watch-forwarder/watch/watches.js";
import { Informer } from "./informer.js";
import { allowedBy, type Planned } from "./plan/plan.js";

const ROUND_MS = 1000;
/** After this many rounds it is time to try to lead, and to start from a newer plan. */
const MAX_ROUNDS = 30;
/** An object that has shrunk by this much is worth publishing anew. */
const SHRUNK_BY_BYTES = 8192;
/** WORK cannot drain while there is no room for leases. From this share of the account on, it is purged. */
const WORK_SHARE = 0.1;

/** What EVENTS holds of one feed, beside the sizes of the objects in the cluster. */
interface Comparison {
  kind: KindRef;
  stored: Map<string, { seq: number; bytes: number }>;
  cluster: Informer<number>;
}

export class RoomMaker {
  /** The subscriptions that are owed a resync, which can be demanded only once there is room. */
  readonly #owed = new Set<string>();

  constructor(private readonly watches: Watches) {}

  /** Resolves once the account has room, or after half a minute. */
  run(bus: Bus, plan: Planned[], stop: AbortSignal): Promise<void> {
    return scoped([stop], async ({ signal }) => {
      const comparisons: Comparison[] = [];
      for (const { kind, namespace } of feedsFor(allowedBy(plan)).values())
        comparisons.push(await this.#compare(bus, kind, namespace, signal));

      for (let round = 1; !signal.aborted && (round <= MAX_ROUNDS || this.#owed.size > 0); round++) {
        await bus.clock.sleep(ROUND_MS, signal);
        for (const comparison of comparisons) await this.#removeOutdated(bus, plan, comparison);
        if (comparisons.some(({ cluster }) => cluster.state === "unknown" && !cluster.trouble)) continue;
        const quotas = await bus.quotas();
        const tightest = fullest(quotas);
        const isFull = (await probeRoom(bus, tightest)) !== undefined;
        const work = quotas.find(({ stream }) => stream === "WORK")?.bytes ?? 0;
        if (isFull && !tightest.stream && work > WORK_SHARE * tightest.limit)
          await this.#purgeWork(bus, plan);
        if ((await this.#demandResyncs(bus)) && !isFull) return;
      }
    });
  }

  /** EVENTS is read before the list is made, so all that it holds is older than the list. */
  async #compare(bus: Bus, kind: KindRef, namespace: string, signal: AbortSignal): Promise<Comparison> {
    const stored: Comparison["stored"] = new Map();
    for await (const batch of bus.scan("EVENTS", subjects.events(kind, namespace), {
      signal,
      headersOnly: true,
    }))
      for (const message of batch)
        stored.set(message.subject, { seq: message.seq, bytes: Number(message.header(SIZE_HEADER)) });
    signal.throwIfAborted();
    const source = { watches: this.watches, signal };
    const cluster = new Informer(
      kind,
      namespace,
      source,
      (object) => Buffer.byteLength(stringifyExact(object)),
      () => {},
    );
    return { kind, stored, cluster };
  }

  async #removeOutdated(bus: Bus, plan: Planned[], { kind, stored, cluster }: Comparison): Promise<void> {
    const readers = plan.filter(({ subscription }) => subscription.kinds.some((one) => sameKind(one, kind)));
    for (const [subject, { seq, bytes }] of stored) {
      if (!cluster.isCurrent) return;
      if (bytes - (cluster.get(subject) ?? -Infinity) < SHRUNK_BY_BYTES) continue;
      for (const { subscription } of readers) this.#owed.add(subscription.id);
      await bus.remove("EVENTS", seq);
      stored.delete(subject);
    }
  }

  async #purgeWork(bus: Bus, plan: Planned[]): Promise<void> {
    for (const { subscription } of plan) {
      this.#owed.add(subscription.id);
      await bus.purge("WORK", subjects.workIn(subscription.id, "*"));
    }
  }

  /** Resolves to whether there was room for all of them. */
  async #demandResyncs(bus: Bus): Promise<boolean> {
    try {
      for (const subscription of this.#owed) {
        await demandResync(bus, subscription);
        this.#owed.delete(subscription);
      }
    } catch (error) {
      if (!(error instanceof FullError)) throw error;
    }
    return this.#owed.size === 0;
  }
}
