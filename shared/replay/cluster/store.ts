// The objects of a replay, as the input and the functions change them. A stored object is only ever replaced.
import { hash } from "node:crypto";
import { terminating } from "../../adapters/memory/kube/rules.js";
import type { DeleteOptions } from "../../api/context.js";
import { kindId, type KindRef, type KubeObject, objectId, type ObjectRef, refOf } from "../../api/objects.js";
import type { Cached } from "../../ports/cache.js";
import { standInSuffix } from "../../runtime/create.js";
import type { Given } from "../../runtime/progress.js";
import type { Changed, Covered } from "../capture/records.js";
import { follow, shows, type Slot } from "./histories.js";
import type { Kinds } from "./kinds.js";

export interface Surroundings {
  now(): number;
  /** Is told of each change. `after` is undefined if the object has gone. */
  changed?(before: KubeObject | undefined, after: KubeObject | undefined): void;
  /** The input's next event of the object, if it comes soon. `take` says that it is dealt with. */
  upcoming?(id: string): { record: Changed; take(known: boolean): void } | undefined;
  /** The ids of the objects that the input has further events of. */
  upcomingIds?(): Iterable<string>;
  /** Whether this finalizer is for a replayed function to remove. */
  finalizes?(finalizer: string, object: KubeObject): boolean;
}

export class Store {
  readonly #slots = new Map<string, Map<string, Slot>>();
  /** By their owner's uid, the objects that only the replay has. The input says what becomes of the others. */
  readonly #dependents = new Map<string, Map<string, ObjectRef>>();
  /** The ids that `nameSuffix` has given out. */
  readonly #generated = new Set<string>();
  #gone: ObjectRef[] = [];
  #takesEchoes = true;

  constructor(
    readonly kinds: Kinds,
    private readonly around: Surroundings,
  ) {}

  slot(ref: ObjectRef): Slot | undefined {
    return this.#slots.get(kindId(ref))?.get(`${ref.namespace}/${ref.name}`);
  }

  /** The input's newest state of the object with this `objectId`. */
  captured(id: string): KubeObject | undefined {
    const [kind = "", place = ""] = id.split(/ (.*)/s);
    return this.#slots.get(kind)?.get(place.includes("/") ? place : `/${place}`)?.captured;
  }

  cached(ref: ObjectRef): Cached | undefined {
    const { current, last, partial = false } = this.slot(ref) ?? {};
    const object = current ?? last;
    return object && { object, deleted: !current, partial };
  }

  /** Of one kind, or of all. */
  objects(kind?: KindRef): KubeObject[] {
    const groups = kind ? [this.#slots.get(kindId(kind))] : [...this.#slots.values()];
    return groups.flatMap((slots) => [...(slots?.values() ?? [])].flatMap(({ current }) => current ?? []));
  }

  /** The time, as the API server writes it. */
  timestamp(): string {
    return new Date(this.around.now()).toISOString().replace(/\.\d+/, "");
  }

  /** What a delete would leave of an object. */
  afterDelete(object: KubeObject, options?: DeleteOptions): KubeObject | undefined {
    return terminating(object, this.timestamp(), nextVersion(object.metadata.resourceVersion), options);
  }

  /** Whether the input's next event shows the object deleted, and still there. */
  isAboutToLinger(ref: ObjectRef): boolean {
    const next = this.around.upcoming?.(objectId(ref))?.record;
    return next?.type === "upsert" && next.object.metadata.deletionTimestamp !== undefined;
  }

  /** Takes the references to `owner` off its dependents, as the garbage collector would. */
  orphanDependents(owner: KubeObject): void {
    for (const object of this.objects()) {
      const { ownerReferences = [], ...metadata } = object.metadata;
      const others = ownerReferences.filter(({ uid }) => uid !== owner.metadata.uid);
      if (others.length === ownerReferences.length) continue;
      metadata.resourceVersion = nextVersion(metadata.resourceVersion);
      const kept = others.length > 0 ? { ...metadata, ownerReferences: others } : metadata;
      this.write(refOf(object), { ...object, metadata: kept });
    }
  }

  /** Completes a `generateName`: as the cluster did if the input is about to tell, and otherwise by counting. */
  nameSuffix(prefix: ObjectRef): string {
    const start = objectId(prefix);
    const take = (suffix: string): boolean => {
      const isFree =
        !this.#generated.has(start + suffix) && !this.slot({ ...prefix, name: prefix.name + suffix });
      if (isFree) this.#generated.add(start + suffix);
      return isFree;
    };
    for (const id of this.around.upcomingIds?.() ?? []) {
      const generateName =
        id.startsWith(start) && this.around.upcoming?.(id)?.record.object.metadata.generateName;
      const suffix = id.slice(start.length);
      if (generateName && suffix.length === standInSuffix(0).length && take(suffix)) return suffix;
    }
    let count = this.#generated.size + 1;
    while (!take(standInSuffix(count))) count++;
    return standInSuffix(count);
  }

  /** The uid that the cluster gave this object if the input is about to tell, since other objects will name it. */
  newUid(ref: ObjectRef): string {
    const { captured, last } = this.slot(ref) ?? {};
    const coming = this.around.upcoming?.(objectId(ref))?.record.object.metadata.uid;
    if (coming && coming !== captured?.metadata.uid && coming !== last?.metadata.uid) return coming;
    const hex = hash("sha256", JSON.stringify([objectId(ref), this.around.now(), last?.metadata.uid]));
    return hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  }

  /** Objects that are no longer covered are forgotten, not deleted. */
  cover(record: Covered): void {
    const slots = this.#slots.get(kindId(record.kind)) ?? new Map<string, Slot>();
    const covers = (key: string): boolean => this.kinds.covers(record.kind, key.slice(0, key.indexOf("/")));
    const before = [...slots.keys()].filter(covers);
    this.kinds.cover(record);
    for (const key of before) if (!covers(key)) slots.delete(key);
  }

  /** Takes in a state of the input. */
  ingest(record: Changed): void {
    const ref = refOf(record.object);
    const resource = this.kinds.resource(ref);
    resource.namespaced = ref.namespace !== "";
    const slot = this.#open(ref);
    if (record.type !== "delete")
      return this.#set(
        ref,
        slot,
        follow(slot, slot.current, this.#completed(record, ref, slot), resource.custom, false),
      );

    const { current, captured } = slot;
    slot.captured = undefined;
    slot.last ??= record.object;
    if (!current) return void this.#gone.push(ref);
    // The replay has put another object in its place.
    if (captured && current.metadata.uid !== captured.metadata.uid) return;
    const { metadata } = current;
    const finalizers = metadata.finalizers?.filter((name) => this.around.finalizes?.(name, current));
    if (!finalizers?.length) return this.#set(ref, slot, undefined);
    const { deletionTimestamp = this.timestamp() } = metadata;
    const resourceVersion = nextVersion(metadata.resourceVersion);
    this.#set(ref, slot, {
      ...current,
      metadata: { ...metadata, resourceVersion, finalizers, deletionTimestamp },
    });
  }

  /**
   * Stores a function's write, and gives the answer. If the input's next event shows the same write, that event is
   * the answer, with the version, uid and defaults that the real API server gave.
   */
  write(ref: ObjectRef, after: KubeObject | undefined): KubeObject | undefined {
    const slot = this.#open(ref);
    const upcoming = this.around.upcoming?.(objectId(ref));
    const { custom } = this.kinds.resource(ref);
    if (this.#takesEchoes && upcoming && shows(upcoming.record, slot.current, after, custom)) {
      upcoming.take(slot.captured !== undefined);
      if (!after) slot.captured = undefined;
      else after = follow(slot, after, upcoming.record, custom, true);
    }
    this.#set(ref, slot, after);
    return after;
  }

  /** No event of the input answers the writes that `write` makes. */
  async withoutEchoes<T>(write: () => Promise<T>): Promise<T> {
    this.#takesEchoes = false;
    try {
      return await write();
    } finally {
      this.#takesEchoes = true;
    }
  }

  /** Makes a write only if the input's next event shows it, so that versions stay those of the cluster. */
  follow(ref: ObjectRef, write: (object: KubeObject) => KubeObject): KubeObject {
    const current = this.slot(ref)!.current!;
    const after = write(current);
    const upcoming = this.around.upcoming?.(objectId(ref));
    const isShown = upcoming && shows(upcoming.record, current, after, this.kinds.resource(ref).custom);
    return (isShown && this.write(ref, after)) || current;
  }

  /** Notes which parts of a primary's status a replayed function gives. */
  claim(ref: ObjectRef, { status = {}, conditions }: Given): void {
    const slot = this.slot(ref);
    if (!slot?.current) return;
    const claim = (slot.claim ??= { fields: new Set(), conditions: new Set() });
    if (this.kinds.resource(ref).custom) claim.fields.add("observedGeneration");
    for (const field of Object.keys(status)) claim.fields.add(field);
    for (const { type } of conditions) claim.conditions.add(type);
  }

  /** Frees what is left of deleted objects. Call it when no key is waiting to hear of them. */
  sweep(): void {
    if (this.#gone.length === 0) return;
    for (const ref of this.#gone) {
      const slot = this.slot(ref);
      if (!slot?.current && !slot?.captured)
        this.#slots.get(kindId(ref))?.delete(`${ref.namespace}/${ref.name}`);
    }
    this.#gone = [];
  }

  #open(ref: ObjectRef): Slot {
    let slot = this.slot(ref);
    if (slot) return slot;
    const slots = this.#slots.get(kindId(ref)) ?? new Map<string, Slot>();
    this.#slots.set(kindId(ref), slots.set(`${ref.namespace}/${ref.name}`, (slot = {})));
    return slot;
  }

  /** A manifest that was never stored gets what the API server would give it. */
  #completed(record: Changed, ref: ObjectRef, { captured }: Slot): Changed {
    const { object } = record;
    const { uid, resourceVersion } = object.metadata;
    if (uid && resourceVersion) return record;
    const metadata = {
      ...(this.kinds.hasGeneration(object) && { generation: 1 }),
      ...object.metadata,
      uid: uid || (captured?.metadata.uid ?? this.newUid(ref)),
      resourceVersion: resourceVersion || nextVersion(captured?.metadata.resourceVersion),
    };
    return { ...record, object: { ...object, metadata } };
  }

  #set(ref: ObjectRef, slot: Slot, after: KubeObject | undefined): void {
    const before = slot.current;
    if (before === after) return;
    slot.current = after;
    slot.last = after ? undefined : before;
    for (const { uid } of (this.#dependents.size > 0 && before?.metadata.ownerReferences) || []) {
      const dependents = this.#dependents.get(uid);
      if (dependents?.delete(objectId(ref)) && dependents.size === 0) this.#dependents.delete(uid);
    }
    for (const { uid } of (!slot.captured && after?.metadata.ownerReferences) || [])
      this.#dependents.set(
        uid,
        (this.#dependents.get(uid) ?? new Map<string, ObjectRef>()).set(objectId(ref), ref),
      );
    this.around.changed?.(before, after);
    if (after) return;

    slot.managers = slot.toAdopt = slot.claim = slot.partial = undefined;
    this.#gone.push(ref);
    for (const child of [...(this.#dependents.get(before!.metadata.uid)?.values() ?? [])]) {
      const orphan = this.slot(child);
      if (orphan?.current?.metadata.ownerReferences?.length === 1)
        this.#set(child, orphan, this.afterDelete(orphan.current));
    }
  }
}

/** The replay's own versions have a dot, so that none is ever taken for one of the cluster's. */
export function nextVersion(version = "0"): string {
  const [captured, writes = 0] = version.split(".");
  return `${captured}.${Number(writes) + 1}`;
}
