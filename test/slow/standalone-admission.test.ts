// Functions with hooks and no `reconcile`, called by the real API server.
import { join } from "node:path";
import { expect, it } from "vitest";
import { issue } from "../../shared/admission/self-signed.js";
import { configurationOf } from "../../shared/admission/webhooks.js";
import { resourceOf } from "../../shared/api/resources.js";
import { defineFunction } from "../../shared/index.js";
import {
  admin,
  cleanup,
  cluster,
  ConfigMap,
  ECHO,
  eventually,
  freePort,
  functionFile,
  namespace,
  natsClient,
  ROOT,
  sluice,
  system,
  tempDir,
  uniqueName,
  Widget,
} from "../support/index.js";
import { MONITORED, monitorOf } from "../support/monitor.js";

const [Pod, Namespace] = ["Pod", "Namespace"].map((kind) => ({ apiVersion: "v1", kind }));
const Validating = { apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration" };
const configurations = (fn: string) => admin.list(Validating, "", `kube-sluice.dev/admission=${fn}`);

/** A function's name. What a killed worker leaves is removed. */
function newFunction() {
  const name = uniqueName("policy");
  cleanup(async () => Promise.all((await configurations(name)).map((each) => admin.delete(each))));
  return name;
}

const policy = (name: string, more = "") => `defineFunction({
  name: "${name}",
  for: [ConfigMap, Widget],
  operations: ["CREATE", "DELETE"],
  validate({ kind, metadata: { labels = {} } }, { operation, deny }) {
    if (labels.crash) throw new Error("crashed");
    if (labels.deny === operation) deny("no " + operation + " of this " + kind);
  },
  ${more}
})`;
const make = (kind: object, namespace: string, labels = {}, metadata = {}) =>
  admin.create({ ...ConfigMap, ...kind, metadata: { generateName: "o-", namespace, labels, ...metadata } });
const refuses = (kind: any, ns: string) =>
  eventually(() =>
    expect(make(kind, ns, { deny: "CREATE" })).rejects.toThrow(`no CREATE of this ${kind.kind}`),
  );

it("judges several kinds and their deletes with no NATS, and lets a deletion that has begun end", async () => {
  const [name, ns] = [newFunction(), await namespace()];
  const file = functionFile(`export default ${policy(name)};`);
  const NATS_URL = `nats://127.0.0.1:${await freePort()}`;
  const worker = sluice(["run", file], {
    KUBECONFIG: cluster.kubeconfig,
    WATCH_NAMESPACE: ns,
    NATS_URL,
    ...MONITORED,
  });
  await worker.waitForLog("admitting");
  await (await monitorOf(worker)).answers("/readyz", 200, /^ok/);
  for (const kind of [ConfigMap, Widget]) {
    await refuses(kind, ns);
    const kept = await make(kind, ns, { deny: "DELETE" });
    const refusal = `no DELETE of this ${kind.kind}`;
    await expect(admin.delete(kept)).rejects.toThrow(refusal);
    await expect(admin.request("DELETE", await admin.path({ ...kind, namespace: ns }))).rejects.toThrow(
      refusal,
    );
    // Updates were not asked for.
    await admin.patch(kept, { metadata: { labels: { deny: "UPDATE" } } });
    await admin.delete(kept);
  }
  await expect(make(ConfigMap, ns, { crash: "yes" })).rejects.toThrow("failed: crashed");
  expect(worker.output).not.toContain("NATS");

  const [dying, living] = await Promise.all(
    [1, 2].map(() => make(Widget, ns, {}, { finalizers: ["example.com/a"] })),
  );
  await admin.delete(dying);
  await worker.stop("SIGKILL");
  await admin.delete(dying);
  await expect(admin.delete(living)).rejects.toThrow("failed calling webhook");
});

it('subscribes to nothing beside a controller, fails open under "Ignore", and is retired by forget', async () => {
  const [name, sys] = [newFunction(), await system()];
  const echo = ECHO.replace("export default", "const echo =");
  const file = functionFile(`${echo} export default [${policy(name, 'failurePolicy: "Ignore",')}, echo];`);
  const { worker } = await sys.start(file);
  await worker.waitForLog("admitting");
  await sys.widget("a", { text: "hi" });
  await eventually(async () => (await admin.get({ ...Widget, name: "a", namespace: sys.ns })).status.text);
  const subscriptions = await (await natsClient(sys.nats.url)).subjects("CONTROL", "control.subscription.>");
  expect(subscriptions).toEqual([expect.stringContaining("echo")]);
  await refuses(ConfigMap, sys.ns);
  await make(ConfigMap, sys.ns, { crash: "yes" });

  const env = { KUBECONFIG: cluster.kubeconfig, NATS_URL: sys.nats.url, WATCH_NAMESPACE: sys.ns };
  const diff = sluice(["diff", file, "--namespace", sys.ns, "--json"], env);
  await diff.exited;
  expect(diff.logs).toMatchObject([{ function: "echo" }, { type: "summary", keys: 1 }]);

  await worker.stop("SIGKILL");
  await make(ConfigMap, sys.ns, { deny: "CREATE" });
  expect(await configurations(name)).toHaveLength(1);
  expect((await sluice(["forget", name], env).exited).code).toBe(0);
  expect(await configurations(name)).toEqual([]);
  expect((await sluice(["forget", name], env).exited).code).toBe(2);
});

it("lets its own Namespace and Pods be made while it is down, and no others", async () => {
  const [name, home, other] = [newFunction(), uniqueName(), await namespace()];
  // The selector keeps the webhook from other tests' objects, and the Service is never made.
  const labels = { policy: name };
  await admin.create(
    configurationOf({
      fn: defineFunction({
        name,
        for: [Pod, Namespace],
        selector: labels,
        operations: ["CREATE", "DELETE"],
        validate() {},
      }),
      hook: "validate",
      resolve: resourceOf,
      scope: {},
      route: { service: { namespace: home, name: "absent" } },
      ca: (await issue("absent", {}, Date.now()))["ca.crt"],
    }),
  );
  const makeNamespace = (name: string) => admin.create({ ...Namespace, metadata: { name, labels } });
  const makePod = (ns: string) =>
    make({ ...Pod, spec: { containers: [{ name: "a", image: "a" }] } }, ns, labels);
  await eventually(() => expect(makePod(other)).rejects.toThrow("failed calling webhook"));
  await expect(makeNamespace(uniqueName())).rejects.toThrow("failed calling webhook");
  await makeNamespace(home);
  await admin.delete(await makePod(home));
});

it("is served by sluice dev, and leaves replay and diff nothing to run", async () => {
  const [name, ns] = [newFunction(), await namespace()];
  const file = functionFile(
    `export default ${policy(name, 'mutate(it) { it.metadata.labels = { ...it.metadata.labels, seen: "yes" }; },')};`,
  );
  const sample = { ...ConfigMap, metadata: { name: "sample", namespace: ns } };
  const applied = join(tempDir({ "sample.yaml": JSON.stringify(sample) }), "sample.yaml");
  const dev = sluice(["dev", file, "--kubeconfig", cluster.kubeconfig, "--apply", applied], {
    WATCH_NAMESPACE: ns,
  });
  await dev.waitForOutput(/^Running/m, 90_000);
  expect((await admin.get(sample)).metadata.labels).toEqual({ seen: "yes" });
  await refuses(Widget, ns);
  await dev.stop();
  expect(await configurations(name)).toEqual([]);

  for (const command of [["replay", join(ROOT, "functions/website/capture.jsonl")], ["diff"]]) {
    const process = sluice([...command, file], { KUBECONFIG: cluster.kubeconfig });
    expect((await process.exited).code).toBe(2);
    expect(process.stderr).toContain(`only the admission hooks of ${name}`);
  }
});
