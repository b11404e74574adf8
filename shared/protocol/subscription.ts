// A subscription is how workers tell forwarders what a function needs: its kinds, in its scope.
import { z } from "zod";
import { hasAdmission } from "../api/admission.js";
import type { SluiceFunction } from "../api/function.js";
import { isDefinedKind } from "../api/kind.js";
import { isDnsLabel } from "../api/names.js";
import { kindId, type KindRef } from "../api/objects.js";
import { digestJson } from "../util/hash.js";
import { Filters, filtersOf, selectorsOf } from "./filters.js";
import { Scope } from "./scope.js";

export const MAX_KINDS = 64;

export const KindName = z.object({
  apiVersion: z
    .string()
    .max(320)
    .regex(/^([a-z0-9]([a-z0-9.-]*[a-z0-9])?\/)?[a-z0-9][a-z0-9-]*$/),
  kind: z.string().regex(/^[A-Za-z][A-Za-z0-9-]{0,62}$/),
});

/** What one revision of a function needs, in one scope. */
export const Subscription = z.object({
  v: z.literal(1),
  function: z.string().refine(isDnsLabel),
  scope: Scope,
  revision: z.string().regex(/^[\w-]{1,64}$/),
  /** The primary kind comes first. */
  kinds: z.tuple([KindName], KindName).refine((kinds) => kinds.length <= MAX_KINDS),
  /** Absent if it wants all of its kinds whole. An older forwarder sends everything anyway. */
  filters: Filters.optional(),
  /** From `selectorsOf`. */
  selectors: z.string().optional(),
  /** This and `aliases` are for `sluice explain` alone. */
  selector: z.string().optional(),
  /** By kind, the plural and the short names of those that the function defines. */
  aliases: z.record(z.string(), z.array(z.string())).optional(),
  /** Tells `sluice forget` that there are webhook configurations to remove. */
  admission: z.boolean().optional(),
});
export type Subscription = z.infer<typeof Subscription>;

/** A short name for a scope, fit for a subject. */
export function scopeId({ namespaces, selector }: Scope): string {
  return namespaces || selector ? digestJson([namespaces, selector]).slice(0, 10) : "all";
}

/** Workers with the same function name and scope share their work, whatever their revision. */
export function subscriptionId(subscription: Pick<Subscription, "function" | "scope">): string {
  return `${subscription.function}_${scopeId(subscription.scope)}`;
}

export function functionOf(id: string): string {
  return id.split("_")[0] ?? "";
}

/** All the revisions of one subscription together. There are several during a rolling update. */
export interface MergedSubscription {
  id: string;
  function: string;
  scope: Scope;
  /** The primary kind comes first. */
  kinds: KindRef[];
  revisions: Subscription[];
}

export function mergeRevisions(subscriptions: Subscription[]): MergedSubscription[] {
  const merged = new Map<string, MergedSubscription>();
  for (const subscription of subscriptions) {
    const id = subscriptionId(subscription);
    const revisions = [...(merged.get(id)?.revisions ?? []), subscription];
    const kinds = distinctKinds(revisions.flatMap((revision) => revision.kinds));
    merged.set(id, { id, function: subscription.function, scope: subscription.scope, kinds, revisions });
  }
  return [...merged.values()];
}

/** Each kind once, in the version that it first appears in. */
export function distinctKinds(kinds: readonly KindRef[]): KindRef[] {
  const byId = new Map<string, KindRef>();
  for (const { apiVersion, kind } of kinds) {
    if (!byId.has(kindId({ apiVersion, kind }))) byId.set(kindId({ apiVersion, kind }), { apiVersion, kind });
  }
  return [...byId.values()];
}

const kindsOf = (fn: SluiceFunction): KindRef[] => [
  fn.for,
  ...fn.owns,
  ...fn.watches.map(({ kind }) => kind),
];

const declared = new WeakMap<SluiceFunction, KindRef[]>();

export function declaredKinds(fn: SluiceFunction): KindRef[] {
  return declared.get(fn) ?? declared.set(fn, distinctKinds(kindsOf(fn))).get(fn)!;
}

export function subscriptionOf(fn: SluiceFunction, codeRevision: string, scope: Scope): Subscription {
  const [kinds, filters, selectors] = [declaredKinds(fn), filtersOf(fn), selectorsOf(fn)];
  // A pinned `version` must not hide a change of kinds or filters, or two workers would fight over one record.
  // Nor one of the interval or the condition, since only a run sets those.
  const revision = digestJson([
    codeRevision,
    kinds,
    fn.selector,
    ...[fn.every, fn.condition, filters, selectors].filter(Boolean),
  ]);
  const defined = kindsOf(fn).filter(isDefinedKind);
  const aliases = Object.fromEntries(
    defined.map((kind) => [kindId(kind), [kind.plural, ...kind.shortNames]]),
  );
  return Subscription.parse({
    v: 1,
    function: fn.name,
    scope,
    revision,
    kinds,
    ...(filters && { filters }),
    ...(selectors && { selectors }),
    selector: fn.selector,
    aliases,
    ...(hasAdmission(fn) && { admission: true }),
  });
}
