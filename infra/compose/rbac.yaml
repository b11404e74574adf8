# Each team may run the website function in its own namespace. The forwarder reads for both, and changes nothing.
{ apiVersion: v1, kind: Namespace, metadata: { name: sluice } }
---
{ apiVersion: v1, kind: ServiceAccount, metadata: { namespace: sluice, name: forwarder } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: forwarder }
rules:
  - { apiGroups: [example.com], resources: [websites], verbs: [list, watch] }
  - { apiGroups: [""], resources: [namespaces, configmaps, services], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [deployments], verbs: [list, watch] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: ["*"], verbs: [list, watch] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: forwarder }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: forwarder }
subjects: [{ kind: ServiceAccount, namespace: sluice, name: forwarder }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: website }
rules:
  - { apiGroups: [example.com], resources: [websites], verbs: [get, list, watch] }
  - { apiGroups: [example.com], resources: [websites/status], verbs: [patch] }
  - { apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, patch] }
  - { apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
---
{ apiVersion: v1, kind: Namespace, metadata: { name: team-a } }
---
{ apiVersion: v1, kind: ServiceAccount, metadata: { namespace: team-a, name: website } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: website, namespace: team-a }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: website }
subjects: [{ kind: ServiceAccount, namespace: team-a, name: website }]
---
{ apiVersion: v1, kind: Namespace, metadata: { name: team-b } }
---
{ apiVersion: v1, kind: ServiceAccount, metadata: { namespace: team-b, name: website } }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: website, namespace: team-b }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: website }
subjects: [{ kind: ServiceAccount, namespace: team-b, name: website }]
