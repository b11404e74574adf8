// A filter narrows what a function is sent of one kind: by label, or to metadata. The forwarder publishes to a team what
// any of its functions wants, so a worker applies its own function's selectors again.
import { z } from "zod";
import type { Narrowed, SluiceFunction } from "../api/function.js";
import { kindId, type KindRef, type KubeObject } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { digestJson } from "../util/hash.js";
import { finalizerOf } from "./marks.js";

/** One reason to want an object. */
const Want = z.object({
  /** "" matches everything. */
  selector: z.string(),
  /** Only objects that have this finalizer. */
  finalizer: z.string().max(128).optional(),
  metadataOnly: z.boolean().optional(),
});
export type Want = z.infer<typeof Want>;

/** By `kindId`. A kind that is not here is wanted whole. */
export const Filters = z.record(z.string(), z.array(Want));
export type Filters = z.infer<typeof Filters>;

/** The shared forwarder tries these on each change. Beyond any of the limits, it sends the team everything. */
const LIMITS = { wants: 1000, oneSelector: 1024, allSelectors: 16_384 };

const known = new WeakMap<SluiceFunction, Filters | undefined>();

/** Undefined if the function narrows no kind. */
export function filtersOf(fn: SluiceFunction): Filters | undefined {
  if (known.has(fn)) return known.get(fn);
  const byKind = new Map<string, Want[]>();
  const add = (kind: KindRef, want: Want): unknown =>
    byKind.set(kindId(kind), [...(byKind.get(kindId(kind)) ?? []), want]);
  add(fn.for, { selector: fn.selector });
  // A primary that has left the selector is still to be finalized.
  add(fn.for, { selector: "", finalizer: finalizerOf(fn.name) });
  for (const { kind, selector = "", metadataOnly } of [...ownedBy(fn), ...fn.watches])
    add(kind, { selector, ...(metadataOnly && { metadataOnly }) });
  const narrowed = [...byKind].filter(([, wants]) => !wants.some(wantsAll));
  known.set(fn, narrowed.length > 0 ? Object.fromEntries(narrowed) : undefined);
  return known.get(fn);
}

/** The entries of `owns`. */
export function ownedBy({ owns, narrowedOwns }: SluiceFunction): readonly Narrowed[] {
  return narrowedOwns ?? owns.map((kind) => ({ kind }));
}

export function isFiltered(fn: SluiceFunction, kind: KindRef): boolean {
  return filtersOf(fn)?.[kindId(kind)] !== undefined;
}

const wantsAll = ({ selector, finalizer, metadataOnly }: Want): boolean =>
  !selector && !finalizer && !metadataOnly;

const compiled = new WeakMap<object, ReturnType<typeof compileSelector>>();

/** The test of a want or an entry, compiled once. */
export function selectorOf(holder: { selector?: string }): ReturnType<typeof compileSelector> {
  if (!compiled.has(holder)) compiled.set(holder, compileSelector(holder.selector ?? ""));
  return compiled.get(holder)!;
}

const selects = (want: Want, { labels, finalizers }: KubeObject["metadata"]): boolean =>
  selectorOf(want)(labels) && (!want.finalizer || finalizers?.includes(want.finalizer) === true);

/** Whether the function's own filters would keep this state out of EVENTS. */
export function isUnwanted(fn: SluiceFunction, object: KubeObject): boolean {
  return filtersOf(fn)?.[kindId(object)]?.every((want) => !selects(want, object.metadata)) ?? false;
}

/** A hash of the selectors in `owns` and `watches`, by which workers drop events. Undefined if there are none. */
export function selectorsOf(fn: SluiceFunction): string | undefined {
  const entries = [...ownedBy(fn), ...fn.watches];
  const all = entries.map(({ kind, selector }) => [kindId(kind), selector]);
  return entries.some(({ selector }) => selector) ? digestJson(all) : undefined;
}

/** What a team wants of one kind. */
export interface Filter {
  /** The same for equal filters. */
  id: string;
  /** Whether the kind is a function's primary. */
  hasPrimaries: boolean;
  /** Whether any want is for more than metadata. */
  wantsBodies: boolean;
  wanted(object: KubeObject): "whole" | "metadata" | "nothing";
}

/** Undefined if everything is to be sent. `wants` come from a team, and in doubt it gets everything. */
export function compileFilter(wants: Want[], hasPrimaries: boolean): Filter | undefined {
  const lengths = wants.map(({ selector }) => selector.length);
  const isTooMuch =
    wants.length > LIMITS.wants ||
    Math.max(...lengths) > LIMITS.oneSelector ||
    lengths.reduce((sum, length) => sum + length, 0) > LIMITS.allSelectors;
  if (isTooMuch || wants.length === 0 || wants.some(wantsAll)) return undefined;
  const distinct = new Map(wants.map((want) => [JSON.stringify(want), want]));
  const tried = [...distinct.values()];
  try {
    for (const want of tried) selectorOf(want);
  } catch {
    return undefined;
  }
  return {
    id: [hasPrimaries, ...[...distinct.keys()].sort()].join(),
    hasPrimaries,
    wantsBodies: tried.some(({ metadataOnly }) => !metadataOnly),
    wanted({ metadata }) {
      let wanted: "metadata" | "nothing" = "nothing";
      for (const want of tried) {
        if (!selects(want, metadata)) continue;
        if (!want.metadataOnly) return "whole";
        wanted = "metadata";
      }
      return wanted;
    },
  };
}
