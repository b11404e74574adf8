// What can be known of the chart with no kubelet. `npm run e2e` runs its Pods.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { Team } from "../../functions/teams/kind.js";
import { findPrograms } from "../../infra/local/install/index.js";
import { toYaml } from "../../infra/manifests/yaml.js";
import { crdOf } from "../../shared/api/crd.js";
import { defineFunction } from "../../shared/index.js";
import { admin, ROOT, tempDir } from "../support/index.js";
import { generate } from "../support/manifests.js";
import { FORWARDER, targetLabels, WORKER } from "../support/prometheus.js";

const CHART = join(ROOT, "infra/chart");
/** Unquoted, YAML would take it for a number. */
const NAMESPACE = "1e3";
const CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
const SCHEDULING = {
  nodeSelector: { pool: "no" },
  tolerations: [{ key: "pool", operator: "Exists" }],
  affinity: {},
  topologySpreadConstraints: [],
};

let helm: string;

beforeAll(async () => {
  ({ helm } = await findPrograms(["helm"]));
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await admin.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE, labels } });
}, 300_000);

async function template(values: object = {}): Promise<string> {
  const dir = tempDir({ "values.json": JSON.stringify({ image: { repository: "sluice" }, ...values }) });
  const args = ["template", "sluice", CHART, "--namespace", NAMESPACE, "--values", join(dir, "values.json")];
  return (await promisify(execFile)(helm, args, { env: { HOME: dir } })).stdout;
}

/** Read as kubectl reads it, where `no` is false. */
async function render(values?: object) {
  const documents = parseAllDocuments(await template(values), { version: "1.1" });
  const objects: any[] = documents.flatMap((document) => document.toJS() ?? []);
  const all = (kind: string) => objects.filter((object) => object.kind === kind);
  const one = (kind: string, name: string) => all(kind).find(({ metadata }) => metadata.name === name);
  const workloads = [...all("Deployment"), ...all("StatefulSet")];
  const pods = Object.fromEntries(workloads.map(({ metadata, spec }) => [metadata.name, spec.template.spec]));
  const env = (pod: string) =>
    Object.fromEntries(pods[pod].containers[0].env.map(({ name, value }: any) => [name, value]));
  return { objects, all, one, pods, env };
}

it("gives the same bytes each time, with no key in them", async () => {
  const [first, second] = await Promise.all([template(), template()]);
  expect(first).toBe(second);
  expect(first).not.toMatch(/^kind: Secret|PRIVATE KEY|\bS[OAU][A-Z2-7]{56}\b|eyJ/m);
});

it("has the CRD of the Team kind, and keeps it at an uninstall", async () => {
  const crd = crdOf(Team);
  const annotations = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
  };
  const kept = { ...crd, metadata: { ...crd.metadata, annotations } };
  await expect(
    "{{- /* Written from functions/teams/kind.ts by `npm run test:slow -- chart.test --update`. */}}\n" +
      `{{- if .Values.teams.enabled }}\n${toYaml([kept])}{{- end }}\n`,
  ).toMatchFileSnapshot(join(CHART, "templates/crd.yaml"));
  expect((await render()).all("CustomResourceDefinition")).toMatchObject([{ metadata: kept.metadata }]);
});

it.each<[string, object]>([
  ["image.repository", { image: {} }],
  ["repository", { image: { repository: "example.com/sluice:1.0" } }],
  ["tag", { image: { repository: "sluice", tag: 1.1 } }],
  ["replica", { forwarder: { replica: 2 } }],
  ["openshift", { openshift: true }],
  ["replicas", { nats: { replicas: 2 } }],
  ["size", { nats: { storage: { size: "10 GB" } } }],
  ["namespaces", { forwarder: { namespaces: ["shop,blog"] } }],
  ["url", { outsideNats: { url: "tls://user:password@nats:4222" } }],
  ["needs outsideNats.url", { outsideNats: { ca: CA } }],
  ["needs outsideNats.ca", { outsideNats: { url: "tls://nats" } }],
  ["no private key", { outsideNats: { url: "tls://nats", ca: `${CA}-----BEGIN PRIVATE KEY-----` } }],
  ["forwarder.teamsSecret", { teams: { enabled: false } }],
])("refuses bad values, and names %s", async (word, values) => {
  await expect(template(values)).rejects.toMatchObject({ stderr: expect.stringContaining(word) });
});

it("writes monitoring only if asked, with the same rules and dashboard as sluice manifests", async () => {
  expect(await template()).not.toMatch(/monitoring\.coreos\.com|grafana/);
  const labels = { release: "no" };
  const monitoring = { podMonitors: true, alerts: true, dashboard: true, labels, prometheusNamespace: "007" };
  const { one, pods } = await render({ monitoring });
  const fn = defineFunction({ name: "f", for: Team, reconcile() {} });
  const flags = { namespace: NAMESPACE, alerts: true, dashboard: true, monitoringLabel: ["release=no"] };
  for (const object of generate([fn], flags).slice(-2))
    expect(one(object.kind, object.metadata.name)).toEqual(object);

  const targets = { forwarder: FORWARDER, teams: { ...WORKER, team: "_platform" } };
  for (const [name, target] of Object.entries(targets)) {
    const monitor = one("PodMonitor", name);
    expect(monitor.metadata.labels).toMatchObject(labels);
    expect(one("Deployment", name).spec.template.metadata.labels).toEqual(monitor.spec.selector.matchLabels);
    expect(monitor.spec.podMetricsEndpoints[0].port).toBe(pods[name].containers[0].ports[0].name);
    expect(targetLabels(monitor)).toEqual(target);
    expect(one("NetworkPolicy", name).spec.ingress[0].from).toContainEqual({
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "007" } },
    });
  }
});

type Rendered = Awaited<ReturnType<typeof render>>;

it.each<[string, object, (chart: Rendered) => void]>([
  [
    "the defaults",
    {},
    ({ pods, env }) => {
      expect(Object.keys(pods).sort()).toEqual(["forwarder", "nats", "teams"]);
      expect(env("teams").NATS_URL.split(",")).toEqual(
        [0, 1, 2].map((node) => `tls://nats-${node}.nats.${NAMESPACE}.svc:4222`),
      );
      expect(pods.nats.automountServiceAccountToken).toBe(false);
      expect(pods.nats.containers[0].volumeMounts.map(({ name }: any) => name)).not.toContain("token");
    },
  ],
  [
    "a single node, and its storage",
    { nats: { replicas: 1, storage: { size: "5Gi", className: "007" } } },
    ({ one }) => {
      const config = one("StatefulSet", "nats").spec.template.metadata.annotations[
        "kube-sluice.dev/nats-conf"
      ];
      expect(config).toContain(`max_file_store: ${4 * 2 ** 30}\n`);
      expect(config).not.toContain("routes");
      expect(one("StatefulSet", "nats").spec.volumeClaimTemplates[0].spec.storageClassName).toBe("007");
      expect(one("Role", "sluice-teams").rules.at(-1).resourceNames).toEqual(["nats-0"]);
    },
  ],
  [
    "an outside NATS",
    { outsideNats: { url: "tls://a.example.com:4222,tls://b.example.com:4222", ca: CA } },
    ({ pods, one, env }) => {
      expect(pods.nats).toBeUndefined();
      expect(one("ConfigMap", "nats-ca").data["ca.crt"]).toBe(CA);
      for (const pod of ["forwarder", "teams"])
        expect(env(pod).NATS_CA).toBe(`${pods[pod].containers[0].volumeMounts[0].mountPath}/ca.crt`);
      expect(JSON.stringify(one("Role", "sluice-teams"))).not.toContain("portforward");
    },
  ],
  [
    "a namespace list",
    { forwarder: { namespaces: ["default", NAMESPACE] } },
    ({ all, one, env }) => {
      expect(env("forwarder").WATCH_NAMESPACE).toBe(`default,${NAMESPACE}`);
      const roles = all("Role").filter(({ metadata }) => metadata.name === "sluice-forwarder");
      expect(roles.map(({ metadata }) => metadata.namespace)).toEqual(["default", NAMESPACE]);
      const everywhere = one("ClusterRole", "sluice-forwarder").rules.flatMap((rule: any) => rule.resources);
      expect(everywhere).not.toContain("rolebindings");
    },
  ],
  [
    "a teams file beside Teams",
    { forwarder: { teamsSecret: "true" } },
    ({ env }) =>
      expect(env("forwarder")).toMatchObject({
        SLUICE_TEAM_OBJECTS: "on",
        SLUICE_TEAMS: "/etc/sluice/teams.yaml",
      }),
  ],
  [
    "a teams file alone",
    { teams: { enabled: false }, forwarder: { teamsSecret: "teams" } },
    ({ objects, pods }) => {
      expect(Object.keys(pods)).toEqual(["forwarder"]);
      expect(JSON.stringify(objects)).not.toMatch(/sluice-root|SLUICE_TEAM_OBJECTS|CustomResourceDefinition/);
    },
  ],
  [
    "OpenShift, scheduling, resources and settings",
    {
      openShift: true,
      networkPolicies: false,
      imagePullSecrets: ["123"],
      nats: { scheduling: SCHEDULING, resources: { limits: { memory: "5Gi" } } },
      forwarder: { scheduling: SCHEDULING, env: { NO: "$(HOME): {a} # b\n" }, resources: null },
      teams: { scheduling: SCHEDULING },
    },
    ({ objects, pods, env }) => {
      expect(JSON.stringify(objects)).not.toMatch(/runAsUser|runAsGroup|fsGroup|NetworkPolicy/);
      for (const pod of Object.values(pods))
        expect(pod).toMatchObject({ ...SCHEDULING, imagePullSecrets: [{ name: "123" }] });
      expect(env("nats").GOMEMLIMIT).toBe(String(4 * 2 ** 30));
      expect(env("forwarder").NO).toBe("$$(HOME): {a} # b\n");
    },
  ],
])("has objects that the API server accepts, and restricted Pods, with %s", async (_, values, check) => {
  const chart = await render(values);
  check(chart);
  const store = { name: "store", persistentVolumeClaim: { claimName: "store-nats-0" } };
  const pods = Object.entries(chart.pods).map(([name, spec]) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: NAMESPACE },
    spec: { ...spec, volumes: [...(spec.volumes ?? []), store] },
  }));
  for (const object of [...chart.objects, ...pods]) {
    const path = `${await admin.path(object)}?dryRun=All&fieldValidation=Strict&fieldManager=test`;
    const stored = await admin.request("PATCH", path, object, "application/apply-patch+yaml");
    expect(stored.metadata.namespace).toBe(object.metadata.namespace);
  }
});
