{{/*
A Deployment that runs a `sluice` command. Takes a dict of:
  context
  name         of the part, which is also its key in the values
  command
  env          the part's own variables
  teamsSecret  optional: a Secret to mount at /etc/sluice
*/}}
{{- define "sluice.deployment" -}}
{{- $values := get .context.Values .name -}}
{{- $ca := .context.Values.outsideNats.ca -}}
{{- $env := dict "SLUICE_NAMESPACE" .context.Release.Namespace "SLUICE_METRICS_ADDRESS" ":8080" -}}
{{- with include "sluice.natsUrl" .context }}{{ $_ := set $env "NATS_URL" . }}{{ end -}}
{{- if $ca }}{{ $_ := set $env "NATS_CA" "/etc/nats-ca/ca.crt" }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "sluice.metadata" (list .context .name) }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: {{ .name }} }
  template:
    metadata:
      labels: {{ include "sluice.labels" .name }}
    spec:
      {{- include "sluice.pod" (list .context .name) | nindent 6 }}
      # Or Sluice would be process 1, which cannot kill itself when it is stuck.
      shareProcessNamespace: true
      containers:
        - name: {{ .name }}
          {{- include "sluice.image" .context | nindent 10 }}
          args: [{{ .command }}]
          env:
            {{- range $name, $value := merge $env .env ($values.env | default dict) }}
            {{- /* The kubelet replaces $(NAME), and $$ with $. */}}
            - { name: {{ quote $name }}, value: {{ replace "$" "$$" $value | quote }} }
            {{- end }}
          ports:
            - { name: metrics, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources: {{ $values.resources | default dict | toJson }}
          {{- include "sluice.confined" . | nindent 10 }}
      {{- if or $ca .teamsSecret }}
          volumeMounts:
            {{- if $ca }}
            - { name: nats-ca, mountPath: /etc/nats-ca, readOnly: true }
            {{- end }}
            {{- if .teamsSecret }}
            - { name: teams, mountPath: /etc/sluice, readOnly: true }
            {{- end }}
      volumes:
        {{- if $ca }}
        - { name: nats-ca, configMap: { name: nats-ca } }
        {{- end }}
        {{- with .teamsSecret }}
        - { name: teams, secret: { secretName: {{ quote . }} } }
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "sluice.metadata" (list .context .name) }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27.0-0" .context.Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: { app.kubernetes.io/name: {{ .name }} }
{{- end }}
