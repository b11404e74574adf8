// One object, as the cluster has it and as a run's writes would leave it. No I/O.
//
// The API server forgets each dry run, so it answers a second write as if the first had never been. A draft adds the
// answers up.
import { isDeepStrictEqual } from "node:util";
import { fieldsOf, rebuild } from "../adapters/memory/kube/fields.js";
import { completesDeletion } from "../adapters/memory/kube/rules.js";
import type { DeleteOptions } from "../api/context.js";
import { managersOf, rememberManagers } from "../api/managed-fields.js";
import type { KubeObject, Manifest, ObjectRef } from "../api/objects.js";
import { contains } from "../protocol/fingerprint.js";
import { nextVersion } from "../replay/cluster/store.js";
import { mergePatchBetween, wireCopy } from "../util/json.js";

/** The metadata that only the API server writes. */
export const STAMPS = [
  "uid",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
];

/** What a write can change. Where a kind has the status subresource, no write changes the whole. */
export type Part = "status" | "all but status" | "all";

export interface Removal extends Pick<DeleteOptions, "propagationPolicy"> {
  action: "delete" | "evict";
}

export class Draft {
  /** What the run reads. Undefined if the object would not exist. */
  current: KubeObject | undefined;
  /** How the run has deleted the live object, if it has. */
  deleted: Removal | undefined;
  /** The API server could not be asked about some write, so `current` lacks its defaults and its checks. */
  unchecked = false;
  /** By field manager and part, the answer to its last apply. */
  readonly #applied = new Map<string, KubeObject>();

  constructor(
    readonly ref: ObjectRef,
    public live: KubeObject | undefined,
  ) {
    this.current = live;
  }

  /** The live object, if `current` is a later state of it. Only then can the API server try a write on it. */
  get base(): KubeObject | undefined {
    return this.current && this.current.metadata.uid === this.live?.metadata.uid ? this.live : undefined;
  }

  /** The merge patch that takes the live object to `wanted` in one step. */
  patchTo(wanted: KubeObject): Record<string, unknown> {
    return mergePatchBetween(this.live, withStamps(wanted, this.live)) as Record<string, unknown>;
  }

  /** Takes the answer to an apply, which the API server made without the run's other writes. */
  takeApplied(answer: KubeObject, manifest: Manifest, manager: string, part: Part): KubeObject {
    const id = `${manager} ${part}`;
    const merged = merge(this.#applied.get(id) ?? this.base, this.current, answer, manifest) as KubeObject;
    this.#applied.set(id, answer);
    return this.take(merged, part, answer);
  }

  /** Takes `part` of a new state. `answer` is the API server's, and says who holds which field. */
  take(state: KubeObject, part: Part, answer = state): KubeObject {
    const before = this.current;
    const next = wireCopy(before ? withStamps(withPart(before, state, part), before) : state);
    if (!isDeepStrictEqual(next, before) || hasOtherManagers(before, answer)) {
      // A dry run keeps the version. Code may copy it, as into a Pod template, and count on its changing.
      next.metadata.resourceVersion = nextVersion(before?.metadata.resourceVersion);
      const { generation } = answer.metadata;
      if (generation && generation > (next.metadata.generation ?? 0)) next.metadata.generation = generation;
    }
    const managers = managersOf(answer) ?? (before && managersOf(before));
    if (managers) rememberManagers(next, managers);
    this.current = completesDeletion(before, next) ? undefined : next;
    return next;
  }

  /** `left` is the answer to the delete: the object, if finalizers or a grace period keep it. */
  takeDelete(left: KubeObject | undefined, how: Removal): void {
    const { current } = this;
    if (this.base && !this.base.metadata.deletionTimestamp) this.deleted ??= how;
    this.#applied.clear();
    if (!current || !left) return void (this.current = undefined);
    if (current.metadata.deletionTimestamp) return;
    const { deletionTimestamp } = left.metadata;
    const resourceVersion = nextVersion(current.metadata.resourceVersion);
    this.current = { ...current, metadata: { ...current.metadata, deletionTimestamp, resourceVersion } };
  }

  /** Someone else has changed the live object. The run's writes are laid over the new state. */
  rebase(live: KubeObject | undefined): void {
    const { base, current } = this;
    this.#applied.clear();
    if (base && live?.metadata.uid === base.metadata.uid) {
      this.current = merge(base, live, current) as KubeObject;
      rememberManagers(this.current, managersOf(live) ?? []);
    } else if (base || !this.deleted) {
      this.current = live;
    }
    this.live = live;
  }
}

export function withStamps<T extends Manifest>(object: T, from: KubeObject | undefined): T {
  const stamps = STAMPS.map((name) => [name, from && (Reflect.get(from.metadata, name) as unknown)] as const);
  return { ...object, metadata: { ...object.metadata, ...Object.fromEntries(stamps) } };
}

/** A field manager that comes or goes changes the version, though no field differs. */
function hasOtherManagers(before: KubeObject | undefined, after: KubeObject): boolean {
  const [was, is] = [before, after].map(
    (state) =>
      state &&
      managersOf(state)
        ?.map(({ manager, operation }) => `${manager} ${operation}`)
        .sort(),
  );
  return was !== undefined && is !== undefined && !isDeepStrictEqual(was, is);
}

function withPart(before: KubeObject, state: KubeObject, part: Part): KubeObject {
  if (part === "all") return state;
  return part === "status" ? { ...before, status: state.status } : { ...state, status: before.status };
}

/** A three-way merge of two changes to `base`, in which `later` wins. It also wins where it was `asked` for a value. */
function merge(base: unknown, earlier: unknown, later: unknown, asked?: unknown, name = ""): unknown {
  if (isDeepStrictEqual(base, earlier)) return later;
  // Of lists, only those that every kind has are merged by item, such as conditions.
  const [was, first, second, wanted] = [base, earlier, later, asked].map((value) =>
    fieldsOf(value, name, true),
  );
  if (first && second) {
    return rebuild(later, [...second.keys(), ...first.keys()], (field) =>
      merge(was?.get(field), first.get(field), second.get(field), wanted?.get(field), field),
    );
  }
  const isUndone = asked !== undefined && !contains(earlier, asked);
  return isDeepStrictEqual(base, later) && !isUndone ? earlier : later;
}
