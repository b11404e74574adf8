// Types of the stable built-in kinds. They come from client-node's models, of which no code is loaded.
import type * as k8s from "@kubernetes/client-node/dist/gen/models/all.js";

type Dashed<Name> = Name extends `${infer Word}_${infer Rest}` ? `${Word}-${Dashed<Rest>}` : Name;

/** The models rename the fields whose names are not identifiers, such as `from` and `x-kubernetes-list-type`. */
type WireName<Model, Field> = Field extends `_${infer Name}`
  ? Name
  : Field extends `x_kubernetes_${string}`
    ? Dashed<Field>
    : Field extends "ref" | "schema"
      ? "x_kubernetes_validations" extends keyof Model
        ? `$${Field}`
        : Field
      : Field;

/** A model as it travels: times are text, and fields have their real names. */
export type Wire<T> = T extends Date
  ? string
  : T extends (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Field in keyof T as WireName<T, Field>]: Wire<T[Field]> }
      : T;

/** By `apiVersion` and `kind`. */
export interface Models extends LenientModels {
  "v1 ConfigMap": k8s.V1ConfigMap;
  "v1 Endpoints": k8s.V1Endpoints;
  "v1 LimitRange": k8s.V1LimitRange;
  "v1 Namespace": k8s.V1Namespace;
  "v1 Node": k8s.V1Node;
  "v1 PersistentVolume": k8s.V1PersistentVolume;
  "v1 PersistentVolumeClaim": k8s.V1PersistentVolumeClaim;
  "v1 Pod": k8s.V1Pod;
  "v1 ResourceQuota": k8s.V1ResourceQuota;
  "v1 Secret": k8s.V1Secret;
  "v1 Service": k8s.V1Service;
  "v1 ServiceAccount": k8s.V1ServiceAccount;
  "v1 Event": k8s.CoreV1Event;
  "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration": k8s.V1MutatingWebhookConfiguration;
  "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration": k8s.V1ValidatingWebhookConfiguration;
  "apps/v1 DaemonSet": k8s.V1DaemonSet;
  "apps/v1 Deployment": k8s.V1Deployment;
  "apps/v1 ReplicaSet": k8s.V1ReplicaSet;
  "apps/v1 StatefulSet": k8s.V1StatefulSet;
  "autoscaling/v2 HorizontalPodAutoscaler": k8s.V2HorizontalPodAutoscaler;
  "batch/v1 CronJob": k8s.V1CronJob;
  "batch/v1 Job": k8s.V1Job;
  "certificates.k8s.io/v1 CertificateSigningRequest": k8s.V1CertificateSigningRequest;
  "coordination.k8s.io/v1 Lease": k8s.V1Lease;
  "discovery.k8s.io/v1 EndpointSlice": k8s.V1EndpointSlice;
  "networking.k8s.io/v1 Ingress": k8s.V1Ingress;
  "networking.k8s.io/v1 IngressClass": k8s.V1IngressClass;
  "networking.k8s.io/v1 NetworkPolicy": k8s.V1NetworkPolicy;
  "policy/v1 PodDisruptionBudget": k8s.V1PodDisruptionBudget;
  "rbac.authorization.k8s.io/v1 ClusterRole": k8s.V1ClusterRole;
  "rbac.authorization.k8s.io/v1 ClusterRoleBinding": k8s.V1ClusterRoleBinding;
  "rbac.authorization.k8s.io/v1 Role": k8s.V1Role;
  "rbac.authorization.k8s.io/v1 RoleBinding": k8s.V1RoleBinding;
  "scheduling.k8s.io/v1 PriorityClass": k8s.V1PriorityClass;
  "storage.k8s.io/v1 StorageClass": k8s.V1StorageClass;
}

/**
 * Kinds that had no types in the first release. So that the programs of that time still compile, a write is not
 * checked, and a stored object can be indexed by any name, as a `KubeObject` can. A new kind belongs here.
 */
export interface LenientModels {
  "v1 Binding": k8s.V1Binding;
  "v1 ComponentStatus": k8s.V1ComponentStatus;
  "v1 PodTemplate": k8s.V1PodTemplate;
  "v1 ReplicationController": k8s.V1ReplicationController;
  "admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy": k8s.V1ValidatingAdmissionPolicy;
  "admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding": k8s.V1ValidatingAdmissionPolicyBinding;
  "apiextensions.k8s.io/v1 CustomResourceDefinition": k8s.V1CustomResourceDefinition;
  "apiregistration.k8s.io/v1 APIService": k8s.V1APIService;
  "apps/v1 ControllerRevision": k8s.V1ControllerRevision;
  "authentication.k8s.io/v1 SelfSubjectReview": k8s.V1SelfSubjectReview;
  "authentication.k8s.io/v1 TokenReview": k8s.V1TokenReview;
  "authorization.k8s.io/v1 LocalSubjectAccessReview": k8s.V1LocalSubjectAccessReview;
  "authorization.k8s.io/v1 SelfSubjectAccessReview": k8s.V1SelfSubjectAccessReview;
  "authorization.k8s.io/v1 SelfSubjectRulesReview": k8s.V1SelfSubjectRulesReview;
  "authorization.k8s.io/v1 SubjectAccessReview": k8s.V1SubjectAccessReview;
  "autoscaling/v1 HorizontalPodAutoscaler": k8s.V1HorizontalPodAutoscaler;
  "events.k8s.io/v1 Event": k8s.EventsV1Event;
  "flowcontrol.apiserver.k8s.io/v1 FlowSchema": k8s.V1FlowSchema;
  "flowcontrol.apiserver.k8s.io/v1 PriorityLevelConfiguration": k8s.V1PriorityLevelConfiguration;
  "networking.k8s.io/v1 IPAddress": k8s.V1IPAddress;
  "networking.k8s.io/v1 ServiceCIDR": k8s.V1ServiceCIDR;
  "node.k8s.io/v1 RuntimeClass": k8s.V1RuntimeClass;
  "resource.k8s.io/v1 DeviceClass": k8s.V1DeviceClass;
  "resource.k8s.io/v1 ResourceClaim": k8s.ResourceV1ResourceClaim;
  "resource.k8s.io/v1 ResourceClaimTemplate": k8s.V1ResourceClaimTemplate;
  "resource.k8s.io/v1 ResourceSlice": k8s.V1ResourceSlice;
  "storage.k8s.io/v1 CSIDriver": k8s.V1CSIDriver;
  "storage.k8s.io/v1 CSINode": k8s.V1CSINode;
  "storage.k8s.io/v1 CSIStorageCapacity": k8s.V1CSIStorageCapacity;
  "storage.k8s.io/v1 VolumeAttachment": k8s.V1VolumeAttachment;
  "storage.k8s.io/v1 VolumeAttributesClass": k8s.V1VolumeAttributesClass;
}
