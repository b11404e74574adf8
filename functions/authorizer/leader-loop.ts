// The loop of a team's leading publisher. It puts each plan in force, for as long as its lease and NATS's store last.
import type { Logger } from "pino";
import { messageOf } from "../../shared/api/errors.js";
import { Wakeup } from "../../shared/loops/wakeup.js";
import type { HistoryBounds } from "../../shared/ports/history.js";
import type { AccountObserver } from "../../shared/ports/observer.js";
import type { Tracer } from "../../shared/ports/tracer.js";
import type { Connection } from "../../shared/records/connection.js";
import type { Lease } from "../../shared/records/lease.js";
import { scoped } from "../../shared/util/signals.js";
import { TokenBucket } from "../../shared/util/token-bucket.js";
import type { Room } from "../watch-forwarder/publish/room.js";
import { Publisher } from "../watch-forwarder/publisher.js";
import type { Watches } from "../watch-forwarder/watch/watches.js";
import { GrantEnforcer } from "./grants.js";
import { filtersFor } from "./plan/filters.js";
import { allowedBy } from "./plan/plan.js";
import type { Planner } from "./planner.js";

const REST_MS = 10;
/** Limits the rounds that make the forwarder list. What a team asks for in between is listed together. */
const LISTS = new TokenBucket(10, 1000);

/** The reason to abort a team's signal with when it has left the teams file. Its account is then emptied. */
export const TEAM_REMOVED = new Error("the team is no longer in the teams file");

interface LeaderSettings {
  /** Names the forwarder's scope. Forwarders of one scope stand by for each other. */
  forwarderId: string;
  planner: Planner;
  watches: Watches;
  account: AccountObserver;
  history: HistoryBounds;
  tracer: Tracer | undefined;
  log: Logger;
}

export class LeaderLoop {
  /** Outlives a leadership, so that a team cannot cause more lists by making the forwarder fail. */
  #listsFullAt = 0;

  constructor(private readonly settings: LeaderSettings) {}

  /** Runs until `leading` aborts. Throws if NATS fails it; the next leader then lists, and makes up for what was lost. */
  run({ bus, streams }: Connection, room: Room, lease: Lease, leading: AbortSignal): Promise<void> {
    const { forwarderId, planner, watches, account, history, tracer, log } = this.settings;
    const { clock } = bus;
    return scoped([leading], async (attempt) => {
      const { signal } = attempt;
      const wakeup = new Wakeup(clock);
      let isCalm = false;
      const changed = (): void => {
        isCalm = false;
        wakeup.wake();
      };
      const fail = (error: unknown): void => attempt.abort(error);
      const publisher = new Publisher({
        bus,
        forwarderId,
        room,
        watches,
        history,
        tracer,
        log,
        assertLeader: lease.assertHeld,
        changed,
        fail,
      });
      const { feeds } = publisher;
      const grants = new GrantEnforcer(bus, forwarderId, feeds, log);
      // Feeds stop here, and not in the loop below, which a team can hold up by making its account slow.
      planner.onPlan = (plan) => {
        feeds.allowOnly(allowedBy(plan));
        changed();
      };
      planner.onPlan(planner.current ?? []);
      account.leading = () => grants.own;
      log.info({ nats: bus.address }, "active");

      try {
        await publisher.start();
        for (let lastRead; !signal.aborted;) {
          const state = await publisher.checkStore(streams, wakeup, signal);
          if (state && state.controlVersion !== lastRead) {
            isCalm = false;
            await grants.reload();
          }
          lastRead = state?.controlVersion;
          // A list whose last publish has just failed looks done, and must not be recorded as synced.
          const plan = signal.aborted ? undefined : planner.current;
          const hasTrouble = feeds.hasTrouble;
          if (plan && (!isCalm || hasTrouble || !grants.isCalm)) {
            isCalm = !hasTrouble;
            // This also closes a feed whose refusal is over, for a new one to take its place.
            feeds.allowOnly(allowedBy(plan));
            const isRefiltered = await publisher.filterBy(filtersFor(plan));
            if (!signal.aborted && ((await grants.enforce(plan)) || isRefiltered)) {
              this.#listsFullAt = LISTS.take(this.#listsFullAt, clock.elapsed());
              isCalm = false;
            }
            await clock.sleep(REST_MS + LISTS.waitMs(this.#listsFullAt, clock.elapsed()), signal);
          }
          if (plan && !signal.aborted)
            await publisher.clearTombstones(plan.map(({ subscription }) => subscription));
        }
        if (!leading.aborted) signal.throwIfAborted();
      } finally {
        account.leading = undefined;
        planner.onPlan = undefined;
        feeds.allowOnly([]);
        await feeds.closed();
        if (signal.reason === TEAM_REMOVED) await emptyAccount(grants, log);
      }
    });
  }
}

async function emptyAccount(grants: GrantEnforcer, log: Logger): Promise<void> {
  try {
    await grants.reload();
    await grants.enforce([]);
    log.info("the team has left the teams file, and its account is emptied");
  } catch (error) {
    log.warn(`the team has left the teams file, but its account could not be emptied: ${messageOf(error)}`);
  }
}
