// The forwarder process, `sluice forward`. It has three parts, none of which runs any user's code:
//
//   authorizer/        decides which kinds and namespaces each subscription is granted
//   watch-forwarder/   watches those, and publishes their events; the authorizer's leader loop opens its feeds
//   timers/            turns due timers into work, and retires subscriptions that have no worker
//
// It also answers the commands `pause`, `resume` and `retry`, and reads how the functions are doing, for its metrics.
//
// A team is one NATS account and the ServiceAccounts of its members. Whatever goes wrong in its account restarts that team alone.
import type { Logger } from "pino";
import { KeyCensus } from "../shared/inspect/census.js";
import { serveCommands } from "../shared/inspect/commands/serve.js";
import { readStatus } from "../shared/inspect/status.js";
import type { LoopContext } from "../shared/loops/supervise.js";
import type { Bus, NatsSettings } from "../shared/ports/bus.js";
import type { HistoryBounds } from "../shared/ports/history.js";
import type { KubeApi, KubeWatch } from "../shared/ports/kube.js";
import type { Observer } from "../shared/ports/observer.js";
import type { Tracer } from "../shared/ports/tracer.js";
import type { Scope } from "../shared/protocol/scope.js";
import { subjects } from "../shared/protocol/subjects.js";
import { scopeId } from "../shared/protocol/subscription.js";
import { StreamKeeper, withBus } from "../shared/records/connection.js";
import { whileLeader } from "../shared/records/leader.js";
import { Authorizer } from "./authorizer/authorizer.js";
import { LeaderLoop } from "./authorizer/leader-loop.js";
import { RoomMaker } from "./authorizer/make-room.js";
import type { TeamConfig } from "./authorizer/teams/file.js";
import { type Team, TeamSet } from "./authorizer/teams/team-set.js";
import { Timers } from "./timers/timers.js";
import { Room } from "./watch-forwarder/publish/room.js";
import { Watches } from "./watch-forwarder/watch/watches.js";

const CHECK_STREAMS_EVERY_MS = 2000;

/** Reports its teams at once, and again at each change, until the forwarder stops. */
export type TeamSource = (report: (teams: TeamConfig[]) => void, watches: Watches) => Promise<void>;

export interface ForwardOptions extends LoopContext {
  kube: KubeApi & KubeWatch;
  connect: (nats: NatsSettings) => Promise<Bus>;
  observer: Observer;
  tracer?: Tracer | undefined;
  /** With none, there is a single team: the account of `nats`, with the forwarder's own rights. */
  teamSources?: TeamSource[] | undefined;
  nats: NatsSettings;
  scope: Scope;
  watchTimeoutSeconds: number;
  /** How long a backlog may go unserved before its subscription is retired. */
  retireAfterMs: number;
  history: HistoryBounds;
}

/** Runs until `signal` aborts. */
export async function runForwarder(options: ForwardOptions): Promise<void> {
  const { kube, observer, scope, teamSources = [], clock, log, signal } = options;
  const settings = { kube, observer, clock, log, timeoutSeconds: options.watchTimeoutSeconds };
  const watches = new Watches(settings, scope.namespaces !== undefined);
  const authorizer = new Authorizer(kube, watches, scope, { clock, log, signal });
  observer.start();

  async function serveTeam({ name, nats, members }: Team, log: Logger, signal: AbortSignal): Promise<void> {
    const forwarderId = scopeId(scope);
    const account = observer.account({ team: name, forwarder: forwarderId }, signal);
    const planner = authorizer.plannerFor(name, members, { clock, log, signal });
    const { history, tracer } = options;
    const leader = new LeaderLoop({ forwarderId, planner, watches, account, history, tracer, log });
    const timers = new Timers(options.retireAfterMs, { clock, log });
    const roomMaker = new RoomMaker(watches);
    await withBus(
      () => options.connect(nats),
      { clock, log, signal, fault: account.nats },
      async (bus, connected) => {
        const context = { clock, log, signal: connected };
        const connection = { bus, streams: new StreamKeeper(bus) };
        const room = new Room(bus, account, context);
        serveCommands(bus, context);
        const census = new KeyCensus(bus, "counts");
        account.survey = async () => (await readStatus(bus, census)).functions;
        const makeRoom = (stop: AbortSignal): Promise<void> =>
          roomMaker.run(bus, planner.current ?? [], stop);
        await Promise.all([
          room.run(),
          connection.streams.run(context, CHECK_STREAMS_EVERY_MS, account.nats),
          planner.run(connection, account.nats, connected),
          whileLeader(
            connection,
            subjects.forwarder(forwarderId),
            { ...context, fault: account.leadership, makeRoom },
            (leading, lease) => leader.run(connection, room, lease, leading),
          ),
          timers.run(connection, connected),
        ]);
      },
    );
  }
  if (teamSources.length === 0) return serveTeam({ name: "", nats: options.nats }, log, signal);

  const teams = new TeamSet(signal, (team, own) => serveTeam(team, log.child({ team: team.name }), own));
  authorizer.watchRbac();
  const bySource: TeamConfig[][] = [];
  const reportOf = (source: number) => (reported: TeamConfig[]) => {
    bySource[source] = reported;
    // Of two teams with one name, the later source's is served: a Team takes over from its entry in the file.
    const listed = [...new Map(bySource.flat().map((team) => [team.name, team])).values()];
    if (teams.equals(listed)) return;
    const names = listed.map(({ name }) => name);
    log.info({ teams: names }, "serving teams");
    authorizer.claims.setOrder(names);
    teams.set(listed);
  };
  await Promise.all(teamSources.map((follow, index) => follow(reportOf(index), watches)));
  await teams.ended();
}
