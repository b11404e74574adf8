// Judges each write to the cluster, in etcd's order: nothing is deleted, dropped or overwritten that should stay.
import type { Violation } from "./converged.js";
import { FINALIZER, isSoft, keyOf, stampOf, TAKEN } from "./objects.js";
import { ADOPT, receiptFor, Receipts } from "./other-writes.js";

const losesFinalizer = (before, after) =>
  [FINALIZER, ...ADOPT.finalizers].some(
    (name) => before?.metadata.finalizers?.includes(name) && !after?.metadata.finalizers?.includes(name),
  );
const hasRival = (object) => object.status?.conditions?.some(({ type }) => type === "Rival") ?? false;
const ownerOf = (object) => object.metadata.ownerReferences?.[0].uid;

export class WriteChecker {
  /** The uids of the objects that users or the garbage collector have set out to delete. */
  readonly deletedByOthers = new Set<string>();
  /** By a Widget's uid, each spec that it has had. */
  readonly #specs = new Map<string, any[]>();
  readonly #gone = new Set<string>();
  readonly #receipts = new Receipts();
  /** The children that have lost an owner by being orphaned, as "child owner". */
  readonly #orphaned = new Set<string>();
  /** A run that began before etcd was restored may write back what it read then. */
  #wasRestored = false;

  /** `before` is undefined for a new object, and `after` for a deleted one. */
  check(before, after): Violation | undefined {
    const { kind, metadata } = after ?? before;
    const [guarantee, text] =
      (kind === "Widget" ? this.#ofWidget(before, after) : this.#ofChild(before, after)) ?? [];
    return (
      guarantee && {
        guarantee,
        key: keyOf(metadata.name),
        text: `${kind} ${metadata.name} (${metadata.uid}) ${text}`,
      }
    );
  }

  /** `objects` are all that the cluster holds now. */
  etcdRestored(objects: any[]): void {
    const live = new Set(objects.map(({ metadata }) => metadata.uid));
    for (const uid of this.#specs.keys()) if (!live.has(uid)) this.#gone.add(uid);
    this.#orphaned.clear();
    this.#wasRestored = true;
  }

  /** The cluster has converged on `objects`, so nothing that came before excuses a write any more. */
  atRest(objects: any[]): void {
    for (const { kind, metadata, spec } of objects) {
      this.deletedByOthers.delete(metadata.uid);
      this.#gone.delete(metadata.uid);
      if (kind === "Widget") this.#specs.set(metadata.uid, [spec]);
    }
    this.#wasRestored = false;
  }

  #ofWidget(before, after): [number, string] | undefined {
    const { uid } = (after ?? before).metadata;
    if (after) this.#specs.set(uid, [...(this.#specs.get(uid) ?? []), after.spec]);
    else this.#gone.add(uid);
    const isFinalized =
      before?.metadata.annotations?.finalized || this.deletedByOthers.has(uid) || this.#wasRestored;
    if (losesFinalizer(before, after) && !isFinalized && !isDeleteRace(before, after))
      return [1, "lost its finalizer before finalize had run"];
    if (before && after && hasRival(before) && !hasRival(after) && !this.#wasRestored)
      return [11, "lost another controller's condition"];
  }

  #ofChild(before, after): [number, string] | undefined {
    if ((after ?? before).kind === "Pod") return undefined;
    if (receiptFor(after ?? before)) return this.#ofReceipt(before, after);
    if (!before) return undefined;
    const { name, uid } = before.metadata;
    if (name.startsWith(TAKEN.name)) return [11, "belongs to another controller, and was written"];
    if (!after) return this.deletedByOthers.has(uid) ? undefined : this.#ofDelete(before);
    if (before.data?.password !== after.data?.password && !this.#wasRestored)
      return [11, "was given a new password"];
    if (ownerOf(before) && !ownerOf(after)) this.#orphaned.add(`${uid} ${ownerOf(before)}`);
    if (this.#orphaned.has(`${uid} ${ownerOf(after)}`) && !this.#wasRestored)
      return [11, "was orphaned, and has its owner back"];
  }

  /** Pruning never takes what was created. */
  #ofReceipt(before, after): [number, string] | undefined {
    if (after) return void this.#receipts.add(after);
    const mayGo =
      this.#receipts.remove(before) || this.#gone.has(before.data.text.split(" ")[0]) || this.#wasRestored;
    return mayGo ? undefined : [7, "was created once, and then deleted"];
  }

  /** Sluice may delete a child that its owner has stopped asking for, and a soft-owned child whose owner is gone. */
  #ofDelete(child): [number, string] | undefined {
    const stamp = stampOf(child);
    if (stamp?.by !== "function") return [11, "was deleted, though Sluice never wrote it"];
    const { owner, part, serial } = stamp;
    if (isSoft(part) ? this.#gone.has(owner) : !ownerOf(child))
      return isSoft(part) ? undefined : [11, "was orphaned, and then deleted"];
    const specs = this.#specs.get(owner) ?? [];
    const since = specs.slice(
      Math.max(
        0,
        specs.findIndex((spec) => `${spec.serial}` === serial),
      ),
    );
    const wasDropped = (this.#wasRestored ? specs : since).some(
      (spec) => spec.selfDelete || !spec.parts.includes(part),
    );
    return wasDropped ? undefined : [7, "was deleted, though its owner wants it"];
  }
}

/** A delete that the API server began before the finalizer came removes the object at once. No client can prevent it. */
export function isDeleteRace(before, after): boolean {
  return !after && !before.metadata.deletionTimestamp;
}
