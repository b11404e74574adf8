// Deleting children. The memo and events only ever name candidates: the object on the API server decides.
import { KindMissingError } from "../api/errors.js";
import { type KubeObject, objectId, type ObjectRef, sameKind } from "../api/objects.js";
import { controllerOf, markOf, wasWrittenFor } from "../protocol/marks.js";
import type { Session } from "./session.js";
import { remove } from "./writes.js";

/** Gives the uid of the primary on whose account `child` should go, if it should. */
type Verdict = (child: KubeObject) => string | undefined;

/** Tries every candidate, so that one that cannot be deleted does not keep the others. */
async function deleteEach(session: Session, refs: ObjectRef[], verdict: Verdict): Promise<void> {
  const { fn, env, view, memo } = session;
  const remembered = new Map(
    refs.length > 0 ? memo?.objects.map((entry) => [objectId(entry.ref), entry]) : [],
  );
  const errors: unknown[] = [];
  for (const ref of refs) {
    try {
      const child = await read(session, ref);
      const owner = child && !child.metadata.deletionTimestamp ? verdict(child) : undefined;
      if (child && owner && wasWrittenFor(child, owner, fn, remembered.get(objectId(ref)))) {
        const { uid, resourceVersion } = child.metadata;
        view.note(ref, child);
        await remove(session, { ...ref, apiVersion: child.apiVersion }, { uid, resourceVersion }, env.signal);
        env.log.info(`deleted ${objectId(ref)}`);
      } else if (owner && markOf(child!.metadata, fn)) {
        env.log.info(`kept ${objectId(ref)}: it has this function's mark, but may be restored or a copy`);
      }
      view.disown(ref);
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

/** Soft-owned children that were not made for the primary with this uid. */
export function orphansOf({ view }: Session, uid: string | undefined): ObjectRef[] {
  return view
    .children()
    .filter(({ soft, owner }) => soft && owner !== uid)
    .map(({ ref }) => ref);
}

/** Deletes the soft-owned children of the key's earlier primaries. `uid` is the present one's, if there is one, and must have come from the API server. */
export async function deleteOrphans(session: Session, uid: string | undefined): Promise<void> {
  const { fn, ref } = session;
  await deleteEach(session, orphansOf(session, uid), ({ metadata }) => {
    const mark = markOf(metadata, fn);
    const isOrphan =
      mark?.soft === true &&
      mark.owner.namespace === ref.namespace &&
      mark.owner.name === ref.name &&
      mark.owner.uid !== uid;
    return isOrphan && !controllerOf(metadata) ? mark.owner.uid : undefined;
  });
}

/** Deletes the children that this run did not apply. */
export async function prune(session: Session, uid: string): Promise<void> {
  const { fn, view } = session;
  const left = view
    .children()
    .filter(({ ref, soft, owner }) => !session.applied.has(objectId(ref)) && (!soft || owner === uid))
    .map(({ ref }) => ref);
  await deleteEach(session, left, ({ metadata }) => {
    const mark = markOf(metadata, fn);
    const owner = controllerOf(metadata)?.uid ?? (mark?.soft ? mark.owner.uid : undefined);
    return owner === uid ? uid : undefined;
  });
}
