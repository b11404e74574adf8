// What a team's functions want of each feed, all revisions together.
import { kindId, type KindRef, sameKind } from "../../../shared/api/objects.js";
import { compileFilter, type Filter } from "../../../shared/protocol/filters.js";
import type { Subscription } from "../../../shared/protocol/subscription.js";
import type { Planned } from "./plan.js";

const EVERYTHING = [{ selector: "" }];

/** Gives undefined for a feed that is to send everything. A revision of an older Sluice has no filters, and so wants that. */
export function filtersFor(plan: Planned[]): (kind: KindRef, namespace: string) => Filter | undefined {
  if (plan.every(({ subscription }) => subscription.revisions.every(({ filters }) => !filters)))
    return () => undefined;
  // A decision that is still out leaves its grant as it was.
  const served = plan.map(({ subscription, decisions }) => ({
    subscription,
    places: new Set(
      decisions.flatMap(({ kind, namespace, state }) => {
        if (state === "unknown") return [`${kindId(kind)} *`, kindId(kind)];
        return state === "allowed" ? [`${kindId(kind)} ${namespace}`, kindId(kind)] : [];
      }),
    ),
  }));
  const compiled = new Map<string, Filter | undefined>();

  return (kind, namespace) => {
    const id = kindId(kind);
    const asked = namespace === "*" ? [id] : [`${id} ${namespace}`, `${id} *`];
    const takers = served.filter(({ places }) => asked.some((place) => places.has(place)));
    const name = [id, ...takers.map(({ subscription }) => subscription.id)].join();
    if (!compiled.has(name))
      compiled.set(
        name,
        filterOf(
          kind,
          takers.flatMap(({ subscription }) => subscription.revisions),
        ),
      );
    return compiled.get(name);
  };
}

function filterOf(kind: KindRef, all: Subscription[]): Filter | undefined {
  const revisions = all.filter(({ kinds }) => kinds.some((one) => sameKind(one, kind)));
  return compileFilter(
    revisions.flatMap(({ filters }) => filters?.[kindId(kind)] ?? EVERYTHING),
    revisions.some(({ kinds }) => sameKind(kinds[0], kind)),
  );
}
