{{- if .Values.networkPolicies }}
{{- if include "sluice.runsNats" . -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "sluice.metadata" (list . "nats") }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: nats }
  policyTypes: [Ingress]
  ingress:
    # Workers can be in any namespace. They need a login.
    - ports: [{ port: client }]
      from: [{ namespaceSelector: {} }]
    - ports: [{ port: routes }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: nats }
    # The monitor has no login, and shows the names of all teams, functions and kinds.
    - ports: [{ port: monitor }]
      from:
        - namespaceSelector:
            matchLabels: { kube-sluice.dev/monitor: "true" }
{{- end }}
{{- range ternary (list "forwarder" "teams") (list "forwarder") .Values.teams.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "sluice.metadata" (list $ .) }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: {{ . }} }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: metrics }]
      from:
        - namespaceSelector:
            matchLabels: { kube-sluice.dev/monitor: "true" }
        {{- with ($.Values.monitoring).prometheusNamespace }}
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ quote . }} }
        {{- end }}
{{- end }}
{{- end }}
