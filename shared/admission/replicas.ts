// Which Pods stand behind the hooks' Service. In a rollout they run different code, and a webhook may be removed only
// once no ready Pod serves it.
import { hostname } from "node:os";
import { systemClock } from "../adapters/clock.js";
import { NotAuthorizedError } from "../api/errors.js";
import type { KubeApi } from "../ports/kube.js";
import type { Service } from "./webhooks.js";

const LOOK_EVERY_MS = 500;

export interface Replica {
  pod: string;
  isReady: boolean;
  /** A Pod with no webhook port is listed too, but gets no calls. */
  hasPort: boolean;
}

interface Slice {
  ports?: unknown[] | null;
  endpoints?: { targetRef?: { name?: string }; conditions?: { ready?: boolean } }[] | null;
}

export const ownPod = (): string => process.env.HOSTNAME || hostname();

/** Empty without the right to ask. */
export async function replicasOf(api: KubeApi, service: Service, signal: AbortSignal): Promise<Replica[]> {
  const kind = { apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice" };
  const selector = `kubernetes.io/service-name=${service.name}`;
  const slices = await api
    .list(kind, { namespace: service.namespace, selector, signal })
    .catch((error: unknown) => {
      if (!(error instanceof NotAuthorizedError)) throw error;
      return [];
    });
  return (slices as Slice[]).flatMap(({ ports, endpoints }) =>
    (endpoints ?? []).map(({ targetRef, conditions }) => ({
      pod: targetRef?.name ?? "",
      isReady: conditions?.ready !== false,
      hasPort: Boolean(ports?.length),
    })),
  );
}

/** The Pods of one ReplicaSet differ only in their last five characters. */
const releaseOf = ({ pod, hasPort }: Replica): string => `${pod.slice(0, -5)} ${hasPort}`;

/** Whether a Pod that may run other code than `pod` is taking calls, or may return since `pod` has not taken over. */
export function isWantedByOthers(replicas: Replica[], pod: string): boolean {
  if (replicas.some((replica) => replica.pod === pod && !replica.isReady)) return true;
  const own = replicas.filter((replica) => replica.pod === pod).map(releaseOf);
  return replicas.some((replica) => replica.isReady && replica.hasPort && !own.includes(releaseOf(replica)));
}

/** Whether Pods with no webhooks have taken over. With no ready Pod at all, the workers are only down. */
export function isReplacedWithoutHooks(replicas: Replica[]): boolean {
  const ready = replicas.filter(({ isReady }) => isReady);
  return ready.length > 0 && !ready.some(({ hasPort }) => hasPort);
}

/** False if `signal` aborts first. */
export async function untilReplacedWithoutHooks(
  api: KubeApi,
  service: Service,
  signal: AbortSignal,
): Promise<boolean> {
  while (!signal.aborted) {
    if (isReplacedWithoutHooks(await replicasOf(api, service, signal))) return true;
    await systemClock.sleep(LOOK_EVERY_MS, signal);
  }
  return false;
}
