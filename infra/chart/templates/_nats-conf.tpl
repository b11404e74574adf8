{{- define "sluice.natsConf" -}}
# The variables are set in the StatefulSet.
server_name: $SERVER_NAME
listen: 0.0.0.0:4222
# KEDA finds a consumer's leader among the advertised addresses, and cannot read one of IPv6.
client_advertise: $ADVERTISE
# The monitor has no login. A port-forward, which viewers may open, reaches only the Pod's loopback.
http: $MONITOR

tls { cert_file: /etc/nats-keys/tls.crt, key_file: /etc/nats-keys/tls.key, timeout: 5 }

# Less than the volume, since Raft's logs are not counted.
jetstream {
  store_dir: /var/lib/nats
  max_file_store: {{ include "sluice.mostOf" .Values.nats.storage.size }}
  max_memory_store: 0
}
{{- if gt (int .Values.nats.replicas) 1 }}

# A route sees every account. Each end must show a certificate of this installation's authority.
cluster {
  name: sluice
  listen: 0.0.0.0:6222
  tls {
    cert_file: /etc/nats-keys/tls.crt
    key_file: /etc/nats-keys/tls.key
    ca_file: /etc/nats-keys/ca.crt
    verify: true
    timeout: 5
  }
  routes: [
    {{- range include "sluice.natsHosts" . | splitList "," }}
    "nats://{{ . }}:6222"
    {{- end }}
  ]
}
{{- end }}

include ../nats-keys/sluice.conf
{{- end }}
