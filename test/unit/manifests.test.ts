import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { teamAccountId } from "../../functions/teams/accounts/ids.js";
import { manifests } from "../../infra/cli/manifests.js";
import { bundleFiles, bundleManifests } from "../../infra/manifests/olm.js";
import { softWarnings } from "../../infra/manifests/plan.js";
import { toYaml } from "../../infra/manifests/yaml.js";
import { defineFunction, defineKind, z } from "../../shared/index.js";
import { generate, launch, only, parseYaml, planFor } from "../support/manifests.js";

const kind = (name, more = {}) =>
  defineKind({ apiVersion: "example.com/v1", kind: name, spec: z.object({}), ...more });
const [Widget, Policy] = [kind("Widget"), kind("Policy", { scope: "Cluster" })];
const core = (name) => ({ apiVersion: "v1", kind: name });
const fn = (more = {}) => defineFunction({ name: "widget", for: Widget, reconcile() {}, ...more });
const listed = { watchNamespace: ["a", "b"] };

/** By namespace, with "*" for a ClusterRole. */
function rights(objects, forwarder = false) {
  const roles = objects.filter(
    ({ rules, metadata }) => rules && metadata.name.endsWith(":forwarder") === forwarder,
  );
  return Object.fromEntries(
    roles.map(({ metadata, rules }) => [
      metadata.namespace ?? "*",
      rules.map(
        ({ resources, resourceNames = [], verbs }) =>
          `${[...resources, ...resourceNames].join("=")} ${verbs}`,
      ),
    ]),
  );
}

describe("monitoring and variables", () => {
  it("adds only what is asked for, and a PodMonitor selects the Deployment's Pods alone", () => {
    const plain = generate([fn()], { team: "shop" });
    const objects = generate([fn()], { team: "shop", podMonitor: true, monitoringLabel: ["a.io/b=no"] });
    expect(objects.slice(0, -1)).toEqual(plain);
    const { metadata, spec } = only(parseYaml(toYaml(objects)), "PodMonitor");
    expect(metadata.labels["a.io/b"]).toBe("no");
    expect(spec.selector).toEqual(only(plain, "Deployment").spec.selector);
    expect(spec.podMetricsEndpoints[0].relabelings).toContainEqual(
      expect.objectContaining({ targetLabel: "team", replacement: "shop" }),
    );
  });

  it("gives --env to the Deployment and the Job, as text", () => {
    const objects = generate([fn()], { keda: true, env: ["A=1", "A=k=$(POD_NAMESPACE)\n", "B="] });
    for (const kind of ["Deployment", "Job"]) {
      const { env } = launch(only(objects, kind).spec.template, { namespace: "home" });
      expect(env).toMatchObject({ A: "k=$(POD_NAMESPACE)\n", B: "" });
    }
  });

  it.each([
    [{ env: ["A"] }, "bad --env: give NAME=VALUE"],
    [{ env: ["WATCH_NAMESPACE=a"] }, "bad --env: WATCH_NAMESPACE is"],
    [{ alerts: true, monitoringLabel: ["a=b c"] }, "bad --monitoring-label"],
    [{ monitoringLabel: ["a=b"] }, "--monitoring-label needs"],
  ])("refuses %j", (flags, message) => {
    expect(() => generate([fn()], flags)).toThrow(message);
  });
});

describe("RBAC", () => {
  it("gives a function that only reconciles its kind, its status and Events", () => {
    const least = ["events create,patch", "widgets get,list,watch", "widgets/status patch"];
    expect(rights(generate([fn()]))).toEqual({ "*": least });
    expect(rights(generate([fn()], listed))).toEqual({ a: least, b: least });
    expect(rights(generate([fn()], listed), true)).toEqual({
      a: ["widgets list,watch"],
      b: ["widgets list,watch"],
    });
  });

  it("gives delete only with prune, and patch on the primary only with finalize", () => {
    const owns = [core("ConfigMap")];
    expect(rights(generate([fn({ owns, watches: [{ kind: core("Secret") }] })]))["*"]).toEqual([
      "configmaps create,get,list,patch,watch",
      "events create,patch",
      "secrets get,list,watch",
      "widgets get,list,watch",
      "widgets/finalizers update",
      "widgets/status patch",
    ]);
    expect(rights(generate([fn({ owns, prune: true, finalize() {} })]))["*"]).toEqual(
      expect.arrayContaining([
        "configmaps create,delete,get,list,patch,watch",
        "widgets get,list,patch,watch",
      ]),
    );
  });

  it("warns of soft ownership without the right to delete", () => {
    const owns = [core("Secret")];
    const warnings = (more, text = 'ctx.apply(secret, { owner: "soft" })') =>
      softWarnings(planFor([fn({ owns, ...more })]), [text]);
    expect(warnings({})).toEqual([expect.stringContaining('verbs: ["delete"]')]);
    expect(warnings({}, "ctx.apply(secret)")).toEqual([]);
    expect(warnings({ prune: true })).toEqual([]);
    expect(warnings({ rights: [{ kind: owns[0], verbs: ["delete"] }] })).toEqual([]);
  });

  it("puts in a ClusterRole only what no Role can give", () => {
    expect(rights(generate([fn({ for: Policy, watches: [{ kind: Widget }] })], listed))).toEqual({
      "*": ["policies get,list,watch", "policies/status patch"],
      a: ["widgets get,list,watch"],
      b: ["widgets get,list,watch"],
      default: ["events create,patch"],
    });
    const selected = generate([fn()], { ...listed, watchNamespaceSelector: "team=x" });
    expect(Object.keys(rights(selected))).toEqual(["a", "b"]);
    expect(rights(selected, true)["*"]).toEqual(["namespaces list,watch"]);
  });

  it("keeps a declared right to its names and namespace, and gives the forwarder none of it", () => {
    const declared = [
      { kind: core("Secret"), verbs: ["get"], names: ["licence"], namespace: "vault" },
      { kind: core("Pod"), verbs: ["create"], subresource: "eviction", namespace: "*" },
    ];
    const objects = generate([fn({ rights: declared })], listed);
    expect(rights(objects)).toMatchObject({ vault: ["secrets=licence get"], "*": ["pods/eviction create"] });
    expect(rights(objects, true)).toEqual(rights(generate([fn()], listed), true));
  });

  it.each([
    [{ verbs: ["*"] }, /rights\[0\].verbs\[0\] must be one of get/],
    [{ verbs: [] }, /verbs must not be empty/],
    [{ names: [] }, /names must not be empty/],
    [{ names: ["db-*"] }, /names\[0\] must be a name/],
    [{ name: "db" }, /has no option "name"/],
    [{ subresource: "*" }, /must be a subresource/],
    [{ namespace: "" }, /must be a namespace/],
    [{ kind: core("*") }, /must be the name of a kind/],
  ])("refuses the right %j", (right, message) => {
    expect(() => fn({ rights: [{ kind: core("Secret"), verbs: ["get"], ...right }] })).toThrow(message);
  });
});

describe("kinds", () => {
  const crds = (...args: Parameters<typeof planFor>) =>
    planFor(...args).definitions.map(({ metadata }) => metadata.name);

  it("writes no CRD that is only watched, unless asked, and says so", () => {
    const fns = [fn({ watches: [{ kind: Policy }] })];
    expect(crds(fns)).toEqual(["widgets.example.com"]);
    expect(planFor(fns).warnings).toEqual([expect.stringMatching(/policies.example.com is left out/)]);
    expect(crds(fns, { crds: "all" })).toEqual(["widgets.example.com", "policies.example.com"]);
    expect(crds(fns, { crds: "none" })).toEqual([]);
  });

  it("warns of a guessed plural, and takes an external kind's word without writing its CRD", () => {
    expect(planFor([fn({ for: { apiVersion: "example.com/v1", kind: "Mouse" } })]).warnings).toEqual([
      expect.stringMatching(/Mouse.example.com is not a known kind.*namespaced "mouses"/),
    ]);
    const fns = [fn({ for: kind("Mouse", { external: true, plural: "mice", scope: "Cluster" }) })];
    expect(planFor(fns, { crds: "all" })).toMatchObject({ warnings: [], definitions: [] });
    expect(rights(generate(fns, listed))["*"]).toContain("mice get,list,watch");
  });
});

describe("workloads", () => {
  it("hands the container the user's text as it was typed", () => {
    const files = ["$(POD_NAMESPACE).ts", "-x.ts", "a b: $$#.ts"];
    const flags = { files, namespace: "no", name: "on", image: "*x:#{y}", watchNamespace: ["1e3"] };
    const objects = generate([fn()], flags);
    expect(parseYaml(toYaml(objects))).toEqual(objects);
    const { args, env } = launch(only(objects, "Deployment").spec.template, { namespace: "no" });
    expect(args).toEqual(["run", files[0], "./-x.ts", files[2]]);
    expect(env).toMatchObject({ WATCH_NAMESPACE: "1e3", POD_NAMESPACE: "no" });
  });

  it.each([
    [{ namespace: "Shop" }, /bad --namespace/],
    [{ name: "a.b" }, /bad --name/],
    [{ image: "x\nkind: Pod" }, /bad --image/],
    [{ name: "default" }, /every Pod beside it/],
    [{ namespace: "sluice", name: "forwarder" }, /would replace the forwarder/],
    [{ image: "" }, /bad --image/],
    [{ forwarder: "forwarder" }, /bad --forwarder/],
    [{ natsUrl: "nats://user:hunter2@nats" }, /^(?!.*hunter2).*a login does not belong/],
    [{ natsMonitor: "http://nats:8222" }, /bad --nats-monitor/],
    [{ team: "Shop" }, /bad --team/],
    [{ team: "" }, /bad --team/],
    [{ team: "shop", natsSecret: "key" }, /leave out --nats-secret/],
    [{ team: "shop", natsSecret: false as const }, /leave out --nats-secret/],
    [{ webhookPort: "443" }, /bad --webhook-port/],
    [{ webhookPort: "8080" }, /bad --webhook-port/],
    [{ replicas: "0" }, /bad --replicas/],
    [{ natsMonitor: "nats:8222" }, /--nats-monitor needs --keda/],
    [{ natsAccount: "shop" }, /--nats-account needs --keda/],
    [{ olm: true, bundleVersion: "v1" }, /bad --bundle-version/],
  ])("refuses %j", (flags, message) => expect(() => generate([fn()], flags)).toThrow(message));

  it.each([
    [{}, "nats.sluice.svc:8222"],
    [{ natsUrl: "tls://bus.infra.svc:4443, tls://other:4443" }, "bus.infra.svc:8222"],
    [{ team: "shop", forwarder: "platform/forwarder" }, "nats.platform.svc:8222"],
    [{ team: "shop", natsUrl: "tls://bus:4222" }, "bus:8222"],
    [{ natsUrl: "[fd00::1]:4222" }, "[fd00::1]:8222"],
    [{ natsUrl: "bus", natsMonitor: "monitor:80" }, "monitor:80"],
  ])("points KEDA at the NATS that the workers use, given %j", (flags, monitor) => {
    const { triggers } = only(generate([fn()], { keda: true, ...flags }), "ScaledObject").spec;
    expect(triggers[0].metadata.natsServerMonitoringEndpoint).toBe(monitor);
  });

  it("leaves replicas to KEDA, and names the Job anew for a new image, code or scope alone", () => {
    const job = (flags = {}) =>
      only(generate([fn({ name: "w".repeat(63) })], { keda: true, ...flags }), "Job");
    const names = [{}, {}, { image: "other" }, { revision: "r2" }, listed].map(
      (flags) => job(flags).metadata.name,
    );
    expect(new Set(names).size).toBe(4);
    expect(names[0]).toHaveLength(63);
    const { spec } = only(generate([fn({ name: "w".repeat(63) })], { keda: true }), "Deployment");
    expect(spec).not.toHaveProperty("replicas");
    expect(job().spec.template.metadata.labels).not.toMatchObject(spec.selector.matchLabels);
  });
});

describe("the worker's Pods", () => {
  /** Of the Deployment, the Job and the bundle. */
  function templates(flags) {
    const objects = generate([fn()], { keda: true, ...flags });
    const { install } = bundleManifests(planFor([fn()], flags), "1.0.0").at(-1)!.spec as any;
    return [only(objects, "Deployment"), only(objects, "Job"), install.spec.deployments[0]].map(
      ({ spec }) => spec.template,
    );
  }
  const loginOf = (template) =>
    Object.fromEntries(
      Object.entries(launch(template, { namespace: "home", annotations: {} }).env).filter(([name]) =>
        /^(NATS_|SLUICE_(TEAM|NAMESPACE))/.test(name),
      ),
    );
  const asTeam = { SLUICE_TEAM: "shop", NATS_TOKEN_FILE: "/var/run/secrets/nats/token" };

  it("never have the worker as process 1", () => {
    expect(templates({}).map(({ spec }) => spec.shareProcessNamespace)).toEqual([true, true, true]);
  });

  it("log in to a team with their own token, and name no Secret", () => {
    const serviceAccountToken = { audience: "nats.kube-sluice.dev", expirationSeconds: 3600, path: "token" };
    for (const template of templates({ team: "shop" })) {
      expect(loginOf(template)).toEqual(asTeam);
      expect(template.spec.volumes[1]).toEqual({
        name: "nats",
        projected: { sources: [{ serviceAccountToken }] },
      });
      expect(template.spec.containers[0].volumeMounts[1].mountPath).toBe("/var/run/secrets/nats");
    }
    expect(toYaml(generate([fn()], { team: "shop", keda: true }))).not.toMatch(/secret(?!s\/nats)/i);
  });

  it("are told where the platform and NATS are only if that is not the usual", () => {
    const [template] = templates({ team: "shop", forwarder: "platform/forwarder", natsUrl: "tls://bus" });
    expect(loginOf(template)).toEqual({ ...asTeam, SLUICE_NAMESPACE: "platform", NATS_URL: "tls://bus" });
  });

  it("log in with the key in a Secret if no team is named", () => {
    for (const template of templates({})) {
      expect(loginOf(template)).toEqual({
        NATS_URL: "nats://nats.sluice.svc:4222",
        NATS_NKEY: "/var/run/secrets/nats/nkey",
      });
      expect(template.spec.volumes[1]).toEqual({ name: "nats", secret: { secretName: "sluice-nats" } });
    }
  });

  it("serve hooks on the port that a firewall allows", () => {
    const [fns, flags] = [[fn({ validate() {} })], { webhookPort: "10250" }];
    const { template } = only(generate(fns, flags), "Deployment").spec;
    expect(launch(template, { namespace: "home" }).env.WEBHOOK_ADDRESS).toBe(":10250");
    expect(template.spec.containers[0].ports).toContainEqual({ name: "webhook", containerPort: 10250 });
    expect(bundleManifests(planFor(fns, flags), "1.0.0").at(-1)!.spec).toMatchObject({
      webhookdefinitions: [{ targetPort: 10250 }],
    });
  });
});

describe("a ScaledObject", () => {
  const scaled = (more = {}, flags = {}) =>
    only(generate([fn(more)], { keda: true, ...flags }), "ScaledObject").spec;

  it("names a team's account by its id, and spells out the metric's type", () => {
    expect(scaled({}, { team: "shop" }).triggers).toMatchObject(
      Array(4).fill({ metricType: "AverageValue", metadata: { account: teamAccountId("shop") } }),
    );
  });

  it("names the autoscaler itself if KEDA's name for it would be too long", () => {
    const name = "w".repeat(55);
    expect(scaled({ name }).advanced).toEqual({ horizontalPodAutoscalerConfig: { name } });
    expect(scaled({ name: name.slice(1) }).advanced).toBeUndefined();
  });

  it("has the monitor read once a second at most", () => {
    const owns = ["ConfigMap", "Secret", "Service", "Pod"].map(core);
    expect(scaled().pollingInterval).toBe(5);
    expect(scaled({ owns })).toMatchObject({
      pollingInterval: 8,
      triggers: Array(8).fill({ useCachedMetrics: true }),
    });
  });
});

describe("an OLM bundle", () => {
  it("owns its kinds, asks no operator for the others, and has labels that match its annotations", () => {
    const Route = { apiVersion: "route.openshift.io/v1", kind: "Route" };
    const files = bundleFiles(planFor([fn({ owns: [Route], watches: [{ kind: Policy }] })]), "1.2.3");
    const [{ spec }] = parseYaml(files["manifests/widget.clusterserviceversion.yaml"]!);
    expect(spec.customresourcedefinitions).toEqual({
      owned: [{ name: "widgets.example.com", version: "v1", kind: "Widget", displayName: "Widget" }],
    });
    expect(spec.nativeAPIs.toSorted((a, b) => a.kind.localeCompare(b.kind))).toEqual([
      { group: "example.com", version: "v1", kind: "Policy" },
      { group: "route.openshift.io", version: "v1", kind: "Route" },
    ]);
    expect(spec.install.spec.clusterPermissions[0].rules).toMatchObject([{ resources: ["policies"] }]);
    const [{ annotations }] = parseYaml(files["metadata/annotations.yaml"]!);
    const labels = [...files["bundle.Dockerfile"]!.matchAll(/^LABEL (.*)=(.*)$/gm)].map((match) =>
      match.slice(1),
    );
    expect(Object.fromEntries(labels)).toEqual(annotations);
    expect(annotations["operators.operatorframework.io.bundle.package.v1"]).toBe("widget");
  });

  it("has a name that fits in OLM's labels", () => {
    const bundle = (length) => bundleManifests(planFor([fn({ name: "w".repeat(length) })]), "1.0.0");
    expect(only(bundle(56), "ClusterServiceVersion").metadata.name).toHaveLength(63);
    expect(() => bundle(57)).toThrow(/shorter --name/);
  });

  it("does not widen a right in one namespace", () => {
    const declared = [{ kind: core("Secret"), verbs: ["get"], namespace: "vault" }];
    expect(() => bundleManifests(planFor([fn({ rights: declared })]), "1.0.0")).toThrow(
      /namespace vault alone/,
    );
  });
});

it("never writes over a function's source", async () => {
  const [dir, { console }] = [mkdtempSync(join(tmpdir(), "sluice-")), globalThis];
  onTestFinished(() => {
    globalThis.console = console;
    rmSync(dir, { recursive: true });
  });
  const file = join(dir, "fn.mjs");
  const source = `import { defineFunction } from "kube-sluice";
    export default defineFunction({ name: "a", for: { apiVersion: "v1", kind: "Pod" }, reconcile() {} });`;
  writeFileSync(file, source);
  await expect(manifests([file], { namespace: "a", image: "a", out: relative(".", file) })).rejects.toThrow(
    /bad --out.*would be overwritten/,
  );
  expect(readFileSync(file, "utf8")).toBe(source);
});
