{{- if include "sluice.runsNats" . }}
{{- $nats := .Values.nats -}}
apiVersion: v1
kind: Service
metadata: {{ include "sluice.metadata" (list . "nats") }}
spec:
  clusterIP: None
  # No node is ready until it has found the others.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: nats }
  ports:
    - { name: client, port: 4222, appProtocol: tcp }
    - { name: routes, port: 6222, appProtocol: tcp }
    - { name: monitor, port: 8222, appProtocol: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "sluice.metadata" (list . "nats") }}
spec:
  serviceName: nats
  replicas: {{ $nats.replicas }}
  # The first node cannot become ready alone.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: { app.kubernetes.io/name: nats }
  template:
    metadata:
      labels: {{ include "sluice.labels" "nats" }}
      annotations:
        # Not a ConfigMap, which would change even if the StatefulSet's change were refused.
        kube-sluice.dev/nats-conf: |
          {{- include "sluice.natsConf" . | nindent 10 }}
    spec:
      {{- include "sluice.pod" (list . "nats") | nindent 6 }}
      # Only the init container gets a token, since it can read the root key.
      automountServiceAccountToken: false
      initContainers:
        # Makes the root key if there is none, and from it this node's certificate and the accounts that it starts with.
        - name: keys
          {{- include "sluice.image" . | nindent 10 }}
          args:
            - nats-config
            - --sluice-namespace={{ .Release.Namespace }}
            - --accounts-dir=/var/lib/nats/accounts
            - --out=/etc/nats-keys
            - --hosts={{ include "sluice.natsHosts" . }},nats.{{ .Release.Namespace }}.svc
          # A Pod is charged the larger of this and the server's, so it costs nothing more.
          resources: {{ $nats.resources | default dict | toJson }}
          {{- include "sluice.confined" . | nindent 10 }}
          volumeMounts:
            - { name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
            - { name: keys, mountPath: /etc/nats-keys }
            - { name: store, mountPath: /var/lib/nats }
      containers:
        - name: nats
          image: {{ printf "%s:%s" (required "set nats.image.repository" $nats.image.repository) (required "set nats.image.tag" $nats.image.tag) | quote }}
          imagePullPolicy: {{ $nats.image.pullPolicy }}
          args: [--config, /etc/nats/nats.conf]
          env:
            - name: SERVER_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            # nats-server parses a variable as configuration, hence the inner quotes.
            - name: ADVERTISE
              value: '"$(SERVER_NAME).nats.{{ .Release.Namespace }}.svc:4222"'
            - name: MONITOR
              value: '"[$(POD_IP)]:8222"'
            {{- with (($nats.resources).limits).memory }}
            - { name: GOMEMLIMIT, value: {{ include "sluice.mostOf" . | quote }} }
            {{- end }}
          ports:
            - { name: client, containerPort: 4222 }
            - { name: routes, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          # A rollout waits until a node's streams have caught up. After that, only the node's own state counts, so
          # that an election restarts nothing.
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: "/healthz?js-server-only=true", port: monitor }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ $nats.resources | default dict | toJson }}
          {{- include "sluice.confined" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/nats, readOnly: true }
            - { name: keys, mountPath: /etc/nats-keys, readOnly: true }
            - { name: store, mountPath: /var/lib/nats }
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: nats.conf
                fieldRef: { fieldPath: "metadata.annotations['kube-sluice.dev/nats-conf']" }
        - { name: keys, emptyDir: { medium: Memory, sizeLimit: 1Mi } }
        - name: token
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap: { name: kube-root-ca.crt, items: [{ key: ca.crt, path: ca.crt }] }
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: store
        # A single node cannot open a cluster's store. With this, the API server refuses the change.
        annotations: { kube-sluice.dev/nats-nodes: {{ quote $nats.replicas }} }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ quote $nats.storage.size }} } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "sluice.metadata" (list . "nats") }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: nats }
{{- end }}
