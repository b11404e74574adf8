// One run's view of the cluster: where each read comes from, and what the run has seen and written.
//
// The memo lets a later event be skipped if it shows a state that the function has "seen". That holds only if every
// read that the run made of the object agrees with that state, or with one that the run's own writes led on from.
import type { SluiceFunction } from "../api/function.js";
import {
  hasReached,
  isOlder,
  type KindRef,
  type KubeObject,
  objectId,
  type ObjectRef,
  refOf,
  sameKind,
} from "../api/objects.js";
import type { Cache, Cached } from "../ports/cache.js";
import type { Clock } from "../ports/clock.js";
import type { KubeApi } from "../ports/kube.js";
import type { Notes } from "../ports/notes.js";
import { isUnwanted } from "../protocol/filters.js";
import { fingerprints } from "../protocol/fingerprint.js";
import { type ListScope, reaches, scopeTest } from "../protocol/lists.js";
import type { Entry } from "../protocol/memo.js";
import { declaredKinds } from "../protocol/subscription.js";
import { isMapped, wakesListers } from "./router.js";

/** How long a write is remembered while the cache has nothing of the object, as may be so for ever. */
const UNCACHED_WRITE_MS = 15 * 60_000;

const MAX_KEPT_OF_LIST = 100;

/** What this run knows of one object. It becomes an entry of the memo. */
interface Tracked extends Pick<Entry, "ref" | "applied" | "fields" | "written" | "child"> {
  /** The newest state known; undefined if the object does not exist. */
  object: KubeObject | undefined;
  /** The object changed under the run, so the function may have acted on an earlier state. */
  overtaken?: boolean;
  /** Only the primary's status did. That matters to a function that also watches its own kind. */
  statusOvertaken?: boolean;
}

export class RunView {
  readonly #before: Map<string, Entry>;
  readonly #tracked = new Map<string, Tracked>();
  readonly #declared: KindRef[];
  readonly #lists: { scope: ListScope; isInScope: (object: KubeObject) => boolean }[] = [];
  /** Listed objects that are not tracked. Most never need to be, and so stay out of the memo. */
  readonly #listed = new Map<string, KubeObject>();

  constructor(
    private readonly fn: SluiceFunction,
    private readonly primary: ObjectRef,
    private readonly ports: {
      api: KubeApi;
      cache: Cache;
      clock: Pick<Clock, "now">;
      notes?: Notes | undefined;
    },
    before: Entry[],
    /** False if the last run may have written more than `before` says. */
    readonly trusted: boolean,
  ) {
    this.#before = new Map(before.map((entry) => [objectId(entry.ref), entry]));
    this.#declared = declaredKinds(fn);
  }

  /** Only a change of a declared kind can wake a key. */
  isDeclared(kind: KindRef): boolean {
    return this.#declared.some((declared) => sameKind(declared, kind));
  }

  /** What is known of an object from this run, or else from earlier ones. */
  known(ref: ObjectRef): Entry | undefined {
    const tracked = this.#tracked.get(objectId(ref));
    return tracked ? entryOf(tracked) : this.#before.get(objectId(ref));
  }

  /** The newest state that this run has seen. */
  latest(ref: ObjectRef): KubeObject | undefined {
    const id = objectId(ref);
    return this.#tracked.get(id)?.object ?? this.#listed.get(id);
  }

  allObjects(): KubeObject[] {
    return [...this.#listed.values(), ...[...this.#tracked.values()].flatMap(({ object }) => object ?? [])];
  }

  /** The newest version of each object that the key has seen, in this run or the last. None if it saw it absent. */
  versions(): Pick<Entry, "ref" | "version">[] {
    const earlier = [...this.#before.values()].filter(
      ({ ref, version, seen }) => !this.hasRead(ref) && (version !== undefined || seen !== undefined),
    );
    const listed = [...this.#listed.values()].map((object) => ({ ref: refOf(object), object }));
    return [
      ...earlier,
      ...[...listed, ...this.#tracked.values()].map(({ ref, object }) => ({
        ref,
        version: object?.metadata.resourceVersion,
      })),
    ];
  }

  /** Whether this run has read the object, be it there or not. */
  hasRead(ref: ObjectRef): boolean {
    return this.#tracked.has(objectId(ref)) || this.#listed.has(objectId(ref));
  }

  /** Whether this run has found the object, status aside, otherwise than the last one left it. */
  hasChanged(ref: ObjectRef): boolean {
    return this.#before.get(objectId(ref))?.shape !== shapeOf(this.latest(ref));
  }

  /** The object, from the cache if that is at least as new as all that the key knows. Notes nothing. */
  async read(ref: ObjectRef, signal: AbortSignal, alreadyRead?: Cached): Promise<KubeObject | undefined> {
    if (this.trusted && this.isDeclared(ref)) {
      const cached = alreadyRead ?? (await this.ports.cache.get(ref));
      const whole =
        cached && !cached.deleted && !cached.partial && cached.object.apiVersion === ref.apiVersion;
      if (whole && this.#isCurrent(ref, cached.object)) return cached.object;
    }
    return this.ports.api.get(ref, signal);
  }

  /** What the cache has of the object, however old, and perhaps only its metadata. Notes nothing. */
  async cached(ref: ObjectRef): Promise<KubeObject | undefined> {
    const cached = this.isDeclared(ref) ? await this.ports.cache.get(ref) : undefined;
    return cached?.deleted ? undefined : cached?.object;
  }

  #isCurrent(ref: ObjectRef, { metadata }: KubeObject): boolean {
    const before = this.#before.get(objectId(ref));
    const wasRead = this.hasRead(ref);
    if (!wasRead && !before) return true;
    const version = wasRead ? this.latest(ref)?.metadata.resourceVersion : before?.version;
    return version !== undefined && hasReached(metadata.resourceVersion, version);
  }

  /** Notes a state that the function has read. If it had seen another, someone else has changed the object. */
  note(ref: ObjectRef, object: KubeObject | undefined): Tracked {
    this.ports.notes?.saw(ref, object);
    const tracked = this.#find(ref);
    if (!tracked) return this.#open(ref, object, this.#wasMissed(object));
    if (!isSameState(tracked.object, object)) {
      const [was, is] = [tracked.object, object].map((state) => state && fingerprints(state));
      if (was?.shape !== is?.shape) Object.assign(tracked, { overtaken: true, applied: undefined });
      else if (was?.whole !== is?.whole)
        tracked[objectId(ref) === objectId(this.primary) ? "statusOvertaken" : "overtaken"] = true;
    }
    return update(tracked, ref, object);
  }

  /** Notes a state that only Sluice has read, if it bears on what the function has seen. */
  noteInspected(ref: ObjectRef, object: KubeObject | undefined): void {
    if (this.hasRead(ref) || this.#wasMissed(object)) this.note(ref, object);
  }

  /**
   * Notes the answer to a write. With `explained`, the write is known to be all that changed the object since the
   * run last read it. Otherwise the answer may carry someone else's change along.
   */
  noteWrite(ref: ObjectRef, object: KubeObject | undefined, explained: boolean): Tracked {
    this.ports.notes?.wrote(ref, object);
    let tracked = this.#find(ref);
    if (!tracked) {
      tracked = this.#open(ref, object, !explained && this.#wasMissed(object));
    } else if (!isSameState(tracked.object, object)) {
      // A write that kept the version wrote nothing, and so explains no difference.
      const isNoOp = tracked.object?.metadata.resourceVersion === object?.metadata.resourceVersion;
      tracked.overtaken ||= !explained || isNoOp;
      if (shapeOf(tracked.object) !== shapeOf(object)) tracked.applied = undefined;
    }
    tracked.written = this.ports.clock.now();
    return update(tracked, ref, object);
  }

  /** Notes a list's result. It also says that no other object in its scope exists. */
  noteList(scope: ListScope, objects: KubeObject[], owner: string | undefined): void {
    const ids = new Set<string>();
    // In the memo, the audit can tell if their next change went unseen.
    const wakes = isMapped(this.fn, scope.kind) || wakesListers(this.fn, scope.kind);
    const isKept = wakes && objects.length <= MAX_KEPT_OF_LIST;
    for (const object of objects) {
      const ref = refOf(object);
      const id = objectId(ref);
      ids.add(id);
      this.ports.notes?.saw(ref, object);
      const isChild =
        this.isDeclared(ref) && object.metadata.ownerReferences?.some(({ uid }) => uid === owner);
      const isListedAgain = isSameState(this.#listed.get(id), object);
      if (isChild || isKept || this.#before.has(id) || (this.hasRead(ref) && !isListedAgain))
        this.note(ref, object);
      else if (!isListedAgain && this.#wasMissed(object)) this.note(ref, object);
      else if (this.isDeclared(ref)) this.#listed.set(id, object);
    }
    if (!this.isDeclared(scope.kind)) return;
    const isInScope = scopeTest(scope);
    for (const object of this.allObjects())
      if (!ids.has(objectId(refOf(object))) && isInScope(object)) this.runAgainFor(refOf(object));
    this.#lists.push({ scope, isInScope });
  }

  /** Lets the event of the object's newest state wake the key, although this run knows of that state. */
  runAgainFor(ref: ObjectRef): void {
    const tracked = this.#find(ref);
    if (tracked) tracked.overtaken = true;
  }

  /** Whether an earlier list of this run would have had an object that the run now meets for the first time. */
  #wasMissed(object: KubeObject | undefined): boolean {
    return object !== undefined && this.#lists.some(({ isInScope }) => isInScope(object));
  }

  #find(ref: ObjectRef): Tracked | undefined {
    const id = objectId(ref);
    const listed = this.#listed.get(id);
    this.#listed.delete(id);
    return listed ? this.#open(ref, listed, false) : this.#tracked.get(id);
  }

  #open(ref: ObjectRef, object: KubeObject | undefined, overtaken: boolean): Tracked {
    const { applied, fields, child, shape, written } = this.#before.get(objectId(ref)) ?? {};
    const isIntact = object && applied !== undefined && fingerprints(object).shape === shape;
    const tracked = {
      ref,
      object,
      child,
      written,
      fields,
      applied: isIntact ? applied : undefined,
      overtaken,
    };
    this.#tracked.set(objectId(ref), tracked);
    return update(tracked, ref, object);
  }

  /** Remembers a child that an event has revealed, such as one made by a run that crashed. */
  suspect(ref: ObjectRef, child: NonNullable<Entry["child"]>): void {
    const known = this.#before.get(objectId(ref));
    const { uid, created } = known?.child?.owner === child.owner ? known.child : {};
    this.#before.set(objectId(ref), { ref, ...known, child: { ...child, uid, created } });
  }

  /** Takes an object off the list of children or, given a `softOwner`, corrects whose child it is. */
  reassign(ref: ObjectRef, softOwner?: string, created?: true): void {
    const known = this.#tracked.get(objectId(ref)) ?? this.#before.get(objectId(ref));
    const uid = known?.child?.owner === softOwner ? known?.child?.uid : undefined;
    if (known) known.child = softOwner ? { soft: true, owner: softOwner, uid, created } : undefined;
  }

  children(): { ref: ObjectRef; soft: boolean; owner: string; created?: true | undefined }[] {
    return [...new Map<string, Tracked | Entry>([...this.#before, ...this.#tracked]).values()].flatMap(
      ({ ref, child }) => (child ? [{ ref, ...child }] : []),
    );
  }

  /** What the next run should know. `keepChildren` keeps those that this run left alone, to be pruned later. */
  async entries(keepChildren: boolean): Promise<Entry[]> {
    const entries = [...this.#tracked.values()]
      .filter(({ ref, applied, fields, child }) => this.isDeclared(ref) || applied || fields || child)
      .map((one): Entry =>
        one.object && isUnwanted(this.fn, one.object) ? { ...entryOf(one), unsent: true } : entryOf(one),
      );
    for (const [id, entry] of this.#before) {
      if (this.#tracked.has(id)) continue;
      const { read, ...kept } = entry;
      // A list that lacked the object has seen something else than the entry says.
      if (entry.version !== undefined && this.#lists.some(({ scope }) => reaches(scope, entry.ref)))
        kept.seen = false;
      const isChild = entry.child && (keepChildren || entry.child.soft);
      if (isChild || (entry.written && this.isDeclared(entry.ref) && (await this.#cacheIsBehind(entry))))
        entries.push(kept);
    }
    return entries;
  }

  async #cacheIsBehind({ ref, version, written = 0 }: Entry): Promise<boolean> {
    const cached = await this.ports.cache.get(ref);
    if (cached && version === undefined) return !cached.deleted;
    const [has, wrote] = [cached?.object.metadata.resourceVersion ?? "", version ?? ""];
    if (cached && hasReached(has, wrote)) return false;
    // An earlier state may still be on its way to a cache that has none, or one whose version has no order.
    return isOlder(has, wrote) || this.ports.clock.now() - written < UNCACHED_WRITE_MS;
  }
}

function update(tracked: Tracked, ref: ObjectRef, object: KubeObject | undefined): Tracked {
  return Object.assign(tracked, { ref, object }, !object && { child: undefined, fields: undefined });
}

/** Two absences count as the same. The version is not enough, since it can come round again after etcd is restored. */
function isSameState(a: KubeObject | undefined, b: KubeObject | undefined): boolean {
  if (!a || !b || a === b) return a === b;
  return (
    a.metadata.resourceVersion === b.metadata.resourceVersion &&
    fingerprints(a).whole === fingerprints(b).whole
  );
}

function shapeOf(object: KubeObject | undefined): string | undefined {
  return object && fingerprints(object).shape;
}

function entryOf({
  ref,
  applied,
  fields,
  written,
  child,
  object,
  overtaken,
  statusOvertaken,
}: Tracked): Entry {
  const { shape, whole } = object ? fingerprints(object) : {};
  const version = object?.metadata.resourceVersion;
  const seen = !overtaken;
  return {
    ref,
    child,
    written,
    applied,
    fields,
    version,
    shape,
    whole: statusOvertaken ? undefined : whole,
    seen,
  };
}
