{{/* The labels of a part of the platform. Takes its name. */}}
{{- define "sluice.labels" -}}
{ app.kubernetes.io/name: {{ . }}, app.kubernetes.io/part-of: sluice }
{{- end }}

{{/* Takes the context, and the name of a part. */}}
{{- define "sluice.metadata" -}}
{{- $name := index . 1 -}}
{ name: {{ $name }}, namespace: {{ (first .).Release.Namespace | quote }}, labels: {{ include "sluice.labels" $name }} }
{{- end }}

{{/* Empty unless the chart runs NATS. */}}
{{- define "sluice.runsNats" -}}
{{ if and .Values.teams.enabled (not .Values.outsideNats.url) }}yes{{ end }}
{{- end }}

{{/* The host names of the chart's NATS nodes, as a comma list. */}}
{{- define "sluice.natsHosts" -}}
{{ range until (int .Values.nats.replicas) }}{{ if . }},{{ end }}nats-{{ . }}.nats.{{ $.Release.Namespace }}.svc{{ end }}
{{- end }}

{{/* Empty if the teams file alone says where NATS is. */}}
{{- define "sluice.natsUrl" -}}
{{- if include "sluice.runsNats" . -}}
tls://{{ include "sluice.natsHosts" . | replace "," ":4222,tls://" }}:4222
{{- else -}}
{{ .Values.outsideNats.url }}
{{- end }}
{{- end }}

{{/* 80% of a size such as 10Gi, in bytes. */}}
{{- define "sluice.mostOf" -}}
{{- $unit := get (dict "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776) (trunc -2 .) -}}
{{ div (mul (regexFind "^[0-9]+" . | atoi) $unit 4) 5 }}
{{- end }}
