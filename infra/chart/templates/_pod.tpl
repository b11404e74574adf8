{{/* What all the platform's Pods have. Takes the context, and the name of a part, which is also its key in the values. */}}
{{- define "sluice.pod" -}}
{{- $values := (first .).Values -}}
{{- $name := index . 1 -}}
{{- $scheduling := (get $values $name).scheduling | default dict -}}
serviceAccountName: {{ $name }}
# A Service named "nats" would set variables that look like settings.
enableServiceLinks: false
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
  {{- if not $values.openShift }}
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- with $scheduling }}
{{ toYaml . }}
{{- end }}
{{- if not (hasKey $scheduling "topologySpreadConstraints") }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    # A volume can tie a Pod to its host.
    whenUnsatisfiable: ScheduleAnyway
    nodeTaintsPolicy: Honor
    {{- if ne $name "nats" }}
    # Or the old Pods of a rollout would count, and both new ones could land together.
    matchLabelKeys: [pod-template-hash]
    {{- end }}
    labelSelector:
      matchLabels: { app.kubernetes.io/name: {{ $name }} }
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: { app.kubernetes.io/name: {{ $name }} }
{{- end }}
{{- end }}

{{- define "sluice.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "sluice.image" -}}
{{- $repository := required "set image.repository to where you pushed the image of infra/Dockerfile" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}
