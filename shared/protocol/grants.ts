// A grant is a forwarder's answer to a subscription, for one kind in some namespaces. The answer may be a refusal.
import { z } from "zod";
import { kindId, type KindRef, sameKind } from "../api/objects.js";
import type { Scope } from "./scope.js";
import { KindName } from "./subscription.js";

export const Grant = z.object({
  kind: KindName,
  /** Names; or "*" for all that no other grant of the kind names; or "" for a cluster-scoped kind. */
  namespaces: z.array(z.string().max(63)),
  state: z.enum(["syncing", "synced", "forbidden", "kind-missing", "conflict"]),
  reason: z.string().optional(),
  /** With "syncing": its objects have all been published, and are not being kept fresh, for `reason`. */
  stale: z.boolean().optional(),
});
export type Grant = z.infer<typeof Grant>;
export type GrantState = Grant["state"];

export type SingleGrant = Omit<Grant, "namespaces"> & { namespace: string };

/** What a forwarder has concluded for one kind and namespace, before any of it is in force. */
export type Decision = Omit<SingleGrant, "state"> & {
  state: "allowed" | "unknown" | Exclude<GrantState, "syncing" | "synced">;
};

/** The state as people and metrics see it. */
export function shownState({ state, stale }: Grant): GrantState | "stale" {
  return stale && state === "syncing" ? "stale" : state;
}

/** Why the forwarder cannot yet decide about `kind`. It says so in a grant of no namespace. */
export function whyUndecided(kind: KindRef, grants: readonly Grant[]): string | undefined {
  return grants.find(
    (grant) =>
      sameKind(grant.kind, kind) &&
      grant.state === "syncing" &&
      grant.namespaces.length === 0 &&
      grant.reason,
  )?.reason;
}

export function isGranted(state: GrantState | undefined): boolean {
  return state === "syncing" || state === "synced";
}

/** Whether `grant` only says that a team with Roles, and no scope, lacks the rest of the cluster. That is no fault. */
export function isOnlyTheRemainder({ kind, namespaces, state }: Grant, all: readonly Grant[]): boolean {
  const isServed = (other: Grant): boolean =>
    sameKind(other.kind, kind) && isGranted(other.state) && other.namespaces.length > 0;
  return state === "forbidden" && namespaces.join() === "*" && all.some(isServed);
}

/** The namespaces of `scope`, or "*", for which no forwarder has answered about `kind`. */
export function unservedNamespaces(kind: KindRef, scope: Scope, grants: readonly Grant[]): string[] {
  const served = new Set(grants.flatMap((grant) => (sameKind(grant.kind, kind) ? grant.namespaces : [])));
  // Only a forwarder knows which namespaces a selector matches.
  if (served.has("*") || served.has("") || (scope.selector && served.size > 0)) return [];
  return (scope.namespaces ?? ["*"]).filter((name) => !served.has(name));
}

const NAMESPACES_SHOWN = 5;

/** Such as "ConfigMap in a, b". */
export function describeGrant({ kind, namespaces }: Grant): string {
  const named = namespaces.filter((name) => name !== "*" && name !== "");
  const more = named.length > NAMESPACES_SHOWN ? ` and ${named.length - NAMESPACES_SHOWN} more` : "";
  return kindId(kind) + (named.length > 0 ? ` in ${named.slice(0, NAMESPACES_SHOWN).join(", ")}${more}` : "");
}

/** The grants of one subscription, a list from each forwarder, arranged for look-up. */
export class GrantTable {
  readonly #states: Map<string, GrantState>[];

  constructor(readonly lists: readonly Grant[][]) {
    this.#states = lists.map(
      (grants) =>
        new Map(
          grants.flatMap(({ kind, namespaces, state }) =>
            namespaces.map((name) => [`${kindId(kind)} ${name}`, state] as const),
          ),
        ),
    );
  }

  /** Whether any forwarder grants `kind` in `namespace`. "" is cluster scope. */
  allows(kind: KindRef, namespace: string): boolean {
    return this.#statesOf(kind, namespace).some(isGranted);
  }

  /** False too if the kind is not granted. */
  isClusterScoped(kind: KindRef): boolean {
    return this.allows(kind, "");
  }

  isSynced(kind: KindRef, namespace: string): boolean {
    return this.#statesOf(kind, namespace).includes("synced");
  }

  /** What is granted in `namespace` or, for "*", all that is recorded of the kind. */
  grantsFor(kind: KindRef, namespace: string): SingleGrant[] {
    if (namespace !== "*") {
      return this.#statesOf(kind, namespace).flatMap((state) =>
        state && isGranted(state) ? [{ kind, namespace, state }] : [],
      );
    }
    const grants = this.lists.flat().filter((grant) => sameKind(grant.kind, kind));
    return grants.flatMap(({ namespaces, state, reason }) =>
      namespaces.map((name) => ({ kind, namespace: name, state, reason })),
    );
  }

  #statesOf(kind: KindRef, namespace: string): (GrantState | undefined)[] {
    const id = kindId(kind);
    return this.#states.map(
      (states) => states.get(`${id} ${namespace}`) ?? (namespace === "" ? undefined : states.get(`${id} *`)),
    );
  }
}

/**
 * Gathers the namespaces that share a kind, a state and a reason, in the order of `kinds`. A kind that is not
 * `decided` for any namespace gets a grant of none, which says that the scope matches nothing.
 */
export function groupGrants(
  kinds: KindRef[],
  singles: SingleGrant[],
  decided: (kind: KindRef) => boolean,
): Grant[] {
  return kinds.flatMap((asked): Grant[] => {
    if (!decided(asked))
      return [{ kind: asked, namespaces: [], state: "synced", reason: "no namespace is in scope" }];
    const groups = new Map<string, Grant>();
    for (const { kind, namespace, state, reason, stale } of singles.filter(({ kind }) =>
      sameKind(kind, asked),
    )) {
      const id = `${state} ${stale} ${reason}`;
      const group = groups.get(id) ?? { kind, namespaces: [], state, reason, stale };
      groups.set(id, group);
      group.namespaces.push(namespace);
    }
    return groups.size > 0 ? [...groups.values()] : [{ kind: asked, namespaces: [], state: "syncing" }];
  });
}

/** What `before` granted and `after` does not. A "*" stands for any namespace that may have been lost. */
export function lostGrants(before: Grant[], after: Grant[]): Grant[] {
  const [was, is] = [new GrantTable([before]), new GrantTable([after])];
  const refused = after.filter(({ state }) => !isGranted(state));
  return [...before.filter(({ state }) => isGranted(state)), ...refused]
    .map((grant) => ({
      ...grant,
      namespaces: grant.namespaces.filter(
        (name) => was.allows(grant.kind, name) && !is.allows(grant.kind, name),
      ),
    }))
    .filter(({ namespaces }) => namespaces.length > 0);
}
