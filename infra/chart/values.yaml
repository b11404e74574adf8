# docs/platform.md says how to install this chart.

# Built from infra/Dockerfile. None is published, so the repository is required.
image:
  repository: ""
  tag: "" # The chart's appVersion, if empty.
  pullPolicy: IfNotPresent
# Names of Secrets in the release's namespace.
imagePullSecrets: []

# Leaves users and groups for OpenShift to choose.
openShift: false
networkPolicies: true

# docs/monitoring.md explains these. The first two need the CRDs of the Prometheus Operator.
monitoring:
  podMonitors: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For those objects, if your Prometheus selects by a label such as release: kube-prometheus-stack.
  labels: {}
  # Where Prometheus runs. The NetworkPolicies let that namespace reach the metrics.
  prometheusNamespace: ""

nats:
  replicas: 3 # Or 1.
  image:
    repository: docker.io/library/nats
    tag: "2.15.1"
    pullPolicy: IfNotPresent
  # Of each node. NATS may fill 80% of it.
  storage:
    size: 10Gi
    className: "" # The cluster's default, if empty.
  resources:
    requests: { cpu: 250m, memory: 1Gi }
    limits: { memory: 1Gi }
  # Any of nodeSelector, tolerations, affinity, priorityClassName and topologySpreadConstraints.
  scheduling: {}

# With a URL, the chart runs no NATS.
outsideNats:
  url: "" # A comma list, with no login.
  ca: "" # PEM text.

forwarder:
  # One is active, and the others stand by.
  replicas: 2
  # The only namespaces that it serves. Empty for all.
  namespaces: []
  # A Secret that holds a teams file, teams.yaml, and the logins that it names.
  teamsSecret: ""
  # Further settings, such as SLUICE_HISTORY: 6h, or OTEL_EXPORTER_OTLP_ENDPOINT for traces.
  env: {}
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  scheduling: {}

# `sluice teams`, which makes a NATS account for each Team and checks logins.
teams:
  # If false, the chart runs only the forwarder, for the teams of forwarder.teamsSecret.
  enabled: true
  replicas: 2
  env: {}
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 512Mi }
  scheduling: {}
