// The API server's rules for ending a Pod, as pure functions: its grace period, and its disruption budget.
import { ApiError } from "../../../api/errors.js";
import { kindId, type KubeObject, objectId, refOf } from "../../../api/objects.js";
import { compileSelector, selectorText } from "../../../api/selector.js";

export const BUDGET = { apiVersion: "policy/v1", kind: "PodDisruptionBudget" };
const DEFAULT_GRACE_S = 30;

interface Pod extends KubeObject {
  spec?: { nodeName?: string; terminationGracePeriodSeconds?: number };
  status?: { phase?: string; conditions?: { type: string; status: string }[] };
}

export interface Budget extends KubeObject {
  spec?: {
    selector?: {
      matchLabels?: Record<string, string>;
      matchExpressions?: { key: string; operator: string; values?: string[] }[];
    };
    unhealthyPodEvictionPolicy?: string;
  };
  status?: {
    observedGeneration?: number;
    disruptionsAllowed?: number;
    currentHealthy?: number;
    desiredHealthy?: number;
  };
}

const hasEnded = ({ status }: Pod): boolean => status?.phase === "Succeeded" || status?.phase === "Failed";

/** For how many seconds a deleted object stays. Only a Pod that a kubelet has to stop does. */
export function gracePeriodOf(object: Pod, asked: number | undefined): number {
  if (kindId(object) !== "Pod" || !object.spec?.nodeName || hasEnded(object)) return 0;
  return asked ?? object.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_S;
}

/** "free" if no budget has a say. Otherwise "refused", or the budget that pays for the eviction. */
export function judgeEviction(pod: Pod, budgets: Budget[]): "free" | "refused" | Budget {
  if (pod.metadata.deletionTimestamp || hasEnded(pod) || pod.status?.phase === "Pending") return "free";
  const [budget, another] = budgets.filter((each) => covers(each, pod));
  if (!budget) return "free";
  if (another) {
    const problem = "it has more than one PodDisruptionBudget";
    throw new ApiError(`cannot evict ${objectId(refOf(pod))}: ${problem} (500)`, 500, "");
  }
  const {
    observedGeneration,
    disruptionsAllowed = 0,
    currentHealthy = 0,
    desiredHealthy = 0,
  } = budget.status ?? {};
  const isReady = pod.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  const isHealthy = desiredHealthy > 0 && currentHealthy >= desiredHealthy;
  if (!isReady && (isHealthy || budget.spec?.unhealthyPodEvictionPolicy === "AlwaysAllow")) return "free";
  const isStale = (observedGeneration ?? Infinity) < (budget.metadata.generation ?? 0);
  return disruptionsAllowed > 0 && !isStale ? budget : "refused";
}

export function afterEviction(budget: Budget): Budget {
  const disruptionsAllowed = (budget.status?.disruptionsAllowed ?? 1) - 1;
  return { ...budget, status: { ...budget.status, disruptionsAllowed } };
}

function covers({ metadata, spec }: Budget, { metadata: { namespace, labels = {} } }: Pod): boolean {
  if (metadata.namespace !== namespace || !spec?.selector) return false;
  return compileSelector(selectorText(spec.selector))(labels);
}
