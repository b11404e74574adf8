import { join } from "node:path";
import { replay } from "kube-sluice/testing";
import { expect, it } from "vitest";
import website from "../../functions/website/index.js";
import { accessOf, apiProxy } from "../support/cluster.js";
import { liveWrites, replayedWrites } from "../support/fidelity.js";
import {
  admin,
  Client,
  ConfigMap,
  eventually,
  kubeconfigFor,
  ROOT,
  sluice,
  system,
  tempDir,
} from "../support/index.js";
import { generate } from "../support/manifests.js";

const FILE = join(ROOT, "functions/website/index.ts");

it("under its generated RBAC, makes a Website a ConfigMap, a Deployment and a Service, reports the rollout, and replays as it ran", async () => {
  const sys = await system();
  const forwarder = `${sys.ns}/forwarder`;
  const [crd, ...objects] = generate([website], { namespace: sys.ns, watchNamespace: [sys.ns], forwarder });
  await admin.installCrd(crd);
  await admin.apply({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "forwarder", namespace: sys.ns },
  });
  for (const object of objects) await admin.apply(object);
  const [asWorker, asForwarder] = [await accessOf(`${sys.ns}/website`), await accessOf(forwarder)];
  await eventually(() => new Client(asForwarder).list(website.for, sys.ns));
  const api = await apiProxy(asWorker);
  sys.worker(FILE, { KUBECONFIG: api.kubeconfig });
  // With no scope of its own, and only Roles.
  const env = { KUBECONFIG: await kubeconfigFor(asForwarder), WATCH_NAMESPACE: "" };
  await sys.forwarder(env).waitForLog(/^forwarding$/);
  const capture = join(tempDir(), "website.jsonl");
  const recorder = sluice(["record", "--out", capture], { NATS_URL: sys.nats.url });
  await recorder.waitForOutput(/recording to/);
  const at = { name: "hello", namespace: sys.ns };
  const site = await admin.apply({
    apiVersion: "example.com/v1",
    kind: "Website",
    metadata: at,
    spec: { html: "one" },
  });
  const ready = async () => (await admin.get(site)).status.conditions[0];

  await eventually(async () => expect(await ready()).toMatchObject({ type: "Ready", status: "False" }));
  expect((await admin.get({ ...ConfigMap, ...at })).data).toEqual({ "index.html": "one" });
  expect(
    (await admin.get({ apiVersion: "v1", kind: "Service", ...at })).metadata.ownerReferences,
  ).toMatchObject([{ uid: site.metadata.uid, controller: true }]);
  await sys.idle();
  expect(sys.runs()).toHaveLength(1);

  const deployment = await admin.get({ apiVersion: "apps/v1", kind: "Deployment", ...at });
  const rolledOut = {
    observedGeneration: 1,
    replicas: 1,
    updatedReplicas: 1,
    readyReplicas: 1,
    availableReplicas: 1,
  };
  await admin.patch(deployment, { status: rolledOut }, "status");
  await eventually(async () =>
    expect(await ready()).toMatchObject({ status: "True", observedGeneration: 1 }),
  );

  await admin.patch(site, { spec: { html: "two" } });
  await eventually(async () =>
    expect(await ready()).toMatchObject({ status: "False", observedGeneration: 2 }),
  );
  expect((await admin.get(deployment)).spec.template).not.toEqual(deployment.spec.template);
  await sys.idle();
  expect(sys.runs()).toHaveLength(3);

  expect(api.requests().filter(({ status }) => status === 403)).toEqual([]);

  await recorder.stop("SIGINT");
  const { runs, warnings } = await replay(capture, website);
  expect([runs.length, warnings]).toEqual([3, []]);
  expect(replayedWrites(runs, "Ready")).toEqual(liveWrites(api, "Ready"));
});
