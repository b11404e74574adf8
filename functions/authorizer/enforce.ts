// One term as a team's active forwarder: puts each plan in force, for as long as the lease and NATS's store last.
import { messageOf } from "../../shared/api/errors.js";
import { sameKind } from "../../shared/api/objects.js";
import type { Bus } from "../../shared/adapters/nats/jetstream.js";
import { boundHistory, type HistoryBounds } from "../../shared/adapters/nats/history.js";
import type { Lease } from "../../shared/records/lease.js";
import { rewindIfAhead } from "../../shared/adapters/nats/consumers.js";
import { ensureStreams, type Store } from "../../shared/adapters/nats/streams.js";
import { subjects } from "../../shared/protocol/subjects.js";
import type { Logger } from "../../shared/telemetry/log.js";
import type { Account } from "../../shared/telemetry/vitals.js";
import type { Allowance } from "../../shared/util/token-bucket.js";
import { Bell, Complaint, pause, scoped } from "../../shared/loops/supervise.js";
import { allowedBy, type Planned } from "./plan/plan.js";
import type { Planning } from "./subscriptions.js";
import { Feeds } from "../watch-forwarder/forwarder.js";
import { Grantor } from "./grants.js";
import { Outbox } from "../watch-forwarder/publish/outbox.js";
import type { Watches } from "../watch-forwarder/watch/watches.js";

const LOOK_EVERY_MS = 1500;
const REST_MS = 10;
const SETTLE_EVERY_MS = 3000;
const HISTORY_RETRY_MS = 15_000;

/** The reason to abort a team's signal with when it has left the teams file. Its account is then emptied. */
export const DISMISSED = new Error("the team is no longer in the teams file");

export interface Forwarding {
  /** Names the forwarder's scope. Forwarders with the same one stand by for each other. */
  forwarder: string;
  watches: Watches;
  planning: Planning;
  account: Account;
  history: HistoryBounds;
  log: Logger;
}

export function forwardTo(
  { forwarder, watches, planning, account, history, log }: Forwarding,
  listings: Allowance,
  bus: Bus,
  term: AbortSignal,
  lease: Lease,
): Promise<void> {
  return scoped([term], async (session) => {
    const { signal } = session;
    const bell = new Bell();
    const outbox = new Outbox((error) => session.abort(error));
    let hasListed = false;
    const listed = (): void => void (hasListed = true);
    const feeds = new Feeds({
      bus,
      outbox,
      watches,
      assertLeader: lease.assertHeld,
      notify: bell.ring,
      listed,
    });
    const grantor = new Grantor(bus, forwarder, feeds, log);
    // Feeds stop here, and not in the loop below, which a team can hold up by making its account slow.
    const onPlan = (plan: Planned[]): void => {
      feeds.allowOnly(allowedBy(plan));
      bell.ring();
    };
    planning.onPlan = onPlan;
    onPlan(planning.current ?? []);
    account.leading = () => grantor.own;
    log.info({ nats: bus.address }, "active");

    let seen: Store | undefined;
    let settledAt = performance.now();
    let boundedAt = 0;
    const unbounded = new Complaint(log);
    // Events are forwarded with or without a history.
    const bound = async (): Promise<void> => {
      await boundHistory(bus, history).catch((error) => {
        if (bus.connected)
          unbounded.raise(`cannot set up the history for sluice record: ${messageOf(error)}`);
      });
      boundedAt = performance.now();
    };
    try {
      await bound();
      if (await rewindIfAhead(bus))
        log.warn("NATS has lost its newest messages, so every event is delivered again");
      while (!signal.aborted) {
        const expected = feeds.size;
        const store = await ensureStreams(bus);
        if (store.identity !== (seen ?? store).identity || store.events < expected)
          throw new Error("NATS has lost what was published");
        if (store.control !== seen?.control) await grantor.reload();
        seen = store;
        if (history.ageMs > 0 && !bus.hasHistory && performance.now() - boundedAt > HISTORY_RETRY_MS)
          await bound();
        if (hasListed) {
          hasListed = false;
          await bus.publish(subjects.listed, '{"v":1}');
        }
        // A replay whose write has just failed looks done, and must not be recorded as synced.
        if (signal.aborted) break;
        const plan = planning.current;
        if (plan && (await grantor.enforce(plan))) listings.use();
        if (plan && performance.now() - settledAt > SETTLE_EVERY_MS) {
          await feeds.settle((kind) =>
            plan
              .filter(({ demand }) => demand.kinds.some((asked) => sameKind(asked, kind)))
              .map(({ demand }) => demand.id),
          );
          settledAt = performance.now();
        }
        await pause(REST_MS + listings.wait, signal);
        await bell.wait(LOOK_EVERY_MS, signal);
      }
      if (!term.aborted) signal.throwIfAborted();
    } finally {
      account.leading = undefined;
      planning.onPlan = undefined;
      feeds.allowOnly([]);
      await feeds.closed();
      if (signal.reason === DISMISSED) await dismiss(grantor, log);
    }
  });
}

async function dismiss(grantor: Grantor, log: Logger): Promise<void> {
  try {
    await grantor.reload();
    await grantor.enforce([]);
    log.info("the team has left the teams file, and its account is emptied");
  } catch (error) {
    log.warn(`the team has left the teams file, but its account could not be emptied: ${messageOf(error)}`);
  }
}
