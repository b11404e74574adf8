// The shared control plane, and what tests make on it. Two files use it at once, so each test keeps to
// namespaces, and to cluster-scoped names, of its own.
import { join } from "node:path";
import { inject, type TestContext } from "vitest";
import { type Access, writeKubeconfig } from "../../infra/local/control-plane.js";
import { proxyTo } from "./api-proxy.js";
import { cleanup, tempDir, uniqueName } from "./cleanup.js";
import { Client, ignoreNotFound } from "./client.js";
import { eventually } from "./wait.js";

/** Its URL, CA file, and an administrator's token and kubeconfig path. Undefined in unit tests. */
export const cluster = inject("cluster");

/** Skips the rest of a test where there is no kube-controller-manager, as on macOS. */
export function needsGarbageCollector({ skip }: Pick<TestContext, "skip">): void {
  skip(!cluster.hasGarbageCollector, "needs kube-controller-manager");
}

/** The administrator. Cluster-scoped objects that it makes are deleted at the end, except CRDs, which files share. */
export const admin: Client =
  cluster &&
  new Client(cluster, (object) => {
    if (object.metadata.namespace || !object.metadata.uid || object.kind === "CustomResourceDefinition")
      return;
    cleanup(async () => {
      const left = await admin.delete(object);
      if (left?.metadata?.finalizers) {
        await admin.patch(object, { metadata: { finalizers: null } }).catch(ignoreNotFound);
      }
    });
  });

/** Makes a namespace and resolves to its name. */
export async function namespace(client = admin): Promise<string> {
  const name = uniqueName();
  await client.create({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
  return name;
}

/** Writes a kubeconfig and resolves to its path. What `access` leaves out is the shared administrator's. */
export async function kubeconfigFor(access: Partial<Access>): Promise<string> {
  const path = join(tempDir(), "kubeconfig");
  await writeKubeconfig(path, { ...cluster, ...access });
  return path;
}

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

/** A ServiceAccount with a real token, which `rules` bind in `namespace` or everywhere. Resolves once they hold. */
export async function serviceAccount(
  namespace: string,
  rules: Rule[],
  { clusterWide = false, client = admin } = {},
) {
  const name = uniqueName("account");
  const user = `system:serviceaccount:${namespace}:${name}`;
  const account = await client.create({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name, namespace },
  });
  const apiGroup = "rbac.authorization.k8s.io";
  const kind = clusterWide ? "ClusterRole" : "Role";
  const common = { apiVersion: `${apiGroup}/v1`, metadata: clusterWide ? { name } : { name, namespace } };
  const role = await client.create({ ...common, kind, rules });
  const binding = await client.create({
    ...common,
    kind: `${kind}Binding`,
    roleRef: { apiGroup, kind, name },
    subjects: [{ kind: "ServiceAccount", name, namespace }],
  });

  // The authorizer reads from a cache, which gets a role's rules all at once.
  for (const { apiGroups, resources, verbs, resourceNames } of rules.slice(0, 1)) {
    const [resource, subresource] = resources[0]!.split("/");
    const group = apiGroups[0];
    const resourceAttributes = {
      namespace,
      group,
      resource,
      subresource,
      verb: verbs[0],
      name: resourceNames?.[0],
    };
    const reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    await eventually(async () => {
      return (await client.request("POST", reviews, { spec: { user, resourceAttributes } })).status.allowed;
    });
  }

  const newToken = async (): Promise<string> =>
    (await client.request("POST", `${await client.path(account)}/token`, { spec: {} })).status.token;
  const token = await newToken();
  const kubeconfig = await kubeconfigFor({ ...client.access, token });
  return { name, user, token, kubeconfig, role, binding, newToken };
}

/** How the ServiceAccount "namespace/name" reaches the cluster. */
export async function accessOf(account: string, client = admin): Promise<Access> {
  const path = `/api/v1/namespaces/${account.replace("/", "/serviceaccounts/")}/token`;
  return { ...client.access, token: (await client.request("POST", path, { spec: {} })).status.token };
}

/** `kubeconfig` leads through the proxy with the token of `access`, by default the shared administrator's. */
export async function apiProxy(access: Partial<Access> = {}) {
  const proxy = await proxyTo({ ...cluster, ...access });
  return { ...proxy, kubeconfig: await kubeconfigFor({ ...access, url: proxy.url }) };
}
