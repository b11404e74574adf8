// What the API server is told of a function's hooks, and the names that workers, manifests and `forget` agree on.
import { hash } from "node:crypto";
import { type Hook, hookedKinds, operationsOf } from "../api/admission.js";
import type { ClientConfig } from "../api/crd.js";
import { type AnyFunction, isStandalone } from "../api/function.js";
import { childName } from "../api/names.js";
import { groupOf, kindId, type KindRef, type KubeObject, type Manifest } from "../api/objects.js";
import { isBuiltInGroup } from "../api/resources.js";
import { matchExpressions } from "../api/selector.js";
import type { Scope } from "../protocol/scope.js";
import { NOT_DYING, NOT_EXEMPT } from "./exempt.js";

export const TIMEOUT_S = 10;
export const POD_PORT = 9443;
export const SERVICE_PORT = 443;

export const RUNS_THE_WORKER = [
  "Deployment.apps",
  "ReplicaSet.apps",
  "Pod",
  "Endpoints",
  "EndpointSlice.discovery.k8s.io",
];

const apiVersion = "admissionregistration.k8s.io/v1";
export const CONFIGURATIONS: Record<Hook, KindRef> = {
  mutate: { apiVersion, kind: "MutatingWebhookConfiguration" },
  validate: { apiVersion, kind: "ValidatingWebhookConfiguration" },
};

export interface Service {
  namespace: string;
  name: string;
}

/** How the API server reaches the hooks. */
export type Route = { service: Service } | { url: string };

export const serviceName = (base: string): string => childName(base, "webhook");
export const secretName = (service: string): string => `${service}-tls`;
/** Of the probe's configuration, and of the ConfigMap that it is called for. */
export const probeName = ({ namespace, name }: Service): string => `${name}.probe.${namespace}.sluice`;
/** Of the ClusterRole that lets the workers register. It owns their configurations. */
export const roleName = ({ namespace, name }: Service): string => `sluice:${namespace}:${name}:hooks`;
export const pathOf = (fn: string, hook: Hook): string => `/${hook}/${fn}`;

export function targetOf(route: Route, path: string): ClientConfig {
  return "url" in route
    ? { url: route.url + path }
    : { service: { ...route.service, port: SERVICE_PORT, path } };
}

export function clientConfigOf(stored: KubeObject | undefined): ClientConfig {
  return (stored?.webhooks as { clientConfig: object }[] | undefined)?.[0]?.clientConfig ?? {};
}

export function pointsAt(stored: KubeObject | undefined, route: Route): boolean {
  const { url, service } = clientConfigOf(stored);
  if ("url" in route) return url?.startsWith(`${route.url}/`) ?? false;
  return service?.namespace === route.service.namespace && service.name === route.service.name;
}

const scopeHash = ({ namespaces, selector }: Scope): string =>
  namespaces || selector ? hash("sha256", JSON.stringify([namespaces, selector])).slice(0, 10) : "all";

/** Configurations are cluster-wide, so the name tells apart scopes, teams' namespaces, and a laptop from both. */
export function configurationName(fn: string, scope: Scope, route: Route): string {
  return `${fn}.${scopeHash(scope)}.${"url" in route ? "by.url" : route.service.namespace}.sluice`;
}

/** Whether `configurationName` gives this name to some function whose Service is in `namespace`. */
export function isConfigurationIn(name: string, namespace: string): boolean {
  return /^[^.]+\.(?:all|[\da-f]{10})\.([^.]+)\.sluice$/.exec(name)?.[1] === namespace;
}

export function labelsOf(fn: string, scope: Scope): Record<string, string> {
  return { "kube-sluice.dev/admission": fn, "kube-sluice.dev/scope": scopeHash(scope) };
}

/** Marks the configurations of a function that has only hooks, since no subscription tells of them. */
export const STANDALONE_LABEL = { "kube-sluice.dev/standalone": "true" };

/** How the API server serves a kind. */
type Resolve = (kind: KindRef) => { plural: string; namespaced: boolean };

/** The part of a webhook that says which writes it is for. OLM takes the same. */
export function subjectOf(fn: AnyFunction, hook: Hook, kinds: KindRef[], resolve: Resolve): object {
  return {
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    failurePolicy: fn.failurePolicy ?? "Fail",
    matchPolicy: "Equivalent",
    timeoutSeconds: TIMEOUT_S,
    objectSelector: { matchExpressions: matchExpressions(fn.selector) },
    rules: kinds.map((kind) => ({
      apiGroups: [groupOf(kind)],
      apiVersions: [kind.apiVersion.split("/").at(-1)],
      resources: [resolve(kind).plural],
      operations: operationsOf(fn, hook),
    })),
  };
}

export interface Registration {
  fn: AnyFunction;
  hook: Hook;
  /** Defaults to all of the function's. */
  kinds?: KindRef[];
  resolve: Resolve;
  scope: Scope;
  route: Route;
  /** PEM. */
  ca: string;
  /** The configuration as it is now. */
  stored?: KubeObject | undefined;
}

/** Each kind has a webhook of its own, since what must be left out differs between kinds. */
export function configurationOf(registration: Registration): Manifest {
  const { fn, hook, kinds = hookedKinds(fn), resolve, scope, route, ca } = registration;
  const target = targetOf(route, pathOf(fn.name, hook));
  const alone = isStandalone(fn);
  const nameFor = (kind: KindRef): string =>
    `${alone ? `${kindId(kind).toLowerCase()}.` : ""}${hook}.${fn.name}.sluice`;
  function namespacesFor(kind: KindRef): object[] {
    if (resolve(kind).namespaced)
      return [...byName(kind, scope, route), ...matchExpressions(scope.selector ?? "")];
    // For a Namespace, the selector is matched against the object itself. The worker's own can then be made again.
    return alone && kindId(kind) === "Namespace" ? byName(kind, {}, route) : [];
  }
  return {
    ...CONFIGURATIONS[hook],
    metadata: {
      name: configurationName(fn.name, scope, route),
      labels: { ...labelsOf(fn.name, scope), ...(alone && STANDALONE_LABEL) },
    },
    webhooks: kinds.map((kind) => ({
      name: nameFor(kind),
      ...subjectOf(fn, hook, [kind], resolve),
      clientConfig: { ...target, caBundle: Buffer.from(ca).toString("base64") },
      namespaceSelector: {
        matchExpressions: [...namespacesFor(kind), ...addedByOthers(nameFor(kind), registration)],
      },
      matchConditions: [
        { name: "not-exempt", expression: NOT_EXEMPT },
        ...(operationsOf(fn, hook).includes("DELETE") ? [{ name: "not-dying", expression: NOT_DYING }] : []),
        ...sparingItself(kind, route),
      ],
    })),
  };
}

type Expression = ReturnType<typeof matchExpressions>[number];

/** A cluster may exempt namespaces of its own, as AKS does, and would add them again as often as they were removed. */
function addedByOthers(webhook: string, { stored, scope, route }: Registration): Expression[] {
  const webhooks = stored?.webhooks as
    { name: string; namespaceSelector?: { matchExpressions?: Expression[] } }[] | undefined;
  const found = webhooks?.find(({ name }) => name === webhook)?.namespaceSelector?.matchExpressions ?? [];
  const textOf = ({ key, operator, values = [] }: Expression): string => [key, operator, ...values].join();
  // All that any release writes under this configuration's name, whatever its kinds.
  const builtIn = { apiVersion: "v1", kind: "Pod" };
  const own = [
    ...byName(builtIn, scope, route),
    ...byName(builtIn, {}, route),
    ...matchExpressions(scope.selector ?? ""),
  ].map(textOf);
  return found.filter((expression) => !own.includes(textOf(expression)));
}

/** A webhook that is down must not stop the cluster's own parts, so their namespaces count only when named. */
function byName(kind: KindRef, { namespaces }: Scope, route: Route): Expression[] {
  const key = "kubernetes.io/metadata.name";
  if (namespaces) return [{ key, operator: "In", values: namespaces }];
  if (!isBuiltInGroup(groupOf(kind))) return [];
  const own = "url" in route ? [] : [route.service.namespace];
  return [{ key, operator: "NotIn", values: ["kube-system", "kube-node-lease", ...own] }];
}

/** Even where its own namespace is named, it must not keep out what would bring it back. */
function sparingItself(kind: KindRef, route: Route): object[] {
  if ("url" in route) return [];
  const { namespace, name } = route.service;
  const needed = { Secret: secretName(name), ConfigMap: "kube-root-ca.crt" }[kindId(kind)];
  if (!needed && !RUNS_THE_WORKER.includes(kindId(kind))) return [];
  const orOther = needed ? ` || !has(request.name) || request.name != '${needed}'` : "";
  return [{ name: "not-its-own", expression: `request.namespace != '${namespace}'${orOther}` }];
}
