# Two teams on one forwarder, with a control plane that has no nodes. It is for trying Sluice: see docs/platform.md.
#
#   docker compose up --build --wait
#   docker compose cp keys:/volumes/admin/kubeconfig compose.kubeconfig
#   kubectl --kubeconfig compose.kubeconfig apply -f infra/compose/sample.yaml
name: sluice

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *confined
  restart: on-failure
  depends_on:
    keys: { condition: service_completed_successfully }

x-image: &image
  context: .
  dockerfile: infra/Dockerfile

x-settings: &settings
  KUBECONFIG: /etc/sluice/kubeconfig
  NATS_URL: nats://nats:4222
  SLUICE_METRICS_ADDRESS: 0.0.0.0:8080

x-sluice: &sluice
  <<: *server
  build: *image
  init: true
  depends_on:
    install: { condition: service_completed_successfully }
    nats: { condition: service_started }
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 5s
    start_period: 1m

x-worker: &worker
  <<: *sluice
  command: [run, website/index.ts]
  stop_grace_period: 30s
  deploy: { replicas: 2 }

services:
  # Makes what is missing of the keys, tokens and certificates. Each service mounts only its own.
  keys:
    <<: *confined
    build: *image
    user: "0:0" # A new volume belongs to root.
    network_mode: none
    entrypoint: [node, /app/dist/infra/compose/keys.js]
    command: [/volumes, "https://kubernetes:6443", "https://127.0.0.1:16443"]
    volumes:
      - admin:/volumes/admin
      - control-plane:/volumes/control-plane
      - nats:/volumes/nats
      - forwarder:/volumes/forwarder
      - team-a:/volumes/team-a
      - team-b:/volumes/team-b

  # It has no login, so only the API server shares its network.
  etcd:
    <<: *server
    image: registry.k8s.io/etcd:3.5.16-0
    entrypoint: [etcd]
    command:
      - --data-dir=/var/lib/etcd/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
    networks: [storage]
    volumes: ["etcd-data:/var/lib/etcd"]

  kubernetes:
    <<: *server
    image: registry.k8s.io/kube-apiserver:v1.34.3
    cap_add: [NET_BIND_SERVICE] # The image's binary is marked with it, and cannot be run without.
    entrypoint: [kube-apiserver]
    command:
      - --etcd-servers=http://etcd:2379
      - --bind-address=0.0.0.0
      - --secure-port=6443
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --tls-cert-file=/etc/kubernetes/tls.crt
      - --tls-private-key-file=/etc/kubernetes/tls.key
      - --token-auth-file=/etc/kubernetes/tokens.csv
      - --authorization-mode=RBAC
      - --service-account-key-file=/etc/kubernetes/service-accounts.key
      - --service-account-signing-key-file=/etc/kubernetes/service-accounts.key
      - --service-account-issuer=https://kubernetes.default.svc
      - --service-cluster-ip-range=10.96.0.0/16
      - --disable-admission-plugins=ServiceAccount
    depends_on:
      keys: { condition: service_completed_successfully }
      etcd: { condition: service_started }
    networks: [default, storage]
    ports: ["127.0.0.1:16443:6443"]
    volumes: ["control-plane:/etc/kubernetes:ro"]

  # Waits for the API server, whose image has nothing to run a health check with. Then applies the CRD and RBAC.
  install:
    <<: *confined
    build: *image
    entrypoint: [node, /app/dist/infra/compose/install.js]
    command: [/etc/kubernetes/kubeconfig]
    depends_on:
      kubernetes: { condition: service_started }
    volumes: ["control-plane:/etc/kubernetes:ro"]

  garbage-collector:
    <<: *server
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    entrypoint: [kube-controller-manager]
    command:
      - --kubeconfig=/etc/kubernetes/kubeconfig
      - --secure-port=0
      - --leader-elect=false
      - --controllers=garbage-collector-controller,namespace-controller
    depends_on:
      # After the CRD, since it looks for new kinds only every 30 s.
      install: { condition: service_completed_successfully }
    volumes: ["control-plane:/etc/kubernetes:ro"]

  nats:
    <<: *server
    image: docker.io/library/nats:2.15.1
    command: [--config=/etc/nats/nats.conf, --addr=0.0.0.0, --port=4222]
    environment: { STORE_DIR: /var/lib/nats }
    volumes: ["nats:/etc/nats:ro", "nats-data:/var/lib/nats"]

  forwarder:
    <<: *sluice
    command: [forward]
    environment: { <<: *settings, SLUICE_TEAMS: /etc/sluice/teams.yaml }
    volumes: ["forwarder:/etc/sluice:ro"]

  team-a:
    <<: *worker
    environment: { <<: *settings, NATS_NKEY: /etc/sluice/nkey, WATCH_NAMESPACE: team-a }
    volumes: ["team-a:/etc/sluice:ro"]

  team-b:
    <<: *worker
    environment: { <<: *settings, NATS_NKEY: /etc/sluice/nkey, WATCH_NAMESPACE: team-b }
    volumes: ["team-b:/etc/sluice:ro"]

networks:
  storage: { internal: true }

volumes:
  admin:
  control-plane:
  etcd-data:
  nats:
  nats-data:
  forwarder:
  team-a:
  team-b:
