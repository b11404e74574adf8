// Scaling to zero: a ScaledObject on every consumer, and the Job that makes those consumers while there is no worker.
import { hash } from "node:crypto";
import type { Manifest } from "../../shared/api/objects.js";
import { consumersOf } from "../../shared/protocol/consumers.js";
import { subscriptionOf } from "../../shared/protocol/subscription.js";
import { labelsOf, type Plan } from "./plan.js";
import { podOf } from "./workload.js";

/** KEDA names its HorizontalPodAutoscaler "keda-hpa-NAME", and refuses more than 63 characters. */
const LONGEST_PREFIXED_NAME = 54;

export function scaledObjectOf(plan: Plan): Manifest {
  const { name, namespace, nats } = plan;
  const consumers = plan.functions.flatMap(({ fn, revision }) =>
    consumersOf(subscriptionOf(fn, revision, plan.scope)),
  );
  return {
    apiVersion: "keda.sh/v1alpha1",
    kind: "ScaledObject",
    metadata: { name, namespace, labels: labelsOf(plan) },
    spec: {
      scaleTargetRef: { name },
      minReplicaCount: plan.minReplicas,
      maxReplicaCount: Math.max(plan.replicas ?? 5, plan.minReplicas),
      ...(name.length > LONGEST_PREFIXED_NAME && { advanced: { horizontalPodAutoscalerConfig: { name } } }),
      // Each trigger reads the whole account from NATS's monitor. This keeps a function to one read a second.
      pollingInterval: Math.max(5, consumers.length),
      cooldownPeriod: 120,
      // A missing consumer is an error to KEDA, and any worker makes it again.
      fallback: { failureThreshold: 3, replicas: Math.max(1, plan.minReplicas) },
      triggers: consumers.map(({ stream, name: consumer }) => ({
        type: "nats-jetstream",
        // The default, but KEDA 2.17.0 refuses a fallback unless it is written out.
        metricType: "AverageValue",
        // Or the autoscaler's own questions would cause further reads.
        useCachedMetrics: true,
        metadata: {
          natsServerMonitoringEndpoint: nats.monitor,
          account: nats.account,
          stream,
          consumer,
          lagThreshold: "100",
        },
      })),
    },
  };
}

/** A worker that leaves once it has subscribed and run what new code has to. */
export function registrationOf(plan: Plan): Manifest {
  const template = podOf(plan, {
    component: "register",
    flags: ["--idle-exit", "1s"],
    spec: { restartPolicy: "OnFailure" },
  });
  // A Job cannot be changed and runs once, so new code or settings need a new name.
  const id = hash("sha256", JSON.stringify([template, plan.functions.map(({ revision }) => revision)]));
  const name = `${plan.name.slice(0, 43)}-register-${id.slice(0, 10)}`;
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name, namespace: plan.namespace, labels: labelsOf(plan) },
    spec: {
      // A function that is never idle would keep this revision running through later deploys.
      activeDeadlineSeconds: 600,
      // Frees the name, so that a rollback registers again.
      ttlSecondsAfterFinished: 120,
      template,
    },
  };
}
