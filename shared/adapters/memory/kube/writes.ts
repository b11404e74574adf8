// What a create, an apply or a patch would make of a stored object and its `managedFields`. Nothing is stored here.
import type { Patch } from "../../../api/context.js";
import type { FieldManager } from "../../../api/managed-fields.js";
import {
  isSecret,
  type KubeObject,
  type Manifest,
  type Metadata,
  type ObjectRef,
  type Resource,
} from "../../../api/objects.js";
import type { WriteOptions } from "../../../ports/kube.js";
import { wireCopy } from "../../../util/json.js";
import { setOf } from "./field-trees.js";
import { isEmpty } from "./fields.js";
import { afterApply, afterUpdate, type Change, isEntryOf, ownable, type Writer } from "./managers.js";
import { TrackedOwnership } from "./ownership.js";
import { applied } from "./patches.js";
import {
  checkPreconditions,
  invalid,
  missing,
  patchedObject,
  type Preconditions,
  refusal,
  withEncodedData,
  writesStatus,
} from "./rules.js";
import { scaled, scalePathsOf } from "./scale.js";
import type { Schema } from "./schema.js";
import type { Stored } from "./storage.js";
import { refuseEmptied } from "./validation.js";

export interface WriteRequest {
  ref: ObjectRef;
  resource: Resource;
  schema: Schema;
  options: WriteOptions;
  time: string;
  stored: Stored | undefined;
}

export function create(request: WriteRequest, manifest: Manifest): Stored {
  const { ref, stored } = request;
  if (stored) throw refusal("create", ref, "it already exists", 409, "AlreadyExists");
  return updated(request, wireCopy(manifest) as KubeObject);
}

export function patch(request: WriteRequest, sent: Patch): Stored {
  const { ref, stored, options } = request;
  if (!stored) throw missing("patch", ref);
  if (options.subresource === "scale") {
    checkPreconditions("patch", stored.object, options.precondition ?? {});
    return updated(request, scaled(stored.object, sent, scalePathsOf(stored.object, request.resource)));
  }
  const next = patchedObject(ref, stored.object, wireCopy(sent));
  // A JSON Patch is guarded by its version alone, and a merge patch's own metadata overrules the precondition.
  const demanded = Array.isArray(sent)
    ? { uid: next.metadata.uid, resourceVersion: (options.precondition ?? next.metadata).resourceVersion }
    : { ...options.precondition, ...(sent.metadata as Preconditions | undefined) };
  checkIdentity("patch", request, demanded);
  return updated(request, next);
}

export function apply(request: WriteRequest, given: Manifest): Stored {
  const { ref, resource, schema, options, stored } = request;
  const manifest = wireCopy(given) as KubeObject;
  const demanded = { ...options.precondition, ...manifest.metadata };
  if (stored) checkIdentity("apply", request, demanded);
  else if (options.subresource) throw missing("apply", ref);
  else if (demanded.uid) throw refusal("apply", ref, "it no longer exists", 409);

  const writer = writerOf(options, "Apply");
  const managers = stored?.managers.length === 0 ? beforeFirstApply(request) : (stored?.managers ?? []);
  const previous = managers.find((entry) => isEntryOf(entry, writer))?.fieldsV1;
  const others = managers.flatMap((entry) => (isEntryOf(entry, writer) ? [] : [entry.fieldsV1]));
  const ownership = new TrackedOwnership(schema, previous, others);
  const object = applied(stored?.object, manifest, ownership, resource.custom) as KubeObject;
  const owned = ownable(manifest, partOf(request));
  if (resource.custom) refuseEmptied(object, schema, options.subresource ? "status" : "spec");
  return {
    object: normalized(request, object),
    managers: afterApply(managers, changeTo(request, writer, object), owned),
  };
}

function updated(request: WriteRequest, given: KubeObject): Stored {
  const { options, stored } = request;
  const { managedFields, ...metadata } = given.metadata as Metadata & { managedFields?: FieldManager[] };
  const object = normalized(request, { ...(isSecret(given) ? withEncodedData(given) : given), metadata });
  // A write to the object itself may replace its managers.
  const managers =
    managedFields?.length && !options.subresource
      ? managedFields.flatMap((entry) =>
          entry.fieldsV1 ? { ...entry, fieldsV1: setOf(entry.fieldsV1) } : [],
        )
      : stored?.managers;
  // An object that has no managers is not tracked until its next apply.
  if (managers?.length === 0) return { object, managers };
  const change = changeTo(request, writerOf(options, "Update"), object);
  return { object, managers: afterUpdate(managers ?? [], change) };
}

/** The first apply to an untracked object credits the fields that it finds to a manager of this name. */
function beforeFirstApply(request: WriteRequest): FieldManager[] {
  const { subresource } = request.options;
  const writer = writerOf({ manager: "before-first-apply", subresource }, "Update");
  return afterUpdate([], changeTo({ ...request, stored: undefined }, writer, request.stored!.object));
}

/** Another version is a conflict. Another uid is not: it counts as an attempt to change the uid. */
function checkIdentity(verb: string, request: WriteRequest, { uid, resourceVersion }: Preconditions): void {
  const { ref, resource, options, stored } = request;
  checkPreconditions(verb, stored!.object, { resourceVersion });
  // Of a write to a custom resource's status, the API server ignores the rest of the metadata.
  if (uid && uid !== stored!.object.metadata.uid && !(options.subresource && resource.custom))
    throw invalid(verb, ref, `its uid is not ${uid}, and cannot change`, "metadata.uid");
}

/** Fills in defaults, and leaves out the empty maps and lists that the API server does. */
function normalized({ ref, resource }: WriteRequest, given: KubeObject): KubeObject {
  const metadata = { ...given.metadata, namespace: ref.namespace || undefined };
  for (const field of ["labels", "annotations", "finalizers", "ownerReferences"] as const)
    if (field in metadata && isEmpty(metadata[field] ?? {})) metadata[field] = undefined;
  const object: KubeObject = { ...given, metadata };
  if (!resource.custom && isEmpty(object.data)) object.data = undefined;
  if (isSecret(ref)) object.type ??= "Opaque";
  return object;
}

function writerOf({ manager, subresource }: WriteOptions, operation: Writer["operation"]): Writer {
  return subresource ? { manager, operation, subresource } : { manager, operation };
}

function partOf({ resource, options }: WriteRequest): Parameters<typeof ownable>[1] {
  if (writesStatus(options.subresource)) return "status";
  return resource.statusSubresource ? "all but status" : "all";
}

function changeTo(request: WriteRequest, writer: Writer, object: KubeObject): Change {
  const { schema, time, stored } = request;
  const part = partOf(request);
  return { writer, time, schema, before: ownable(stored?.object, part), after: ownable(object, part) };
}
