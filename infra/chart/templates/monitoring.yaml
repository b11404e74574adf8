{{- /* The files of the monitoring folder are read and not rendered, so their {{ $labels }} reach Prometheus. */}}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "sluice") ($monitoring.labels | default dict) }}
{{- $namespace := quote .Release.Namespace }}
{{- if $monitoring.podMonitors }}
{{- range ternary (list "forwarder" "teams") (list "forwarder") .Values.teams.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: { name: {{ . }}, namespace: {{ $namespace }}, labels: {{ toJson $labels }} }
spec:
  selector:
    matchLabels: {{ include "sluice.labels" . }}
  podMetricsEndpoints:
    - port: metrics
      # The alerts and the dashboard select by these labels.
      relabelings:
        {{- if eq . "forwarder" }}
        - { action: replace, targetLabel: job, replacement: sluice-forwarder }
        {{- else }}
        # `sluice teams` is a worker, in the platform's own account.
        - { action: replace, targetLabel: job, replacement: sluice-worker }
        - { action: replace, targetLabel: team, replacement: _platform }
        {{- end }}
{{- end }}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: { name: sluice-alerts, namespace: {{ $namespace }}, labels: {{ toJson $labels }} }
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice-dashboard
  namespace: {{ $namespace }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  sluice.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
