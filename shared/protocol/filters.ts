// A filter narrows what a function is sent of one kind: by label, or to metadata. The forwarder publishes to a team what
// any of its functions wants, so a worker applies its own function's selectors again.
import { z } from "zod";
import type { Narrowed, SluiceFunction } from "../api/function.js";
import { kindId, type KindRef, type KubeObject } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { finalizerOf } from "./marks.js";

/** One reason to want an object. */
const Want = z.object({
  /** "" matches everything. */
  selector: z.string(),
  /** Only objects that have this finalizer. */
  finalizer: z.string().optional(),
  metadataOnly: z.boolean().optional(),
});
export type Want = z.infer<typeof Want>;

/** By `kindId`. A kind that is not here is wanted whole. */
export const Filters = z.record(z.string(), z.array(Want));
export type Filters = z.infer<typeof Filters>;

/** A team's forwarder tries these on each change. Beyond either limit, it sends everything. */
const MAX_WANTS = 256;
const MAX_SELECTOR_LENGTH = 4096;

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

const wantsAll = ({ selector, finalizer, metadataOnly }: Want): boolean => !selector && !finalizer && !metadataOnly;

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
  const distinct = new Map(wants.map((want) => [JSON.stringify(want), want]));
  const isTooLong = ({ selector }: Want): boolean => selector.length > MAX_SELECTOR_LENGTH;
  if (wants.length === 0 || distinct.size > MAX_WANTS || wants.some(wantsAll) || wants.some(isTooLong))
    return undefined;
  let tests: (Want & { selects: ReturnType<typeof compileSelector> })[];
  try {
    tests = [...distinct.values()].map((want) => ({ ...want, selects: compileSelector(want.selector) }));
  } catch {
    return undefined;
  }
  return {
    id: [hasPrimaries, ...[...distinct.keys()].sort()].join(),
    hasPrimaries,
    wantsBodies: tests.some(({ metadataOnly }) => !metadataOnly),
    wanted({ metadata: { labels, finalizers } }) {
      let wanted: "metadata" | "nothing" = "nothing";
      for (const { selects, finalizer, metadataOnly } of tests) {
        if (!selects(labels) || (finalizer && !finalizers?.includes(finalizer))) continue;
        if (!metadataOnly) return "whole";
        wanted = "metadata";
      }
      return wanted;
    },
  };
}
