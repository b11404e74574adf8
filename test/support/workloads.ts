// Pods and their controllers, for a cluster that has no kubelet and no controllers: a test plays their parts.
export const Pod = { apiVersion: "v1", kind: "Pod" };
export const Budget = { apiVersion: "policy/v1", kind: "PodDisruptionBudget" };
export const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };
export const StatefulSet = { apiVersion: "apps/v1", kind: "StatefulSet" };

export const CONTAINERS = [{ name: "db", image: "db:1" }];
export const RUNNING = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };

/** The spec of a Deployment or a StatefulSet. */
export const setSpec = (labels: object, more: object = {}) => ({
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: CONTAINERS } },
  ...more,
});

/** The status of a budget of three Pods. */
export const allowing = (disruptionsAllowed: number) => ({
  observedGeneration: 1,
  disruptionsAllowed,
  currentHealthy: 2 + disruptionsAllowed,
  desiredHealthy: 2,
  expectedPods: 3,
});
