// The examples themselves, beside a restore from backup and a `kubectl patch`.
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { Elasticsearch } from "../../functions/elasticsearch/kind.js";
import { Website } from "../../functions/website/index.js";
import { crdOf } from "../../shared/api/crd.js";
import { backupOf, restore } from "../support/backup.js";
import { Deployment, Service, StatefulSet } from "../support/eck.js";
import { admin, eventually, ROOT, Secret, system } from "../support/index.js";

beforeAll(() => Promise.all([Elasticsearch, Website].map((kind) => admin.installCrd(crdOf(kind)))));

const reconciled = (primary) =>
  eventually(async () => {
    const { metadata, status } = await admin.get(primary);
    expect(status?.observedGeneration).toBe(metadata.generation);
  });

it("an Elasticsearch that is restored while all is stopped keeps its password and its keys", async () => {
  const sys = await system();
  const file = join(ROOT, "functions/elasticsearch/index.ts");
  const { forwarder, worker } = await sys.start(file);
  const primary = await admin.apply({
    apiVersion: Elasticsearch.apiVersion,
    kind: Elasticsearch.kind,
    metadata: { name: "logs", namespace: sys.ns },
    spec: { version: "8.15.0" },
  });
  await reconciled(primary);
  await Promise.all([worker.stop(), forwarder.stop()]);

  const secrets = await admin.list(Secret, sys.ns);
  const valuesOf = (all) => Object.fromEntries(all.map(({ metadata, data }) => [metadata.name, data]));
  expect(valuesOf(secrets)["logs-es-admin"].password).toBeTruthy();
  const others = [Service, StatefulSet].map((kind) => ({ ...kind, name: "logs-es", namespace: sys.ns }));
  for (const object of [...secrets, ...others, primary]) await admin.delete(object);
  const restored = await Promise.all(secrets.map((secret) => restore(backupOf(secret))));
  await restore(backupOf(primary));

  sys.forwarder();
  sys.worker(file);
  await reconciled(primary);
  await sys.idle();
  const adopted = await admin.list(Secret, sys.ns);
  expect(valuesOf(adopted)).toEqual(valuesOf(secrets));
  expect(adopted.map(({ metadata }) => metadata.uid)).toEqual(restored.map(({ metadata }) => metadata.uid));

  // It is the restored primary's from now on.
  await admin.delete(primary);
  await eventually(async () => !(await admin.find({ ...Secret, name: "logs-es-admin", namespace: sys.ns })));
});

it("a Website's port is put back, and others' annotations stay", async () => {
  const sys = await system();
  await sys.start(join(ROOT, "functions/website/index.ts"));
  const at = { name: "hello", namespace: sys.ns };
  const site = await admin.apply({
    apiVersion: Website.apiVersion,
    kind: Website.kind,
    metadata: at,
    spec: { html: "one" },
  });
  await reconciled(site);
  const children = [Service, Deployment].map((kind) => ({ ...kind, ...at }));
  const [service, deployment] = children;
  const { clusterIP } = (await admin.get(service)).spec;

  for (const child of children) await admin.patch(child, { metadata: { annotations: { theirs: "1" } } });
  await admin.patch(deployment, { spec: { replicas: 7 } }, "scale" as any);
  await admin.patch(service, [{ op: "replace", path: "/spec/ports/0/port", value: 81 }]);

  await eventually(async () =>
    expect((await admin.get(service)).spec).toMatchObject({ clusterIP, ports: [{ port: 80 }] }),
  );
  await sys.idle();
  for (const child of children) expect((await admin.get(child)).metadata.annotations.theirs).toBe("1");
  expect(sys.runs().filter(({ msg }) => msg !== "reconciled")).toEqual([]);
  // A Website applies `replicas` too. For an autoscaler's that stay, see fields.test.ts.
  expect((await admin.get(deployment)).spec.replicas).toBe(1);
});
