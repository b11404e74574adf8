{{- if and (hasPrefix "tls:" .Values.outsideNats.url) (not .Values.outsideNats.ca) }}
{{- fail "a tls:// outsideNats.url needs outsideNats.ca, also for a public authority" }}
{{- end }}
{{- with .Values.outsideNats.ca }}
{{- if not $.Values.outsideNats.url }}{{ fail "outsideNats.ca needs outsideNats.url" }}{{ end }}
{{- if contains "PRIVATE KEY" . }}{{ fail "outsideNats.ca is shown to every user, so it must hold no private key" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "sluice.metadata" (list $ "nats-ca") }}
data:
  ca.crt: {{ quote . }}
{{- end }}
