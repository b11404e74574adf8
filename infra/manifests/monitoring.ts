// The objects for the Prometheus Operator and Grafana. The rules and the dashboard are the chart's own files.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { parse } from "yaml";
import type { Manifest } from "../../shared/api/objects.js";
import type { Plan } from "./plan.js";
import { workerLabels } from "./workload.js";

/** Which objects to write. */
export interface Monitoring {
  podMonitor?: boolean;
  alerts?: boolean;
  dashboard?: boolean;
}

const OPERATOR = "monitoring.coreos.com/v1";

export function monitoringOf(plan: Plan, { podMonitor, alerts, dashboard }: Monitoring): Manifest[] {
  return [
    ...(podMonitor ? [podMonitorOf(plan)] : []),
    ...(alerts ? [rulesOf(plan)] : []),
    ...(dashboard ? [dashboardOf(plan)] : []),
  ];
}

function metadataOf(plan: Plan, name: string, defaults: Record<string, string> = {}): Manifest["metadata"] {
  const labels = { ...defaults, ...plan.monitoringLabels, "app.kubernetes.io/part-of": "sluice" };
  return { name, namespace: plan.namespace, labels };
}

function chartFile(name: string): string {
  const root = dirname(createRequire(import.meta.url).resolve("kube-sluice/package.json"));
  return readFileSync(join(root, "infra/chart/monitoring", name), "utf8");
}

/** Unlike a ServiceMonitor it needs no Service, and it also finds Pods that are not ready. */
function podMonitorOf(plan: Plan): Manifest {
  // The rules select by `job`. A worker leaves `team` empty, and two teams may have functions of the same name.
  const labels = { job: "sluice-worker", ...(plan.nats.team && { team: plan.nats.team }) };
  const relabelings = Object.entries(labels).map(([targetLabel, replacement]) => ({
    action: "replace",
    targetLabel,
    replacement,
  }));
  return {
    apiVersion: OPERATOR,
    kind: "PodMonitor",
    metadata: metadataOf(plan, plan.name),
    spec: {
      selector: { matchLabels: workerLabels(plan) },
      podMetricsEndpoints: [{ port: "metrics", relabelings }],
    },
  };
}

function rulesOf(plan: Plan): Manifest {
  const spec = parse(chartFile("alerts.yaml")) as object;
  return { apiVersion: OPERATOR, kind: "PrometheusRule", metadata: metadataOf(plan, "sluice-alerts"), spec };
}

function dashboardOf(plan: Plan): Manifest {
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadataOf(plan, "sluice-dashboard", { grafana_dashboard: "1" }),
    data: { "sluice.json": chartFile("dashboard.json") },
  };
}
