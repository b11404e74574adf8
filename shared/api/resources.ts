// How the API server serves a kind, for code that has no cluster to ask: manifests and replay.
import { isDefinedKind, pluralOf } from "./kind.js";
import { groupOf, type KindRef } from "./objects.js";
import { typedResourceOf } from "./typed-kind.js";

/** By group. "^" marks a cluster-scoped kind, and "+" one with a status subresource. */
const BUILT_IN: Record<string, string> = {
  "": `Binding ^ComponentStatus ConfigMap Endpoints Event LimitRange ^Namespace+ ^Node+ ^PersistentVolume+
    PersistentVolumeClaim+ Pod+ PodTemplate ReplicationController+ ResourceQuota+ Secret Service+ ServiceAccount`,
  apps: "ControllerRevision DaemonSet+ Deployment+ ReplicaSet+ StatefulSet+",
  autoscaling: "HorizontalPodAutoscaler+",
  batch: "CronJob+ Job+",
  policy: "PodDisruptionBudget+",
  "admissionregistration.k8s.io": `^MutatingAdmissionPolicy ^MutatingAdmissionPolicyBinding ^MutatingWebhookConfiguration
    ^ValidatingAdmissionPolicy+ ^ValidatingAdmissionPolicyBinding ^ValidatingWebhookConfiguration`,
  "apiextensions.k8s.io": "^CustomResourceDefinition+",
  "apiregistration.k8s.io": "^APIService+",
  "authentication.k8s.io": "^SelfSubjectReview ^TokenReview",
  "authorization.k8s.io":
    "LocalSubjectAccessReview ^SelfSubjectAccessReview ^SelfSubjectRulesReview ^SubjectAccessReview",
  "certificates.k8s.io": "^CertificateSigningRequest+ ^ClusterTrustBundle PodCertificateRequest+",
  "coordination.k8s.io": "Lease LeaseCandidate",
  "discovery.k8s.io": "EndpointSlice",
  "events.k8s.io": "Event",
  "flowcontrol.apiserver.k8s.io": "^FlowSchema+ ^PriorityLevelConfiguration+",
  "internal.apiserver.k8s.io": "^StorageVersion+",
  "networking.k8s.io": "^IPAddress Ingress+ ^IngressClass NetworkPolicy ^ServiceCIDR+",
  "node.k8s.io": "^RuntimeClass",
  "rbac.authorization.k8s.io": "^ClusterRole ^ClusterRoleBinding Role RoleBinding",
  "resource.k8s.io": "^DeviceClass ResourceClaim+ ResourceClaimTemplate ^ResourceSlice",
  "scheduling.k8s.io": "^PriorityClass",
  "storage.k8s.io":
    "^CSIDriver ^CSINode CSIStorageCapacity ^StorageClass ^VolumeAttachment+ ^VolumeAttributesClass",
  "storagemigration.k8s.io": "^StorageVersionMigration+",
};

/** Discovery does not tell, and neither does the suffix: gateway.networking.k8s.io is made of CRDs. */
export const isBuiltInGroup = (group: string): boolean => Object.hasOwn(BUILT_IN, group);

export interface KnownResource {
  plural: string;
  namespaced: boolean;
  statusSubresource: boolean;
  custom: boolean;
  /** The kind is not built in, defined or from `typedKind`, so the rest is only what is usual. */
  guessed: boolean;
}

export function resourceOf(kind: KindRef): KnownResource {
  const custom = !isBuiltInGroup(groupOf(kind));
  if (isDefinedKind(kind)) {
    const namespaced = kind.scope === "Namespaced";
    return { plural: kind.plural, namespaced, statusSubresource: true, custom, guessed: false };
  }
  const typed = typedResourceOf(kind);
  if (typed) return { ...typed, guessed: false };
  const entries = custom ? [] : BUILT_IN[groupOf(kind)]!.split(/\s+/);
  const entry = entries.find((each) => each.replace(/[+^]/g, "") === kind.kind);
  return {
    plural: entry === "Endpoints" ? "endpoints" : pluralOf(kind.kind.toLowerCase()),
    namespaced: !entry?.startsWith("^"),
    statusSubresource: entry?.endsWith("+") ?? true,
    custom,
    guessed: !entry,
  };
}
