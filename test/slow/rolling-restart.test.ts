// The recipe in docs/recipes.md, as it is printed there, with the rights that `sluice manifests` gives it.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { rulesOf } from "../../infra/manifests/rbac.js";
import { resolverFor, workerAccess } from "../../infra/manifests/rights.js";
import { crdOf } from "../../shared/api/crd.js";
import { loadFunctions } from "../../shared/loader/load.js";
import { admin, eventually, ROOT, serviceAccount, system, tempDir } from "../support/index.js";
import { recordHistory, replayed } from "../support/recorded.js";
import { allowing, Budget, CONTAINERS, Pod, RUNNING, StatefulSet } from "../support/workloads.js";

const [, code] = /## Restart a stateful[^]*?```ts\n([^]*?)```/.exec(
  readFileSync(join(ROOT, "docs/recipes.md"), "utf8"),
)!;

it("replaces one Pod at a time, within the budget, and its replay does the same", async () => {
  const file = join(tempDir({ "quorum.ts": code! }), "quorum.ts");
  const { fn } = (await loadFunctions([file])).functions[0] as any;
  await admin.installCrd(crdOf(fn.for));
  const sys = await system();
  const { kubeconfig } = await serviceAccount(sys.ns, rulesOf(workerAccess(fn, resolverFor([fn]))));
  sys.forwarder();
  sys.worker(file, { KUBECONFIG: kubeconfig });

  const at = (kind, name = "q") => ({
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata: { name, namespace: sys.ns },
  });
  const setStatus = (ref, status) => admin.patch(ref, { status }, "status");
  async function deploy(image: string) {
    await admin.apply({ ...at(fn.for), spec: { image, replicas: 3 } });
    await sys.idle();
    const { metadata } = await eventually(() => admin.get(at(StatefulSet)));
    await setStatus(at(StatefulSet), {
      replicas: 3,
      observedGeneration: metadata.generation,
      updateRevision: image,
    });
  }
  async function replace(name: string, revision: string, status: object = RUNNING) {
    const pod = at(Pod, name);
    await admin.delete(pod, { gracePeriodSeconds: 0 } as any);
    const labels = { "example.com/quorum": "q", "controller-revision-hash": revision };
    await admin.create({
      ...pod,
      metadata: { ...pod.metadata, labels },
      spec: { nodeName: "n", containers: CONTAINERS },
    });
    await setStatus(pod, status);
  }
  const allow = (count: number) => setStatus(at(Budget), { ...allowing(count), disruptedPods: null });
  async function expectAtRest(reason: string, ...evicted: string[]) {
    await sys.idle();
    const dying = (await admin.list(Pod, sys.ns)).filter(({ metadata }) => metadata.deletionTimestamp);
    expect(dying.map(({ metadata }) => metadata.name)).toEqual(evicted);
    expect((await admin.get(at(fn.for))).status.conditions[0].reason).toBe(reason);
  }

  await deploy("v1");
  for (const name of ["q-0", "q-1", "q-2"]) await replace(name, "v1");
  await allow(0);
  await expectAtRest("Done");

  await deploy("bad");
  await expectAtRest("Blocked");
  await allow(1);
  await expectAtRest("Waiting", "q-2");
  // The budget is generous, so only the function holds the others back.
  await allow(2);
  await replace("q-2", "bad", { phase: "Running" });
  await expectAtRest("Waiting");

  await deploy("v2");
  for (const name of ["q-2", "q-1", "q-0"]) {
    await expectAtRest("Waiting", name);
    await allow(2);
    await replace(name, "v2");
  }
  await expectAtRest("Done");
  expect(sys.runs().filter(({ msg }) => msg.startsWith("failed"))).toEqual([]);

  const { runs, summary } = await replayed(await recordHistory({ NATS_URL: sys.nats.url }), file);
  const evictions = runs
    .flatMap(({ writes }) => writes)
    .filter(({ verb, unchanged }) => verb === "evict" && !unchanged);
  expect(evictions.map(({ ref }) => ref.name)).toEqual(["q-2", "q-2", "q-1", "q-0"]);
  expect(runs.flatMap(({ diverges }) => diverges ?? [])).toEqual([]);
  expect(summary.matched).toBeGreaterThan(8);
});
