{{- if .Values.teams.enabled }}
{{- /* The servers of the NATS URL that are Pods of this namespace. Viewers forward a port to them. */}}
{{- $pods := list }}
{{- range include "sluice.natsUrl" . | splitList "," }}
{{- if regexMatch (printf `//[\w-]+\.[\w-]+\.%s\.svc` $.Release.Namespace) . }}
{{- $pods = append $pods (regexFind `//[\w-]+` . | trimPrefix "//") }}
{{- end }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "sluice.metadata" (list . "teams") }}
{{ include "sluice.role" (dict "context" . "part" "teams" "name" "sluice-teams") }}
rules:
  - { apiGroups: [kube-sluice.dev], resources: [teams], verbs: [get, list, watch, patch] }
  - { apiGroups: [kube-sluice.dev], resources: [teams/status], verbs: [patch] }
  # Some clusters ask this of whoever makes a Team the owner of an object.
  - { apiGroups: [kube-sluice.dev], resources: [teams/finalizers], verbs: [update] }
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch] }
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
{{ include "sluice.role" (dict "context" . "part" "teams" "name" "sluice-teams" "namespace" .Release.Namespace) }}
rules:
  # RBAC cannot limit a plain create to one name. It can limit an apply.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [sluice-root], verbs: [get] }
  - { apiGroups: [""], resources: [configmaps], resourceNames: [sluice-nats], verbs: [create, patch] }
  # Each Team has two Roles, TEAM-viewer and TEAM-oncall, and a ServiceAccount for each.
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [create, patch] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [get, create, patch] }
  # Whoever writes a Role must hold what it gives.
  - { apiGroups: [""], resources: [serviceaccounts/token], verbs: [create] }
  {{- with $pods }}
  - { apiGroups: [""], resources: [pods/portforward], resourceNames: {{ toJson . }}, verbs: [get, create] }
  {{- end }}
{{ include "sluice.role" (dict "context" . "part" "teams" "name" "sluice-teams-events" "namespace" "default") }}
# Kubernetes keeps the Events of a cluster-scoped object in this namespace.
rules:
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
---
# Workers and viewers find NATS's URL and CA in this ConfigMap, which `sluice teams` writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "sluice.metadata" (list . "find-nats") }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [sluice-nats], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "sluice.metadata" (list . "find-nats") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: find-nats }
subjects: [{ apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated" }]
{{- end }}
