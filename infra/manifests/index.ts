// The objects of a deployment, each after those that it needs.
import { UsageError } from "../../shared/api/errors.js";
import type { Manifest } from "../../shared/api/objects.js";
import { hookRoles, webhookServices, withAdmission } from "./admission.js";
import { registrationOf, scaledObjectOf } from "./keda.js";
import { type Monitoring, monitoringOf } from "./monitoring.js";
import type { Plan } from "./plan.js";
import { rbacOf } from "./rbac.js";
import { deploymentOf } from "./workload.js";

export function manifestsOf(
  given: Plan,
  { keda = false, ...monitoring }: { keda?: boolean } & Monitoring = {},
): Manifest[] {
  if (keda && given.functions.length === 0)
    throw new UsageError("--keda scales by the backlog of work, and a function with no reconcile has none");
  const plan = withAdmission(given);
  return [
    ...plan.definitions,
    ...rbacOf(plan),
    ...hookRoles(plan),
    ...webhookServices(plan),
    deploymentOf(plan, { autoscaled: keda }),
    // A worker that is always there subscribes by itself.
    ...(keda && plan.minReplicas === 0 ? [registrationOf(plan)] : []),
    ...(keda ? [scaledObjectOf(plan)] : []),
    ...monitoringOf(plan, monitoring),
  ];
}
