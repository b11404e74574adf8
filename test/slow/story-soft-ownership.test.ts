import { rm } from "node:fs/promises";
import { expect, it } from "vitest";
import { Deployment, RoleBinding, StatefulSet, threeTeams } from "../support/eck.js";
import {
  admin,
  consistently,
  eventually,
  namespace,
  needsGarbageCollector,
  Secret,
} from "../support/index.js";

const current = (objects: any[]) => Promise.all(objects.map((object) => admin.find(object)));
const versions = (objects: any[]) => objects.map((object) => object?.metadata.resourceVersion);
const untouched = async (objects: any[]) =>
  expect(versions(await current(objects))).toEqual(versions(objects));
const gone = (objects: any[]) =>
  eventually(async () =>
    expect((await current(objects)).filter(Boolean).map(({ metadata }) => metadata.name)).toEqual([]),
  );

/** An association whose soft-owned Secrets a user has copied, metadata and all, as `kubectl get -o yaml` gives it. */
async function withCopies() {
  const eck = await threeTeams(admin);
  const { a, b } = eck;
  eck.start();
  await eck.associate();
  const ofKibana = await eck.credentials();
  const ofElasticsearch = await current(
    ["logs-es-admin", "logs-es-ca"].map((name) => ({ ...Secret, namespace: a, name })),
  );
  expect(ofKibana).toHaveLength(3);

  const elsewhere = await namespace(admin);
  const copies = [];
  for (const original of [...ofKibana, ...ofElasticsearch]) {
    const { name, namespace, labels, annotations, ownerReferences } = original.metadata;
    expect(ownerReferences).toBeUndefined();
    for (const at of [
      { name: `${name}-copy`, namespace },
      { name, namespace: namespace === a ? b : a },
      { name, namespace: elsewhere },
    ])
      copies.push(await admin.create({ ...original, metadata: { ...at, labels, annotations } }));
  }
  const deployment = await eventually(() =>
    admin.get({ ...Deployment, namespace: b, name: "dashboards-kb" }),
  );
  const nodes = await admin.get({ ...StatefulSet, namespace: a, name: "logs-es" });
  return { ...eck, ofKibana, ofElasticsearch, copies, deployment, nodes };
}

it("deletes the originals with their owner, never while it is only unseen, and never a copy", async (test) => {
  needsGarbageCollector(test);
  const eck = await withCopies();
  const { a, b, ofKibana, ofElasticsearch, copies } = eck;
  const originals = [...ofKibana, ...ofElasticsearch];
  await eventually(async () => expect(await eck.users()).toEqual(["admin", ofKibana[0].metadata.name]));

  // Both functions lose sight of their primaries, and could still delete every Secret.
  for (const [namespace, name, primary] of [
    [a, `sluice:${a}:operator`, "elasticsearches"],
    [b, eck.associationBinding.name, "kibanas"],
  ]) {
    const role = await admin.get({ ...RoleBinding, kind: "Role", namespace, name });
    await admin.patch(role, { rules: role.rules.filter(({ resources }) => resources[0] !== primary) });
  }
  for (const [team, kind] of Object.entries({ elasticsearch: "Elasticsearch", association: "Kibana" })) {
    const { subjects } = await eck.teams.client(team);
    await eventually(async () => expect(await subjects("EVENTS", `events.*.*.${kind}.*`)).toEqual([]));
  }
  await eck.stop();
  eck.start();
  for (const name of ["elasticsearch", "association"])
    await eck.processes[name]!.waitForLog(/forbidden|not allowed|may not/i);
  await consistently(() => untouched(originals), 2000);
  await eck.grant();

  await admin.delete(eck.kibana);
  await gone([...ofKibana, eck.deployment]);
  // The copy of the user's Secret does not keep the password working.
  await eventually(async () => expect(await eck.users()).toEqual(["admin"]));
  await untouched(ofElasticsearch);

  await admin.delete(eck.elasticsearch);
  await gone([...ofElasticsearch, eck.nodes]);
  await consistently(() => untouched(copies));
  // A regained grant starts a search for orphans, which may ask to delete what the key's own run does too.
  const deletes = Object.values(eck.api).flatMap((proxy) => proxy.requests("DELETE"));
  expect(new Set(deletes.map(({ path }) => path)).size).toBe(originals.length);
});

it("deletes the originals of owners that went while all was down, with NATS wiped", async (test) => {
  needsGarbageCollector(test);
  const eck = await withCopies();
  const { nats } = eck.teams;
  await eck.stop();
  await nats.stop("SIGTERM");
  await rm(nats.storeDir, { recursive: true });
  for (const owner of [eck.kibana, eck.elasticsearch]) await admin.delete(owner);
  await gone([eck.deployment, eck.nodes]);
  await untouched([...eck.ofKibana, ...eck.ofElasticsearch]);

  await nats.start();
  eck.start();
  await gone([...eck.ofKibana, ...eck.ofElasticsearch]);
  await consistently(() => untouched(eck.copies));
});
