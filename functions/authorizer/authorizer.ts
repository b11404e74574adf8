// Serves one team's NATS account. Whatever goes wrong here restarts this team alone.
import { messageOf } from "../../shared/api/errors.js";
import type { Bus } from "../../shared/adapters/nats/jetstream.js";
import { type NatsSettings, withBus } from "../../shared/adapters/nats/connect.js";
import { lead, type Lease } from "../../shared/records/lease.js";
import { ensureStreams } from "../../shared/adapters/nats/streams.js";
import { subjects } from "../../shared/protocol/subjects.js";
import type { Logger } from "../../shared/telemetry/log.js";
import type { Fault } from "../../shared/telemetry/vitals.js";
import { Allowance } from "../../shared/util/token-bucket.js";
import { Complaint, pause, scoped, supervise } from "../../shared/loops/supervise.js";
import type { Knowledge } from "./plan/plan.js";
import { takeCare } from "../timers/unserved.js";
import { schedule } from "../timers/due.js";
import { type Forwarding, forwardTo } from "./enforce.js";

/** Rounds that make the forwarder list. What a team asks for in between is listed together. */
const LISTINGS = { burst: 10, perSecond: 1 };
/** A session that fails sooner than this is retried more and more slowly, since each one lists. */
const HEALTHY_AFTER_MS = 3000;

interface Team extends Forwarding {
  nats: NatsSettings;
  knowledge: Knowledge;
  /** How long a backlog may go unserved before its subscription is retired. */
  retireAfterMs: number;
}

export async function serveTeam(team: Team, signal: AbortSignal): Promise<void> {
  const { log } = team;
  const timers = new Complaint(log);
  const listings = new Allowance(LISTINGS.burst, LISTINGS.perSecond);
  await withBus(
    team.nats,
    { log, signal, name: "sluice forwarder", fault: team.account.nats },
    async (bus, connected) => {
      await Promise.all([
        team.planning.follow(bus, team.knowledge, connected),
        whileLeading(
          bus,
          subjects.forwarder(team.forwarder),
          log,
          connected,
          (term, lease) => forwardTo(team, listings, bus, term, lease),
          team.account.term,
        ),
        // The other loops say when NATS is not as it should be.
        whileLeading(bus, subjects.scheduler, log.child({}, { level: "silent" }), connected, async (term) => {
          try {
            await Promise.all([schedule(bus, log, term), takeCare(bus, team.retireAfterMs, log, term)]);
          } catch (error) {
            if (bus.connected && !term.aborted) timers.raise(`timers have stopped: ${messageOf(error)}`);
            throw error;
          }
        }),
      ]);
    },
  );
}

/** Runs `task` whenever this process holds the lease. A reconnect starts it afresh: NATS may have lost anything. */
function whileLeading(
  bus: Bus,
  subject: string,
  log: Logger,
  signal: AbortSignal,
  task: (term: AbortSignal, lease: Lease) => Promise<void>,
  fault?: Fault,
): Promise<void> {
  return supervise({ log, signal, fault }, (healthy) =>
    scoped([signal], async (session) => {
      const restart = (): void => session.abort();
      bus.once("reconnect", restart);
      session.signal.addEventListener("abort", () => bus.off("reconnect", restart));
      // Planning meets the same faults, and reports them.
      if (!(await ensureStreams(bus).catch(() => undefined))) return;
      let announced = false;
      const waiting = (): void => {
        healthy();
        if (!announced) log.info("standing by: another forwarder is active");
        announced = true;
      };
      await lead(bus, subject, { signal: session.signal, waiting }, (term, lease) => {
        void pause(HEALTHY_AFTER_MS, term).then(() => term.aborted || healthy());
        return task(term, lease);
      });
    }),
  );
}
