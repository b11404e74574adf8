// Metrics of connections, leadership, grants and watches. No label names an object or a namespace.
import type { Registry } from "prom-client";
import { Grant, isOnlyTheRemainder, shownState } from "../protocol/grants.js";
import { functionOf } from "../protocol/subscription.js";
import { counter, gauge, type Labels, type Sample } from "./instruments.js";
import { type Meter, type LastContact, type Vitals, WATCH_STATES } from "./vitals.js";

export function stateMetrics(
  registry: Registry,
  { accounts, functions, watches }: Vitals,
  api: LastContact,
): Pick<Meter, "listed" | "watchFailed"> {
  gauge(
    registry,
    "sluice_api_server_up",
    "1 if the API server answers, and accepts the credentials.",
    [],
    () => [[{}, Number(api.isUp)]],
  );
  gauge(registry, "sluice_nats_up", "1 if the account's streams can be used.", ["team"], () => {
    // A worker that is its own forwarder has two connections to one account.
    const isUp = new Map<string, boolean>();
    for (const { team, nats, leadership } of accounts)
      isUp.set(team, isUp.get(team) !== false && nats.isUp && !leadership.message);
    return [...isUp].map(([team, up]) => [{ team }, Number(up)]);
  });
  gauge(
    registry,
    "sluice_nats_storage_ratio",
    "The share of its storage that the account has used; 0 if it has no limit.",
    ["team"],
    () => [...accounts].flatMap(({ team, fill }): Sample[] => (fill === undefined ? [] : [[{ team }, fill]])),
  );
  gauge(
    registry,
    "leader_election_master_status",
    "1 if active, 0 on standby. The name is all, or a hash of the forwarder's scope.",
    ["name", "team"],
    () =>
      [...accounts].flatMap(({ team, forwarder, leading }): Sample[] =>
        forwarder ? [[{ name: forwarder, team }, leading ? 1 : 0]] : [],
      ),
  );
  gauge(
    registry,
    "sluice_grants",
    "Pairs of a kind and a namespace that a function asks for, by state. All namespaces count as one.",
    ["team", "controller", "state"],
    () => [
      ...[...functions].flatMap((served): Sample[] => [
        ...byState({ team: "", controller: served.name }, served.grants() ?? []),
        [{ team: "", controller: served.name, state: "unserved" }, served.unserved()],
      ]),
      // A worker that is its own forwarder would count them twice.
      ...[...(functions.size > 0 ? [] : accounts)].flatMap(({ team, leading }) =>
        (leading?.() ?? []).flatMap(({ subscription, grants }) =>
          byState({ team, controller: functionOf(subscription) }, grants),
        ),
      ),
    ],
  );
  gauge(
    registry,
    "sluice_consumer_last_contact_seconds",
    "Seconds since the function's most silent consumer answered. A full consumer is not silent.",
    ["controller"],
    () =>
      oldest(
        "controller",
        [...functions].flatMap(({ name, consumers }) =>
          [...consumers.values()].map((one): [string, LastContact] => [name, one]),
        ),
      ),
  );
  // Registered before the counters, which it starts at zero.
  gauge(registry, "sluice_watches", `Watches, by state: ${WATCH_STATES.join(", ")}.`, ["kind", "state"], () =>
    [...watches].flatMap(({ kind, state: current }) => {
      for (const count of [lists, restarts]) count.inc({ kind }, 0);
      return WATCH_STATES.map((state): Sample => [{ kind, state }, Number(state === current)]);
    }),
  );
  gauge(
    registry,
    "sluice_watch_last_contact_seconds",
    "Seconds since the kind's most silent watch was heard from. A quiet watch reaches the length of a watch request.",
    ["kind"],
    () =>
      oldest(
        "kind",
        [...watches].map((watch) => [watch.kind, watch]),
      ),
  );
  const lists = counter(registry, "sluice_watch_lists_total", "Complete lists.", ["kind"]);
  const restarts = counter(registry, "sluice_watch_restarts_total", "Watches that failed and began again.", [
    "kind",
  ]);
  return { listed: (kind) => lists.inc({ kind }), watchFailed: (kind) => restarts.inc({ kind }) };
}

function byState(labels: Labels, grants: Grant[]): Sample[] {
  return [
    ...[...Grant.shape.state.options, "stale"].map((state): Sample => [{ ...labels, state }, 0]),
    ...grants
      .filter((grant) => !isOnlyTheRemainder(grant, grants))
      .map((grant): Sample => [{ ...labels, state: shownState(grant) }, grant.namespaces.length]),
  ];
}

function oldest(label: string, contacts: [value: string, contact: LastContact][]): Sample[] {
  const ages = new Map<string, number>();
  for (const [value, { silentMs }] of contacts) ages.set(value, Math.max(ages.get(value) ?? 0, silentMs));
  return [...ages].map(([value, millis]) => [{ [label]: value }, millis / 1000]);
}
