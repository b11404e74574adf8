// A Pod like those of a real cluster: a Deployment's replica with a sidecar, probes and volumes, and a kubelet's status.
import { hash } from "node:crypto";
import { NAMESPACES, Pod, type Stage } from "./stage.js";

const SINCE = "2030-01-01T00:00:00Z";
const imageOf = (name: string) => `registry.example.com/shop/${name}:1.42.0`;

function container(name: string, port: number) {
  const probe = (path: string) => ({ httpGet: { path, port: "http" }, periodSeconds: 10 });
  return {
    name,
    image: imageOf(name),
    args: [`--listen=:${port}`, "--config=/etc/shop/config.yaml"],
    ports: [{ name: name === "web" ? "http" : name, containerPort: port }],
    env: [
      { name: "LOG_LEVEL", value: "info" },
      { name: "OTEL_SERVICE_NAME", value: name },
      { name: "POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } },
      { name: "PASSWORD", valueFrom: { secretKeyRef: { name: "database", key: "password" } } },
    ],
    resources: { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "512Mi" } },
    ...(name === "web" && { livenessProbe: probe("/healthz"), readinessProbe: probe("/readyz") }),
    securityContext: { allowPrivilegeEscalation: false, runAsNonRoot: true },
    volumeMounts: [
      { name: "config", mountPath: "/etc/shop" },
      { name: "kube-api-access", mountPath: "/var/run/secrets/kubernetes.io/serviceaccount", readOnly: true },
    ],
  };
}

const spec = {
  nodeName: "node-1",
  serviceAccountName: "web",
  containers: [container("web", 8080), container("proxy", 15001)],
  volumes: [
    { name: "config", configMap: { name: "web" } },
    {
      name: "kube-api-access",
      projected: {
        sources: [
          { serviceAccountToken: { path: "token", expirationSeconds: 3607 } },
          { configMap: { name: "kube-root-ca.crt", items: [{ key: "ca.crt", path: "ca.crt" }] } },
        ],
      },
    },
  ],
};

const status = {
  phase: "Running",
  message: "started",
  hostIP: "10.0.0.1",
  podIP: "10.244.0.1",
  startTime: SINCE,
  conditions: ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(
    (type) => ({ type, status: "True", lastTransitionTime: SINCE }),
  ),
  containerStatuses: spec.containers.map(({ name, image }) => ({
    name,
    image,
    imageID: `${image}@sha256:${hash("sha256", image)}`,
    containerID: `containerd://${hash("sha256", name)}`,
    ready: true,
    started: true,
    restartCount: 0,
    state: { running: { startedAt: SINCE } },
  })),
};

/** Resolves to the Pod as it is stored, with the API server's defaults and `managedFields`. */
export async function createPod({ client }: Stage): Promise<any> {
  const owner = { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-7d4b9c6f58", controller: true };
  const metadata = {
    name: "web",
    namespace: NAMESPACES[0],
    labels: {
      "app.kubernetes.io/name": "web",
      "app.kubernetes.io/part-of": "shop",
      "pod-template-hash": "7d4b9c6f58",
    },
    annotations: { "prometheus.io/scrape": "true", "checksum/config": hash("sha256", "config") },
    ownerReferences: [{ ...owner, uid: "00000000-0000-4000-8000-000000000000" }],
  };
  return client.patch(await client.create({ ...Pod, metadata, spec }), { status }, "status");
}
