// The children that an external function is shown, and those that it asks for.
import { KindMissingError, messageOf } from "../api/errors.js";
import { kindId, type KubeObject, type Manifest, objectId, refOf, sameKind } from "../api/objects.js";
import { ANNOTATION_PREFIX, controllerOf, isMarked, markOf } from "../protocol/marks.js";
import { prepare } from "../runtime/manifest.js";
import type { SharedSession } from "../runtime/shared-session.js";
import { plain } from "../util/terminal.js";
import { badReply } from "./reply.js";

/** Holds the primary's uid, so that a list brings only its children. */
const OWNER_LABEL = `${ANNOTATION_PREFIX}owner-uid`;

/** In a fixed order, and never older than the key's own writes. */
export async function currentChildren(
  session: SharedSession,
  { metadata: { uid } }: KubeObject,
  signal: AbortSignal,
): Promise<KubeObject[]> {
  const { fn, env, ledger, memo } = session;
  // A program that did not see an earlier operator's children would make them anew, passwords and all.
  const adopts = Boolean(fn.adopt?.managers.length);
  const selector = adopts ? "" : `${OWNER_LABEL}=${uid}`;
  const found = new Map<string, KubeObject>();
  const consider = (object: KubeObject | undefined): void => {
    if (!object || controllerOf(object.metadata)?.uid !== uid) return;
    const ref = refOf(object);
    // Another function may have children under the same primary.
    const isAdoptable = adopts && !isMarked(object.metadata);
    if (!markOf(object.metadata, fn) && !ledger.known(ref)?.applied && !isAdoptable) return;
    ledger.suspect(ref, { soft: false, owner: uid });
    ledger.note(ref, object);
    found.set(objectId(ref), object);
  };

  // Only a run that came to its end has surely left every child in the memo.
  const remembered = ledger.trusted && memo?.uid === uid && memo.last.outcome === "reconciled";
  const known = [...(memo?.objects.filter(({ version }) => version) ?? []), ...ledger.children()];
  const refs = new Map(known.map(({ ref }) => [objectId(ref), ref]));
  for (const kind of fn.owns) {
    try {
      if (!remembered) {
        const { namespaced } = await env.api.resource(kind, signal);
        const namespace = namespaced ? session.ref.namespace : "";
        (await env.api.list(kind, { namespace, selector, signal })).forEach(consider);
      }
      for (const [id, ref] of refs) {
        if (sameKind(kind, ref) && !found.has(id))
          consider(await ledger.peek({ ...ref, apiVersion: kind.apiVersion }, signal));
      }
    } catch (error) {
      // A kind whose CRD is not installed has no children. By name, as the run may be another copy's of this package.
      if ((error as Error).name !== KindMissingError.name) throw error;
    }
  }
  return [...found.keys()].sort().map((id) => session.handOut(found.get(id)!));
}

/** Makes each of a reply's children ready to apply, or throws if any one would be refused on this side. */
export async function checkedChildren(
  session: SharedSession,
  primary: KubeObject,
  given: Manifest[],
  signal: AbortSignal,
): Promise<Manifest[]> {
  const children = new Map<string, Manifest>();
  for (const [index, child] of given.entries()) {
    const refuse = (problem: string): Error => badReply(`children[${index}]: ${plain(problem)}`);
    if (!session.fn.owns.some((kind) => sameKind(kind, child)))
      throw refuse(`${kindId(child)} is not in the function's "owns"`);
    const ref = await session.locate(child, child.metadata, signal);
    const id = objectId(ref);
    if (id === objectId(session.ref)) throw refuse(`${id} is the primary itself`);
    if (children.has(id)) throw refuse(`${id} is there twice`);
    if (session.ref.namespace && ref.namespace !== session.ref.namespace)
      throw refuse(`${id} is not in the primary's namespace`);

    // A program may hand back a child as it got it. What the API server wrote there is not to be applied.
    const { status, metadata, ...body } = child;
    const { name, namespace, annotations, finalizers, ownerReferences } = metadata;
    const labels = { ...metadata.labels, [OWNER_LABEL]: primary.metadata.uid };
    const manifest = {
      ...body,
      metadata: { name, namespace, labels, annotations, finalizers, ownerReferences },
    };
    try {
      prepare(session, primary, manifest, ref, "controller");
    } catch (error) {
      throw refuse(messageOf(error));
    }
    children.set(id, manifest);
  }
  return [...children.values()];
}
