// The subresource "scale", as pure functions: a view of an object that shows, and can change, only its replicas.
import type { Patch, Scale } from "../../../api/context.js";
import { definitionOf } from "../../../api/kind.js";
import { kindId, type KindRef, type KubeObject, refOf, type Resource } from "../../../api/objects.js";
import { isRecord } from "../../../util/json.js";
import { patched } from "./patches.js";
import { checkPreconditions, invalid, patchedObject, refusal } from "./rules.js";

/** Where a kind keeps its replicas, as a CRD says it. */
export interface ScalePaths {
  spec: string;
  status: string;
}

const USUAL: ScalePaths = { spec: ".spec.replicas", status: ".status.replicas" };
const BUILT_IN = ["Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "ReplicationController"];

/** Throws for a built-in kind that does not scale. A custom kind that says nothing is taken to have the usual paths. */
export function scalePathsOf(object: KubeObject, { custom }: Resource): ScalePaths {
  if (!custom && !BUILT_IN.includes(kindId(object)))
    throw refusal("patch the scale of", refOf(object), "it has no scale subresource", 405);
  const definition: (KindRef & { scale?: ScalePaths }) | undefined = definitionOf(object);
  return definition?.scale ?? USUAL;
}

const stepsOf = (path: string): string[] => path.split(".").slice(1);

export function scaleOf(object: KubeObject, paths: ScalePaths): Scale {
  const countAt = (path: string): number =>
    Number(stepsOf(path).reduce<unknown>((part, name) => (isRecord(part) ? part[name] : 0), object) ?? 0);
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata;
  const replicas = countAt(paths.spec);
  return {
    apiVersion: "autoscaling/v1",
    kind: "Scale",
    metadata: { name, ...(namespace && { namespace }), uid, resourceVersion, creationTimestamp },
    spec: replicas ? { replicas } : {},
    status: { replicas: countAt(paths.status) },
  };
}

/** The object after a patch of its Scale. */
export function scaled(object: KubeObject, patch: Patch, paths: ScalePaths): KubeObject {
  const before = scaleOf(object, paths);
  const { metadata, spec } = patchedObject(refOf(before), before, patch) as Partial<Scale>;
  checkPreconditions("patch the scale of", object, metadata ?? {});
  const replicas = spec?.replicas ?? 0;
  if (!Number.isInteger(replicas) || replicas < 0)
    throw invalid("patch the scale of", refOf(object), "replicas must be 0 or more", "spec.replicas");
  const change = stepsOf(paths.spec).reduceRight<unknown>((inner, name) => ({ [name]: inner }), replicas);
  return patched(object, change as Patch) as KubeObject;
}
