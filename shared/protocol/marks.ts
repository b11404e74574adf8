// How a child names its primary: by ownerReference, by Sluice's own mark, or both. Annotations get copied, and restored
// onto new objects, so a second annotation binds the mark to the very object that Sluice wrote.
import { z } from "zod";
import type { Patch } from "../api/context.js";
import { TerminalError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import { managersOf } from "../api/managed-fields.js";
import {
  kindId,
  type KubeObject,
  type Manifest,
  type Metadata,
  objectId,
  type ObjectRef,
  type OwnerReference,
  refOf,
  sameKind,
} from "../api/objects.js";
import { digest } from "../util/hash.js";
import { parseAs } from "../util/json.js";
import { fingerprints } from "./fingerprint.js";
import type { Entry } from "./memo.js";

export const ANNOTATION_PREFIX = "kube-sluice.dev/";
const MARK = `${ANNOTATION_PREFIX}owner`;

const CLAIM = `${ANNOTATION_PREFIX}claim`;

export const BINDING = `${ANNOTATION_PREFIX}owner-binding`;
/** The field manager of the writes that Sluice makes of its own accord. */
export const SLUICE_MANAGER = "sluice";
const MAX_MANAGER_LENGTH = 128;

const Place = z.object({ namespace: z.string(), name: z.string() });

/** Names a child's function and owner. It names the child too, so a copy under another name has no mark. */
const Mark = z.object({
  v: z.literal(1),
  function: z.string(),
  soft: z.boolean(),
  owner: Place.extend({ kind: z.string(), uid: z.string() }),
  child: Place,
  /** It comes from `ctx.create`, so no later run is expected to apply it. */
  created: z.literal(true).optional(),
});
type Mark = z.infer<typeof Mark>;

type Owner = Pick<SluiceFunction, "name" | "for">;
type Marked = Pick<Metadata, "name" | "namespace" | "annotations">;

function anyMarkOf({ name, namespace = "", annotations }: Marked): Mark | undefined {
  const text = annotations?.[MARK];
  const mark = text === undefined ? undefined : parseAs(Mark, text);
  return mark?.child.name === name && mark.child.namespace === namespace ? mark : undefined;
}

/** The mark that function `fn` put on an object of this name, if any. */
export function markOf(metadata: Marked, fn: Owner): Mark | undefined {
  const mark = anyMarkOf(metadata);
  return mark?.function === fn.name && mark.owner.kind === kindId(fn.for) ? mark : undefined;
}

/** A child's uid is known only once it exists, so this takes a write of its own. */
export function bindingFor({ metadata }: KubeObject, owner: string): string {
  return `${metadata.uid}/${owner}`;
}

export function bindingPatch(child: KubeObject, owner: string): Patch {
  return { metadata: { uid: child.metadata.uid, annotations: { [BINDING]: bindingFor(child, owner) } } };
}

export function isBinding(patch: Patch): boolean {
  const { metadata, ...rest } = patch as Partial<Manifest>;
  return Object.keys(rest).length === 0 && Object.keys(metadata?.annotations ?? {}).join() === BINDING;
}

/**
 * Whether `child` is the very object that `fn` wrote for the primary with the uid `owner`. Nothing else may be deleted.
 * `child` must come from the API server. `remembered` is the key's memo of it.
 */
export function wasWrittenFor(child: KubeObject, owner: string, fn: Owner, remembered?: Entry): boolean {
  const { uid, annotations, creationTimestamp } = child.metadata;
  if (remembered?.child?.owner === owner) {
    // An older memo has no uid. Its `shape` covers the child's uid, so a match proves as much.
    const isAsLeft = remembered.applied !== undefined && remembered.shape === fingerprints(child).shape;
    if (remembered.child.uid === uid || isAsLeft) return true;
  }
  const mark = markOf(child.metadata, fn);
  if (mark?.owner.uid !== owner) return false;
  if (annotations?.[BINDING] !== undefined) return annotations[BINDING] === bindingFor(child, owner);
  // The binding was never written. The API server still shows whether the function's own write created the object.
  // A replay has no managers, and takes the mark at its word.
  const [creator, how] = mark.created ? [createManagerOf(fn.name), "Update"] : [fn.name, "Apply"];
  return (
    managersOf(child)?.some(
      ({ manager, operation, time }) =>
        manager === creator && operation === how && time === creationTimestamp,
    ) ?? true
  );
}

/** Whether `child` names the primary with this uid as its owner, in the way that `soft` asks for. */
export function isChildOf({ metadata }: KubeObject, uid: string, fn: Owner, soft: boolean): boolean {
  if (!soft) return controllerOf(metadata)?.uid === uid;
  const mark = markOf(metadata, fn);
  return mark?.soft === true && mark.owner.uid === uid && !controllerOf(metadata);
}

/** Whether the controller of `child` is the primary, or an earlier object of its name and namespace. */
export function isControlledByName({ metadata }: KubeObject, primary: KubeObject): boolean {
  const { name, namespace = metadata.namespace } = primary.metadata;
  const controller = controllerOf(metadata);
  return controller?.name === name && sameKind(controller, primary) && namespace === metadata.namespace;
}

/** Whoever else owns `child`, in words. A copied mark is no claim: nobody would ever release it. */
export function rivalOf(
  child: KubeObject,
  manifest: Manifest,
  primary: KubeObject,
  fn: Owner,
): string | undefined {
  const controller = controllerOf(child.metadata);
  const isAskedFor = manifest.metadata.ownerReferences?.some(({ uid }) => uid === controller?.uid);
  if (controller && !isAskedFor && !isControlledByName(child, primary))
    return objectId({ ...controller, namespace: child.metadata.namespace ?? "" });

  // Any mark but a soft one only goes with an ownerReference, and stays behind when the child is orphaned.
  const mark = anyMarkOf(child.metadata);
  if (!mark?.soft) return undefined;
  const { kind, namespace, name, uid } = mark.owner;
  const own = refOf(primary);
  const binding = child.metadata.annotations?.[BINDING];
  const isCopy = binding !== undefined && binding !== bindingFor(child, uid);
  if (isCopy || (kind === kindId(fn.for) && namespace === own.namespace && name === own.name))
    return undefined;
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}

/**
 * Whether `child` names the primary, in any way. An earlier primary of the same name counts, since a restore gives
 * the primary a new uid.
 */
export function belongsTo(child: KubeObject, primary: KubeObject, fn: Owner): boolean {
  const { namespace, name } = refOf(primary);
  const owner = markOf(child.metadata, fn)?.owner;
  const keyManager = keyManagerOf(fn.name, refOf(primary));
  return (
    child.metadata.annotations?.[CLAIM] === claimOf(child, primary, fn) ||
    isControlledByName(child, primary) ||
    (owner?.namespace === namespace && owner.name === name) ||
    (managersOf(child)?.some(({ manager }) => manager === keyManager) ?? false)
  );
}

/** Unlike an ownerReference or a field manager, a claim survives a restore. It never leads to a delete. */
export function addClaim(child: Manifest, primary: KubeObject, fn: Owner): void {
  child.metadata.annotations = { ...child.metadata.annotations, [CLAIM]: claimOf(child, primary, fn) };
}

function claimOf(child: Manifest, primary: KubeObject, fn: Owner): string {
  return `${fn.name}, for ${objectId(refOf(primary))}, on ${objectId(refOf(child))}`;
}

/** The field manager of `ctx.create`. It is not the function's own, so that a later apply removes none of its fields. */
export function createManagerOf(fn: string): string {
  return `${fn}-create`;
}

/** The field manager for objects that have no owner. Several keys may each apply a part of one. */
export function keyManagerOf(fn: string, { namespace, name }: ObjectRef): string {
  const manager = `${fn}/${namespace}/${name}`;
  const fits = manager.length <= MAX_MANAGER_LENGTH && /^[!-~]+$/.test(manager);
  return fits ? manager : `${fn}/${digest(manager)}`;
}

/** The key of `fn` that `manager` is the field manager of. "unknown" if its name was too long to be kept. */
export function keyOfManager(
  fn: string,
  manager: string,
): { namespace: string; name: string } | "unknown" | undefined {
  const [prefix, namespace, name] = manager.split("/");
  if (prefix !== fn || namespace === undefined) return undefined;
  return name === undefined ? "unknown" : { namespace, name };
}

export function isMarked({ annotations }: Marked): boolean {
  return annotations?.[MARK] !== undefined;
}

export function controllerOf({
  ownerReferences,
}: Pick<Metadata, "ownerReferences">): OwnerReference | undefined {
  return ownerReferences?.find(({ controller }) => controller);
}

export function addMark(
  { metadata }: Manifest,
  primary: KubeObject,
  fn: Owner,
  soft: boolean,
  created?: true,
): void {
  const { namespace = "", name, uid } = primary.metadata;
  const child = { namespace: metadata.namespace ?? "", name: metadata.name };
  const mark: Mark = {
    v: 1,
    function: fn.name,
    soft,
    owner: { kind: kindId(fn.for), namespace, name, uid },
    child,
    created,
  };
  metadata.annotations = { ...metadata.annotations, [MARK]: JSON.stringify(mark) };
}

export function removeMark({ metadata }: Manifest): void {
  delete metadata.annotations?.[MARK];
}

/** The garbage collector takes an owner in another namespace for absent, so such a reference is refused. */
export function refuseDistantOwner(child: Manifest, primary: KubeObject): void {
  const { namespace, uid } = primary.metadata;
  const owned = child.metadata.ownerReferences?.some((owner) => owner.uid === uid);
  if (owned && namespace && child.metadata.namespace !== namespace) {
    throw new TerminalError(
      `${objectId(refOf(child))} cannot have an ownerReference to ${objectId(refOf(primary))}, ` +
        `which is not in its namespace: apply it with { owner: "soft" } or { owner: "none" }, and copy no ownerReferences`,
    );
  }
}

export function addController(child: Manifest, primary: KubeObject): void {
  const { name, uid } = primary.metadata;
  const others = child.metadata.ownerReferences?.filter((owner) => owner.uid !== uid) ?? [];
  const { apiVersion, kind } = primary;
  child.metadata.ownerReferences = [
    ...others,
    { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true },
  ];
}

export function finalizerOf(fn: string): string {
  return `${ANNOTATION_PREFIX}${fn}`;
}
