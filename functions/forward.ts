// The forwarder watches the cluster, and publishes to each team what that team has asked for and is granted.
//
//   teams/     whom to serve      file -> roster -> team -> term
//   plan/      what to forward    planning -> planner, which asks kinds, namespaces, authority and claims
//   watch/     events come in     watches -> watcher and lister -> sink
//   publish/   events go out      feed, which is a sink -> outbox -> published; the grantor opens and closes feeds
//   timers/    work with no event
import { isDeepStrictEqual } from "node:util";
import type { NatsSettings } from "../shared/adapters/nats/connect.js";
import type { HistoryBounds } from "../shared/adapters/nats/history.js";
import type { KubeClient } from "../shared/adapters/kube/client.js";
import { describeScope, type Scope } from "../shared/protocol/scope.js";
import { scopeId } from "../shared/protocol/subscription.js";
import type { Logger } from "../shared/telemetry/log.js";
import { Account, show, vitals } from "../shared/telemetry/vitals.js";
import { scoped } from "../shared/loops/supervise.js";
import { type Authority, ownAuthority, reviewedAuthority } from "./authorizer/access/policy.js";
import { Claims } from "./authorizer/plan/claims.js";
import { Kinds } from "./authorizer/plan/kinds.js";
import { NamespaceIndex } from "./authorizer/plan/namespaces.js";
import { Planning } from "./authorizer/subscriptions.js";
import { Rbac } from "./authorizer/access/rbac.js";
import { Reviewer } from "./authorizer/access/reviewer.js";
import { Verdicts } from "./authorizer/access/verdicts.js";
import { followTeamsFile, readTeamsFile } from "./authorizer/teams/file.js";
import { Roster } from "./authorizer/teams/team-set.js";
import { serveTeam } from "./authorizer/authorizer.js";
import { Watches } from "./watch-forwarder/watch/watches.js";

interface ForwarderOptions {
  kube: KubeClient;
  nats: NatsSettings;
  /** Without one there is a single team: the account of `nats`, with the forwarder's own rights. */
  teamsFile?: string | undefined;
  scope: Scope;
  watchTimeoutSeconds: number;
  retireAfterMs: number;
  history: HistoryBounds;
  log: Logger;
  signal: AbortSignal;
}

interface TeamContext {
  log: Logger;
  signal: AbortSignal;
  changed: () => void;
}

/** Runs until `signal` aborts. Throws UsageError if the teams file is bad to begin with. */
export async function runForwarder(options: ForwarderOptions): Promise<void> {
  const { kube, teamsFile, scope, log, signal } = options;
  const teams = teamsFile === undefined ? undefined : await readTeamsFile(teamsFile, options.nats);
  log.info({ server: kube.server, scope: describeScope(scope) }, "starting");
  const watchesThatLogTo = (to: Logger, maxDelayMs?: number): Watches =>
    new Watches(
      { kube, timeoutSeconds: options.watchTimeoutSeconds, log: to, maxDelayMs },
      scope.namespaces !== undefined,
    );
  const watches = watchesThatLogTo(log);
  const namespaces = new NamespaceIndex(scope, { watches, signal });
  const claims = new Claims();
  vitals.started = true;

  function serve(
    team: string,
    nats: NatsSettings,
    own: Omit<TeamContext, "changed">,
    authorize: (context: TeamContext) => Authority,
    rbac?: Rbac,
  ): Promise<void> {
    return scoped([own.signal], (served) => {
      const account = show(vitals.accounts, new Account(team, scopeId(scope)), served.signal);
      const planning = new Planning(own.log, account.nats);
      const context = { log: own.log, signal: served.signal, changed: planning.bell.ring };
      for (const source of [namespaces, claims, rbac]) {
        source?.on("change", context.changed);
        served.signal.addEventListener("abort", () => source?.off("change", context.changed));
      }
      const knowledge = {
        team,
        kinds: new Kinds(kube, context),
        namespaces,
        authority: authorize(context),
        claims,
      };
      return serveTeam(
        {
          nats,
          forwarder: scopeId(scope),
          watches,
          planning,
          knowledge,
          account,
          retireAfterMs: options.retireAfterMs,
          history: options.history,
          log: own.log,
        },
        served.signal,
      );
    });
  }
  if (teamsFile === undefined || !teams) return serve("", options.nats, { log, signal }, () => ownAuthority);

  // Watching RBAC is optional, so being refused is nothing to warn of, or to retry in a hurry.
  const rbac = new Rbac(scope.namespaces, {
    watches: watchesThatLogTo(log.child({}, { level: "silent" }), 30_000),
    signal,
  });
  let sight = rbac.sight;
  rbac.on("change", () => {
    if (sight === (sight = rbac.sight)) return;
    log.info(
      sight === "known"
        ? "watching RBAC"
        : "not all of RBAC may be watched, so its changes can take 30 s to count",
    );
  });
  const reviewer = new Reviewer(kube);
  const roster = new Roster(signal, ({ name, nats, serviceAccount }, own) =>
    serve(
      name,
      nats,
      { log: log.child({ team: name }), signal: own },
      (context) =>
        reviewedAuthority(
          serviceAccount,
          new Verdicts(serviceAccount, reviewer, rbac, context),
          rbac,
          namespaces,
        ),
      rbac,
    ),
  );
  let serving: typeof teams | undefined;
  const employ = (listed: typeof teams): void => {
    if (isDeepStrictEqual(listed, serving)) return;
    serving = listed;
    log.info({ teams: listed.map(({ name }) => name) }, "serving teams");
    claims.setOrder(listed.map(({ name }) => name));
    roster.set(listed);
  };
  employ(teams);
  await followTeamsFile(teamsFile, options.nats, { log, signal }, employ);
  await roster.ended();
}
