// From a change of an object to the keys that it concerns. No I/O.
import { z } from "zod";
import type { SluiceFunction } from "../api/function.js";
import { type KubeObject, type Metadata, refOf, sameKind } from "../api/objects.js";
import { compileSelector } from "../api/selector.js";
import { controllerOf, finalizerOf, markOf } from "../protocol/marks.js";

/** One primary of a function. `namespace` is "" at cluster scope. */
export const Key = z.object({ namespace: z.string().max(63), name: z.string() });
export type Key = z.infer<typeof Key>;

export const Ref = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
});

const Change = z.object({
  why: z.literal("change"),
  source: Ref,
  /** "marked" and "soft" are children that the function may have to delete. */
  role: z.enum(["primary", "child", "marked", "soft", "watched", "read"]),
  /** For a child, the uid of the primary that it names. */
  owner: z.string().optional(),
  listed: z.boolean().optional(),
});
export type Change = z.infer<typeof Change>;

/** Why a key is looked at. A change or a revision leads to a run only if the last run has not covered it. */
export const Trigger = z.discriminatedUnion("why", [
  Change,
  z.object({ why: z.literal("revision"), revision: z.string() }),
  z.object({ why: z.enum(["timer", "resync"]) }),
]);
export type Trigger = z.infer<typeof Trigger>;

export interface Wake {
  key: Key;
  trigger: Trigger;
}

/** The parts of metadata that tie an object to keys. */
export type Relations = Pick<Metadata, "labels" | "annotations" | "ownerReferences">;

export interface Observation {
  object: KubeObject;
  deleted: boolean;
  former: Relations[];
  /** By apiVersion, what a `map` gets in place of `object`. Undefined if that is not to be had. */
  views?: Map<string, KubeObject | undefined>;
}

const Mapped = z.array(z.object({ name: z.string().min(1), namespace: z.string().optional() }));

export class Router {
  readonly #selects: ReturnType<typeof compileSelector>;

  constructor(
    private readonly fn: SluiceFunction,
    /** Told of a `map` that throws or returns something else than keys. The other keys still wake. */
    private readonly mapFailed: (error: unknown, object: KubeObject) => void,
  ) {
    this.#selects = compileSelector(fn.selector);
  }

  /** Whether the function has anything to do with this primary. */
  concerns({ metadata }: KubeObject): boolean {
    return (
      this.#selects(metadata.labels) || (metadata.finalizers?.includes(finalizerOf(this.fn.name)) ?? false)
    );
  }

  /** All but the keys that read the object, which only their runs know of. */
  route(
    { object, deleted, former, views }: Observation,
    primaryIsNamespaced: boolean,
  ): (Wake & { trigger: Change })[] {
    const { fn } = this;
    const source = refOf(object);
    const wakes = new Map<string, Wake & { trigger: Change }>();
    const wake = (
      { namespace = source.namespace, name }: Partial<Key> & { name: string },
      role: Change["role"],
      owner?: string,
    ): void => {
      const key = { namespace: primaryIsNamespaced ? namespace : "", name };
      wakes.set(JSON.stringify([key, role, owner]), { key, trigger: { why: "change", source, role, owner } });
    };
    const states = [object, ...former.map((was) => withRelations(object, was))];

    // A deleted primary may have left soft-owned children from a time when it was selected.
    if (sameKind(object, fn.for) && (deleted || states.some((state) => this.concerns(state))))
      wake(source, "primary");

    for (const { metadata } of fn.owns.some((kind) => sameKind(kind, object)) ? states : []) {
      const mark = markOf(metadata, fn);
      const controller = controllerOf(metadata);
      if (mark) wake(mark.owner, mark.soft ? "soft" : "marked", mark.owner.uid);
      else if (controller && sameKind(controller, fn.for))
        wake({ name: controller.name }, "child", controller.uid);
    }

    for (const { kind, map } of fn.watches) {
      if (!map || !sameKind(kind, object)) continue;
      // A view may be of a later state than the event.
      const view = views?.get(kind.apiVersion);
      const viewed = view
        ? [view, ...[object.metadata, ...former].map((was) => withRelations(view, was))]
        : [];
      for (const state of views?.has(kind.apiVersion) ? viewed : states) {
        try {
          const keys = Mapped.safeParse(map(structuredClone(state))).data;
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

function withRelations(object: KubeObject, { labels, annotations, ownerReferences }: Relations): KubeObject {
  const merged = annotations
    ? { ...object.metadata.annotations, ...annotations }
    : object.metadata.annotations;
  return { ...object, metadata: { ...object.metadata, labels, ownerReferences, annotations: merged } };
}

/** Whether changes of this kind wake the keys that read the object. */
export function wakesReaders(fn: SluiceFunction, kind: { apiVersion: string; kind: string }): boolean {
  return fn.watches.some((watch) => !watch.map && sameKind(watch.kind, kind));
}
