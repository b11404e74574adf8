{{- if include "sluice.runsNats" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "sluice.metadata" (list . "nats") }}
{{ include "sluice.role" (dict "context" . "part" "nats" "name" "sluice-nats" "namespace" .Release.Namespace) }}
rules:
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [sluice-root], verbs: [get] }
{{- end }}
