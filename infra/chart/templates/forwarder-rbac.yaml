# What the forwarder needs to decide grants. The rights to watch a function's kinds come with that function.
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "sluice.metadata" (list . "forwarder") }}
{{ include "sluice.role" (dict "context" . "part" "forwarder" "name" "sluice-forwarder") }}
rules:
  - { apiGroups: [""], resources: [namespaces], verbs: [list, watch] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
  {{- if not .Values.forwarder.namespaces }}
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch] }
  {{- end }}
  {{- if .Values.teams.enabled }}
  # The kinds of the function that `sluice teams` runs.
  - { apiGroups: [kube-sluice.dev], resources: [teams], verbs: [list, watch] }
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch] }
{{ include "sluice.role" (dict "context" . "part" "forwarder" "name" "sluice-forwarder-root" "namespace" .Release.Namespace) }}
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: [sluice-root], verbs: [get] }
  {{- end }}
{{- range .Values.forwarder.namespaces }}
{{ include "sluice.role" (dict "context" $ "part" "forwarder" "name" "sluice-forwarder" "namespace" .) }}
rules:
  - { apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch] }
  - { apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews], verbs: [create] }
{{- end }}
