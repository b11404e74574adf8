// Removes the webhooks that another release of this Deployment registered, as after `kubectl rollout undo`. Nothing
// would answer them, so they would refuse every write. Every worker in a Pod does this, whether it has hooks or not.
import type { Logger } from "pino";
import { systemClock } from "../adapters/clock.js";
import { HOOKS } from "../api/admission.js";
import { hasCode } from "../api/errors.js";
import { type Manifest, objectId, type ObjectRef } from "../api/objects.js";
import { supervise } from "../loops/supervise.js";
import type { KubeApi } from "../ports/kube.js";
import type { Scope } from "../protocol/scope.js";
import { homeOf, isInPod, type PlaceSettings } from "./place.js";
import { isWantedByOthers, ownPod, replicasOf } from "./replicas.js";
import { clientConfigOf, configurationName, CONFIGURATIONS, isConfigurationIn } from "./webhooks.js";

const LOOK_EVERY_MS = 10_000;
/** While the other release still serves them. Its last Pod may stop at any moment. */
const WAIT_EVERY_MS = 1000;

export interface Sweep {
  api: KubeApi;
  log: Logger;
  /** The names of the functions that have hooks here. Their `Registry` sees to their webhooks. */
  hooked: string[];
  scope: Scope;
  signal: AbortSignal;
}

/** Runs until `signal` aborts. Does nothing outside a Pod. */
export async function keepRemovingLeftovers(sweep: Sweep, settings: PlaceSettings): Promise<void> {
  const namespace = homeOf(settings);
  if (!namespace || !isInPod(settings) || settings.webhookRegistration === "off") return;
  const { log, signal } = sweep;
  await supervise({ clock: systemClock, log, signal, maxDelayMs: LOOK_EVERY_MS }, async (healthy) => {
    const isWaiting = await removeLeftovers(sweep, namespace, ownPod());
    healthy();
    await systemClock.sleep(isWaiting ? WAIT_EVERY_MS : LOOK_EVERY_MS, signal);
  });
}

/** True if some must stay for now. */
export async function removeLeftovers(sweep: Sweep, namespace: string, pod: string): Promise<boolean> {
  const { api, log, hooked, scope, signal } = sweep;
  const own = hooked.map((fn) => configurationName(fn, scope, { service: { namespace, name: "" } }));
  let isWaiting = false;
  for (const ref of await deletable(api, namespace, signal)) {
    const stored = own.includes(ref.name) ? undefined : await api.get(ref, signal);
    const { service } = clientConfigOf(stored);
    if (!stored || !service) continue;
    const replicas = await replicasOf(api, service, signal);
    // Another Deployment may share this ServiceAccount, and its hooks must hold while it is down.
    if (!replicas.some((replica) => replica.pod === pod)) continue;
    if (isWantedByOthers(replicas, pod)) {
      isWaiting = true;
      continue;
    }
    await api.delete(ref, { resourceVersion: stored.metadata.resourceVersion, signal });
    log.info(`removed ${objectId(ref)}, which no replica serves any more`);
  }
  return isWaiting;
}

type Rule = Partial<Record<"verbs" | "resources" | "resourceNames", string[]>>;

/** This code cannot know another release's functions. But that release's rights stay, and they name its webhooks. */
async function deletable(api: KubeApi, namespace: string, signal: AbortSignal): Promise<ObjectRef[]> {
  const review = {
    apiVersion: "authorization.k8s.io/v1",
    kind: "SelfSubjectRulesReview",
    metadata: {},
    spec: { namespace },
  };
  const answer = await api
    .create(review as unknown as Manifest, { manager: "sluice", signal })
    .catch((error) => {
      if (!hasCode(error, 403)) throw error;
    });
  const rules = (answer?.status as { resourceRules?: Rule[] } | undefined)?.resourceRules ?? [];
  return HOOKS.flatMap((hook) => {
    const resource = `${CONFIGURATIONS[hook].kind.toLowerCase()}s`;
    return rules
      .filter(({ verbs, resources }) => verbs?.includes("delete") && resources?.includes(resource))
      .flatMap(({ resourceNames }) => resourceNames ?? [])
      .filter((name) => isConfigurationIn(name, namespace))
      .map((name) => ({ ...CONFIGURATIONS[hook], namespace: "", name }));
  });
}
