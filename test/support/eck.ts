// The demo's three teams, with the Roles that `sluice manifests` writes, in namespaces of one test's own.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { demoRights } from "../../infra/demo/rights.js";
import { uniqueName } from "./cleanup.js";
import type { Client } from "./client.js";
import { accessOf, apiProxy, kubeconfigFor } from "./cluster.js";
import { type Process, ROOT, sluice } from "./process.js";
import { Secret } from "./system.js";
import { startTeams } from "./teams.js";
import { eventually } from "./wait.js";

export const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };
export const StatefulSet = { apiVersion: "apps/v1", kind: "StatefulSet" };
export const Service = { apiVersion: "v1", kind: "Service" };
export const RoleBinding = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "RoleBinding" };

/** Each worker reaches the API server through a proxy of its own, which records what it asks. */
export async function threeTeams(admin: Client) {
  const id = uniqueName("eck");
  const [a, b, platform] = [`${id}-a`, `${id}-b`, `${id}-platform`];

  /** Applies a file of the demo. */
  async function apply(file: string) {
    const text = readFileSync(join(ROOT, "infra/demo", file), "utf8")
      .replace(/\b(name|namespace): (a|b|platform)\b/g, `$1: ${id}-$2`)
      .replace(/\bname: forwarder\b/g, `name: ${id}`);
    let last;
    for (const document of parseAllDocuments(text)) last = await admin.apply(document.toJS());
    return last;
  }
  async function grant() {
    for (const object of demoRights(a, b, platform, id)) await admin.apply(object);
  }
  await apply("rbac.yaml");
  await grant();

  const accounts = {
    elasticsearch: `${a}/operator`,
    kibana: `${b}/operator`,
    association: `${platform}/association`,
  };
  const teams = await startTeams(accounts);
  const api = {
    elasticsearch: await apiProxy(await accessOf(accounts.elasticsearch, admin)),
    kibana: await apiProxy(await accessOf(accounts.kibana, admin)),
    association: await apiProxy(await accessOf(accounts.association, admin)),
  };
  const forwarderConfig = await kubeconfigFor(await accessOf(`${platform}/${id}`, admin));

  const processes: Record<string, Process> = {};
  const secrets = async (namespace: string, selector?: string) => admin.list(Secret, namespace, selector);
  const self = {
    a,
    b,
    teams,
    api,
    apply,
    grant,
    /** What lets the association function into a. */
    associationBinding: { ...RoleBinding, namespace: a, name: `sluice:${platform}:association` },
    processes,
    elasticsearch: { apiVersion: "search.example.com/v1", kind: "Elasticsearch", namespace: a, name: "logs" },
    kibana: { apiVersion: "search.example.com/v1", kind: "Kibana", namespace: b, name: "dashboards" },
    /** Every worker asks for both namespaces, so only RBAC keeps them apart. */
    start(env = {}) {
      processes.forwarder = teams.forwarder({ KUBECONFIG: forwarderConfig });
      for (const [name, { kubeconfig }] of Object.entries(api)) {
        processes[name] = sluice(["run", `functions/${name}/index.ts`], {
          ...teams.env(name),
          KUBECONFIG: kubeconfig,
          WATCH_NAMESPACE: `${a},${b}`,
          ASSOCIATION_RECHECK: "300ms",
          ...env,
        });
      }
    },
    stop: () => Promise.all(Object.values(processes).map((process) => process.stop("SIGKILL"))),
    /** Applies the Elasticsearch, the Kibana and the permission, and waits for the association. */
    async associate() {
      for (const file of ["elasticsearch.yaml", "kibana.yaml", "permission.yaml"]) await apply(file);
      await self.reaches("Established");
    },
    condition: async (type: string) =>
      (await admin.get(self.kibana)).status?.conditions?.find((each: any) => each.type === type),
    /** Resolves to the condition Associated, once it has this reason. */
    reaches: (reason: string) =>
      eventually(async () => {
        const condition = await self.condition("Associated");
        if (condition?.reason !== reason) throw new Error(`not ${reason}: ${JSON.stringify(condition)}`);
        return condition;
      }, 60_000),
    /** The Secrets that the association function has made: the user in a, then those in b. */
    credentials: async () =>
      [...(await secrets(a)), ...(await secrets(b))].filter(({ metadata }) =>
        metadata.managedFields?.some(({ manager }: any) => manager === "association"),
      ),
    /** A Secret's values as text. */
    async values(namespace: string, name: string): Promise<Record<string, string>> {
      const { data } = await admin.get({ ...Secret, namespace, name });
      return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value as string)]));
    },
    /** The names in Elasticsearch's list of users. */
    users: async () => (await self.values(a, "logs-es-realm")).users!.match(/^[^:\n]+/gm),
  };
  return self;
}
