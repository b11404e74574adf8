// Kubernetes objects as they travel: plain JSON, with no field renamed and no Date.

/** Names a kind, as in any manifest. */
export interface KindRef {
  readonly apiVersion: string;
  readonly kind: string;
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** Metadata of a stored object. `managedFields` is never present. */
export interface Metadata {
  name: string;
  generateName?: string;
  /** Absent on cluster-scoped objects. */
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
}

/** A stored object of any kind. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  [field: string]: unknown;
}

/** An object to write. */
export interface Manifest extends KindRef {
  metadata: Partial<Metadata> & { name: string };
  [field: string]: unknown;
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** What discovery says of a kind. */
export interface Resource {
  plural: string;
  namespaced: boolean;
  statusSubresource: boolean;
  /** False for the kinds built into Kubernetes. */
  custom: boolean;
}

/** Names one object. `namespace` is "" at cluster scope. */
export interface ObjectRef extends KindRef {
  readonly namespace: string;
  readonly name: string;
}

/** The API group of a kind; "" for the core group. */
export function groupOf({ apiVersion }: KindRef): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** Ids are keys of maps all over, and a string that is built again has to be hashed again. So the latest are kept. */
const kindIds = new Map<string, { apiVersion: string; id: string }>();
const MAX_KIND_IDS = 1000;
let latest: (ObjectRef & { id: string }) | undefined;

/** A kind's identity, which leaves out the version: `Deployment.apps`, `ConfigMap`. */
export function kindId(kind: KindRef): string {
  const known = kindIds.get(kind.kind);
  if (known && known.apiVersion === kind.apiVersion) return known.id;
  const group = groupOf(kind);
  const id = group ? `${kind.kind}.${group}` : kind.kind;
  if (kindIds.size >= MAX_KIND_IDS) kindIds.clear();
  kindIds.set(kind.kind, { apiVersion: kind.apiVersion, id });
  return id;
}

export function sameKind(a: KindRef, b: KindRef): boolean {
  return a.kind === b.kind && (a.apiVersion === b.apiVersion || groupOf(a) === groupOf(b));
}

export function isSecret(kind: KindRef): boolean {
  return kind.kind === "Secret" && kind.apiVersion === "v1";
}

export function refOf({
  apiVersion,
  kind,
  metadata,
}: Pick<Manifest, "apiVersion" | "kind" | "metadata">): ObjectRef {
  return { apiVersion, kind, namespace: metadata.namespace ?? "", name: metadata.name };
}

/** An object's identity, fit for a message too: `Deployment.apps default/web`. */
export function objectId(ref: ObjectRef): string {
  const { apiVersion, kind, namespace, name } = ref;
  if (
    !latest ||
    latest.name !== name ||
    latest.namespace !== namespace ||
    latest.kind !== kind ||
    latest.apiVersion !== apiVersion
  )
    latest = {
      apiVersion,
      kind,
      namespace,
      name,
      id: `${kindId(ref)} ${namespace ? `${namespace}/` : ""}${name}`,
    };
  return latest.id;
}

/** Whether resourceVersion `a` comes before `b`. Only decimal versions have an order. */
export function isOlder(a: string, b: string): boolean {
  if (!/^\d+$/.test(a) || !/^\d+$/.test(b)) return false;
  return a.length === b.length ? a < b : a.length < b.length;
}

/** Whether `a` is known to be `b` or later. Of two different versions without an order, neither is. */
export function hasReached(a: string, b: string): boolean {
  return a === b || isOlder(b, a);
}

/** A time as Kubernetes writes it: to the second. */
export function kubeTime(time: Date): string {
  return time.toISOString().replace(/\.\d+/, "");
}
