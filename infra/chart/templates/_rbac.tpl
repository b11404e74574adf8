{{/*
A binding and its role, up to the role's rules, which the caller writes next. Takes a dict of:
  context
  part       whose ServiceAccount is bound
  name       of the role and the binding
  namespace  where the rules hold; without it, everywhere
*/}}
{{- define "sluice.role" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "sluice.roleMetadata" . }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }} }
subjects: [{ kind: ServiceAccount, name: {{ .part }}, namespace: {{ quote .context.Release.Namespace }} }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "sluice.roleMetadata" . }}
{{- end }}

{{- define "sluice.roleMetadata" -}}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ include "sluice.labels" .part }}
{{- end }}
