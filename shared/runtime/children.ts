// Deleting children. The memo and events only ever name candidates: the object on the API server decides.
import { KindMissingError } from "../api/errors.js";
import { type KubeObject, objectId, type ObjectRef, sameKind } from "../api/objects.js";
import { controllerOf, markOf, wasWrittenFor } from "../protocol/marks.js";
import { remove } from "./removal.js";
import type { Session } from "./session.js";

/** Gives the uid of the primary on whose account `child` should go, if it should. */
type DeletionRule = (child: KubeObject) => string | undefined;

/** Tries every candidate, so that one that cannot be deleted does not keep the others. */
async function deleteEach(session: Session, refs: ObjectRef[], rule: DeletionRule): Promise<void> {
  const { fn, env, view, memo } = session;
  const remembered = new Map(
    refs.length > 0 ? memo?.objects.map((entry) => [objectId(entry.ref), entry]) : [],
  );
  const errors: unknown[] = [];
  for (const ref of refs) {
    try {
      const child = await read(session, ref);
      env.notes?.saw(ref, child);
      const owner = child && !child.metadata.deletionTimestamp ? rule(child) : undefined;
      if (child && owner && wasWrittenFor(child, owner, fn, remembered.get(objectId(ref)))) {
        const { uid, resourceVersion } = child.metadata;
        view.note(ref, child);
        await remove(session, { ...ref, apiVersion: child.apiVersion }, { uid, resourceVersion }, env.signal);
        env.log.info(`deleted ${objectId(ref)}`);
      } else if (owner && markOf(child!.metadata, fn)) {
        env.log.info(`kept ${objectId(ref)}: it has this function's mark, but may be restored or a copy`);
      }
      // An event can name an earlier owner. A soft child that is not due yet stays known, under the owner that it names.
      if (child && !owner) view.reassign(ref, softOwnerOf(session, child), wasCreated(session, child));
      else view.reassign(ref);
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

/** A kind that the API server no longer serves has no objects. */
function read({ fn, env }: Session, ref: ObjectRef): Promise<KubeObject | undefined> {
  const { apiVersion } = fn.owns.find((kind) => sameKind(kind, ref)) ?? ref;
  return env.api.get({ ...ref, apiVersion }, env.signal).catch((error: unknown) => {
    if (!(error instanceof KindMissingError)) throw error;
    return undefined;
  });
}

function wasCreated({ fn }: Session, child: KubeObject): true | undefined {
  return markOf(child.metadata, fn)?.created;
}

/**
 * Soft-owned children that were not made for the primary with this uid. No run adopts what `ctx.create` made, and this
 * primary may be its owner restored. So such a child is an orphan only when there is no primary at all.
 */
export function orphansOf({ view }: Session, uid: string | undefined): ObjectRef[] {
  return view
    .children()
    .filter(({ soft, owner, created }) => soft && owner !== uid && !(uid && created))
    .map(({ ref }) => ref);
}

/** Deletes the soft-owned children of the key's earlier primaries. `uid` is the present one's, if there is one, and must have come from the API server. */
export async function deleteOrphans(session: Session, uid: string | undefined): Promise<void> {
  await deleteEach(session, orphansOf(session, uid), (child) => {
    const owner = softOwnerOf(session, child);
    return owner === uid || (uid && wasCreated(session, child)) ? undefined : owner;
  });
}

/** The uid of the child's soft owner, if that is a primary of this key. */
function softOwnerOf({ fn, ref }: Session, { metadata }: KubeObject): string | undefined {
  const mark = markOf(metadata, fn);
  const isOfKey = mark?.soft && mark.owner.namespace === ref.namespace && mark.owner.name === ref.name;
  return isOfKey && !controllerOf(metadata) && !metadata.deletionTimestamp ? mark.owner.uid : undefined;
}

/** Deletes the children that this run did not apply, except those that `ctx.create` made. */
export async function prune(session: Session, uid: string): Promise<void> {
  const left = session.view
    .children()
    .flatMap(({ ref, created }) => (created || session.applied.has(objectId(ref)) ? [] : [ref]));
  await deleteEach(session, left, (child) => {
    const owner = controllerOf(child.metadata)?.uid ?? softOwnerOf(session, child);
    return owner === uid && !wasCreated(session, child) ? uid : undefined;
  });
}
