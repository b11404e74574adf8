// From a change of an object to the keys that it concerns: the rules of `for`, `owns` and `map`. No I/O.
import { z } from "zod";
import type { Narrowed, SluiceFunction } from "../api/function.js";
import { type KindRef, type KubeObject, refOf, sameKind } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import type { Relations } from "../protocol/envelope.js";
import { ownedBy, selectorOf } from "../protocol/filters.js";
import type { ChangeTrigger, Key, Wake } from "../protocol/keys.js";
import { controllerOf, finalizerOf, markOf } from "../protocol/marks.js";
import { wireCopy } from "../util/json.js";

export type ChangeWake = Wake & { trigger: ChangeTrigger };

export interface Observation {
  object: KubeObject;
  deleted: boolean;
  former: Relations[];
  /** By apiVersion, what a `map` gets in place of `object`. Undefined if that is not to be had. */
  forMaps?: Map<string, KubeObject | undefined>;
}

const MAX_MAPPED = 500_000;
const Mapped = z.array(z.object({ name: z.string().min(1), namespace: z.string().optional() }));

export class Router {
  readonly #selects: ReturnType<typeof compileSelector>;
  readonly #owned: readonly Narrowed[];

  constructor(
    private readonly fn: SluiceFunction,
    /** Told of a `map` that throws or returns something else than keys. The other keys still wake. */
    private readonly mapFailed: (error: unknown, object: KubeObject) => void,
  ) {
    this.#selects = compileSelector(fn.selector);
    this.#owned = ownedBy(fn);
  }

  /** Whether a change with these states wakes the keys that read or listed its object. */
  reachesReaders(states: KubeObject[]): boolean {
    const selects = (entry: Narrowed): boolean => selectsAny(entry, states);
    return this.#owned.some(selects) || this.fn.watches.some((watch) => !watch.map && selects(watch));
  }

  /** Whether the function has anything to do with this primary. */
  concerns({ metadata }: KubeObject): boolean {
    return (
      this.#selects(metadata.labels) || (metadata.finalizers?.includes(finalizerOf(this.fn.name)) ?? false)
    );
  }

  /** All but the keys that read or listed the object, which only their runs know of. */
  route({ object, deleted, former, forMaps }: Observation, primaryIsNamespaced: boolean): ChangeWake[] {
    const { fn } = this;
    const source = refOf(object);
    const wakes = new Map<string, ChangeWake>();
    const wake = (
      { namespace = source.namespace, name }: Partial<Key> & { name: string },
      role: ChangeTrigger["role"],
      owner?: string,
    ): void => {
      const key = { namespace: primaryIsNamespaced ? namespace : "", name };
      // The lengths keep the parts apart, at less cost than JSON.
      wakes.set(`${role} ${owner?.length} ${key.namespace.length} ${owner}${key.namespace}${name}`, {
        key,
        trigger: { why: "change", source, role, owner },
      });
    };
    const states = statesOf(object, former);

    // A deleted primary may have left soft-owned children from a time when it was selected.
    if (sameKind(object, fn.for) && (deleted || states.some((state) => this.concerns(state))))
      wake(source, "primary");

    for (const { metadata } of this.#owned.some((entry) => selectsAny(entry, states)) ? states : []) {
      const mark = markOf(metadata, fn);
      const controller = controllerOf(metadata);
      if (mark) wake(mark.owner, mark.soft ? "soft" : "marked", mark.owner.uid);
      else if (controller && sameKind(controller, fn.for))
        wake({ name: controller.name }, "child", controller.uid);
    }

    for (const watch of fn.watches) {
      const { kind, map, metadataOnly } = watch;
      if (!map || !sameKind(kind, object)) continue;
      // That object may be of a later state than the event.
      const own = forMaps?.get(kind.apiVersion);
      const ownStates = own ? statesOf(own, [object.metadata, ...former]) : [];
      for (const state of forMaps?.has(kind.apiVersion) ? ownStates : states) {
        if (!selectsAny(watch, [state])) continue;
        try {
          const { apiVersion, metadata } = state;
          const mapped = map(wireCopy(metadataOnly ? { apiVersion, kind: state.kind, metadata } : state));
          if (mapped?.length > MAX_MAPPED)
            throw new Error(`map may return ${MAX_MAPPED} keys, and returned ${mapped.length}`);
          const keys = Mapped.safeParse(mapped).data;
          if (!keys) throw new Error("map must return an array of { name, namespace? }");
          if (primaryIsNamespaced && keys.some(({ namespace = source.namespace }) => !namespace)) {
            throw new Error("map of a cluster-scoped object must give each key a namespace");
          }
          for (const key of keys) wake(key, "watched");
        } catch (error) {
          this.mapFailed(error, object);
        }
      }
    }
    return [...wakes.values()];
  }
}

/** Whether an entry of `owns` or `watches` takes in any of one object's states. */
export function selectsAny(entry: Narrowed, states: KubeObject[]): boolean {
  return (
    sameKind(entry.kind, states[0]!) && states.some(({ metadata }) => selectorOf(entry)(metadata.labels))
  );
}

/** The object, and the object with each of its former labels and owners. */
export function statesOf(object: KubeObject, former: Relations[]): KubeObject[] {
  return [object, ...former.map((was) => withRelations(object, was))];
}

function withRelations(object: KubeObject, { labels, annotations, ownerReferences }: Relations): KubeObject {
  const merged = annotations
    ? { ...object.metadata.annotations, ...annotations }
    : object.metadata.annotations;
  return { ...object, metadata: { ...object.metadata, labels, ownerReferences, annotations: merged } };
}

export function isMapped(fn: SluiceFunction, kind: KindRef): boolean {
  return fn.watches.some((watch) => watch.map && sameKind(watch.kind, kind));
}

/** Whether changes of this kind wake the keys that read the object. */
export function wakesReaders(fn: SluiceFunction, kind: KindRef): boolean {
  return fn.watches.some((watch) => !watch.map && sameKind(watch.kind, kind));
}

/** Whether changes of this kind wake the keys that listed the object. */
export function wakesListers(fn: SluiceFunction, kind: KindRef): boolean {
  return wakesReaders(fn, kind) || fn.owns.some((owned) => sameKind(owned, kind));
}
