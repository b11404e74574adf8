// The worker's Pod, under the restricted Pod Security profile, and its Deployment.
import { UsageError } from "../../shared/api/errors.js";
import type { Manifest } from "../../shared/api/objects.js";
import { TOKEN_AUDIENCE } from "../../shared/protocol/login.js";
import { labelsOf, type Plan, PLATFORM } from "./plan.js";

export const METRICS_PORT = 8080;
const DRAIN_SECONDS = 25;
const CACHE_DIR = "/tmp";
const LOGIN_DIR = "/var/run/secrets/nats";

/** The kubelet replaces $(NAME) in arguments and variables, and $$ with $. */
const literal = (text: string): string => text.replaceAll("$", () => "$$");

export const variable = (name: string, value: string): object => ({ name, value: literal(value) });

export const fromField = (name: string, fieldPath: string): object => ({
  name,
  valueFrom: { fieldRef: { fieldPath } },
});

export interface PodOptions {
  component: string;
  flags?: string[];
  /** The variable WATCH_NAMESPACE, if it is not the plan's scope. */
  watchNamespace?: object | undefined;
  env?: object[];
  container?: object;
  spec?: object;
}

const podLabels = (plan: Plan, component: string): Record<string, string> => ({
  ...labelsOf(plan),
  "app.kubernetes.io/component": component,
});

/** Selects the Deployment's Pods, and no others. */
export const workerLabels = (plan: Plan): Record<string, string> => podLabels(plan, "worker");

/** How a worker logs in to NATS: its variables, and the volume that holds the key or the token. */
function loginOf({ functions, nats, forwarder }: Plan): { env: object[]; volume?: object } {
  if (functions.length === 0) return { env: [] };
  const url = nats.url ? [variable("NATS_URL", nats.url)] : [];
  if (nats.team) {
    const serviceAccountToken = { audience: TOKEN_AUDIENCE, expirationSeconds: 3600, path: "token" };
    const env = [
      ...url,
      variable("SLUICE_TEAM", nats.team),
      variable("NATS_TOKEN_FILE", `${LOGIN_DIR}/token`),
      ...(forwarder.namespace === PLATFORM.namespace
        ? []
        : [variable("SLUICE_NAMESPACE", forwarder.namespace)]),
    ];
    return { env, volume: { projected: { sources: [{ serviceAccountToken }] } } };
  }
  if (!nats.secret) return { env: url };
  return {
    env: [...url, variable("NATS_NKEY", `${LOGIN_DIR}/nkey`)],
    volume: { secret: { secretName: nats.secret } },
  };
}

/** The rest of the manifests follow from the variables that they set, so the user's may not replace those. */
function withUsersVariables({ env }: Plan, own: object[]): object[] {
  const taken = ["WATCH_NAMESPACE_SELECTOR", ...own.map((one) => (one as { name: string }).name)];
  const clash = taken.find((name) => Object.hasOwn(env, name));
  if (clash) throw new UsageError(`bad --env: ${clash} is for sluice manifests to set`);
  return [...own, ...Object.entries(env).map(([name, value]) => variable(name, value))];
}

export function podOf(plan: Plan, options: PodOptions): object {
  const { scope } = plan;
  const login = loginOf(plan);
  const files = plan.files.map((file) => literal(file.startsWith("-") ? `./${file}` : file));
  return {
    metadata: { labels: podLabels(plan, options.component) },
    spec: {
      serviceAccountName: plan.name,
      // A Service named "sluice" or "nats" would set variables that look like settings.
      enableServiceLinks: false,
      // Otherwise the worker is process 1, which must collect orphans, and cannot kill itself when a run never yields.
      shareProcessNamespace: true,
      terminationGracePeriodSeconds: DRAIN_SECONDS + 10,
      // The user is the image's, so that OpenShift can choose another.
      securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
      containers: [
        {
          name: "worker",
          image: plan.image,
          args: ["run", ...files, ...(options.flags ?? [])],
          env: withUsersVariables(plan, [
            options.watchNamespace ?? variable("WATCH_NAMESPACE", scope.namespaces?.join(",") ?? ""),
            ...(scope.selector ? [variable("WATCH_NAMESPACE_SELECTOR", scope.selector)] : []),
            fromField("POD_NAMESPACE", "metadata.namespace"),
            ...login.env,
            variable("SLUICE_CACHE_DIR", CACHE_DIR),
            variable("SLUICE_DRAIN_TIMEOUT", `${DRAIN_SECONDS}s`),
            ...(options.env ?? []),
          ]),
          resources: { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "512Mi" } },
          securityContext: {
            allowPrivilegeEscalation: false,
            readOnlyRootFilesystem: true,
            capabilities: { drop: ["ALL"] },
          },
          volumeMounts: [
            { name: "cache", mountPath: CACHE_DIR },
            ...(login.volume ? [{ name: "nats", mountPath: LOGIN_DIR, readOnly: true }] : []),
          ],
          ...options.container,
        },
      ],
      volumes: [
        { name: "cache", emptyDir: {} },
        ...(login.volume ? [{ name: "nats", ...login.volume }] : []),
      ],
      ...options.spec,
    },
  };
}

/** With `autoscaled`, it has no `replicas`, which each apply would set back. */
export function deploymentOf(
  plan: Plan,
  { autoscaled = false, watchNamespace }: { autoscaled?: boolean; watchNamespace?: object } = {},
): Manifest {
  const { name, namespace, container } = plan;
  const probe = (path: string): object => ({ httpGet: { path, port: "metrics" }, timeoutSeconds: 5 });
  const selector = { matchLabels: workerLabels(plan) };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, namespace, labels: labelsOf(plan) },
    spec: {
      ...(!autoscaled && { replicas: plan.replicas ?? 2 }),
      ...(plan.minReadySeconds && { minReadySeconds: plan.minReadySeconds }),
      selector,
      template: podOf(plan, {
        component: "worker",
        watchNamespace,
        env: [variable("SLUICE_METRICS_ADDRESS", `:${METRICS_PORT}`), ...container.env],
        container: {
          ports: [{ name: "metrics", containerPort: METRICS_PORT }, ...container.ports],
          startupProbe: { ...probe("/healthz"), periodSeconds: 2, failureThreshold: 60 },
          livenessProbe: probe("/healthz"),
          readinessProbe: probe("/readyz"),
        },
        spec: {
          topologySpreadConstraints: [
            {
              maxSkew: 1,
              topologyKey: "kubernetes.io/hostname",
              whenUnsatisfiable: "ScheduleAnyway",
              labelSelector: selector,
            },
          ],
        },
      }),
    },
  };
}
