// A busy session of each bundled function on real servers, and the share of its runs that a replay reproduces.
import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, it } from "vitest";
import { Banner } from "../../functions/ansible/index.js";
import { Elasticsearch } from "../../functions/elasticsearch/kind.js";
import { Kibana } from "../../functions/kibana/kind.js";
import { Website } from "../../functions/website/index.js";
import { crdOf } from "../../shared/api/crd.js";
import { Deployment, RoleBinding, Service, StatefulSet } from "../support/eck.js";
import { admin, ConfigMap, Secret, system } from "../support/index.js";
import { recordHistory, replayed } from "../support/recorded.js";
import { type Random, seeded } from "../workload/random.js";

/** Actions of each user. More give a better figure. */
const STEPS = Number(process.env.BUSY_STEPS ?? 40);
const USERS = 4;
const ENV = { ASSOCIATION_RECHECK: "1s" };

type Action = (name: string, random: Random) => Promise<unknown>;

beforeAll(() =>
  Promise.all([Website, Elasticsearch, Kibana, Banner].map((kind) => admin.installCrd(crdOf(kind)))),
);

const fileOf = (example: string) => `functions/${example}/index.ts`;

function actionsIn(namespace: string) {
  const at = ({ apiVersion, kind }, name: string) => ({ apiVersion, kind, metadata: { name, namespace } });
  const merge = async (object, patch: object, subresource = "") =>
    admin.raw("PATCH", (await admin.path(object)) + subresource, patch, "application/merge-patch+json");
  return {
    put: (kind, name: string, fields: object) => admin.apply({ ...at(kind, name), ...fields }),
    remove: async (kind, name: string) => admin.raw("DELETE", await admin.path(at(kind, name))),
    edit: (kind, name: string, patch: object) => merge(at(kind, name), patch),
    /** As the controller of a Deployment or a StatefulSet would. */
    async rollOut(kind, name: string, random: Random) {
      const found = await admin.find(at(kind, name));
      if (!found) return;
      const { replicas } = found.spec;
      const ready = random.between(0, replicas);
      const counts = { replicas, updatedReplicas: replicas, readyReplicas: ready, availableReplicas: ready };
      await merge(found, { status: { ...counts, observedGeneration: found.metadata.generation } }, "/status");
    },
  };
}

/** Users act at once, each on its own objects, and mostly before the last action's runs are over. */
async function measure(
  examples: string[],
  script: (act: ReturnType<typeof actionsIn>, namespace: string) => Action[],
  steps = STEPS,
) {
  const sys = await system(ENV);
  const forwarder = sys.forwarder();
  for (const example of examples) sys.worker(fileOf(example));
  await forwarder.waitForLog(/^forwarding$/);
  await sys.idle();
  const actions = script(actionsIn(sys.ns), sys.ns);
  await Promise.all(
    Array.from({ length: USERS }, async (_, user) => {
      const random = seeded(`${examples} ${user}`);
      for (let step = 0; step < steps; step++) {
        await (actions[step] ?? random.pick(actions))(`n${user}`, random);
        await sleep(random.between(0, 200));
      }
    }),
  );
  await sys.idle();
  await Promise.all(sys.workers.map((worker) => worker.stop()));

  const capture = await recordHistory({ NATS_URL: sys.nats.url });
  if (process.env.BUSY_KEEP) spawnSync("cp", [capture, `${process.env.BUSY_KEEP}/${examples[0]}.jsonl`]);
  for (const example of examples) {
    const { runs, summary } = await replayed(capture, fileOf(example), ENV);
    const diverged = runs.filter((run) => run.diverges).map(({ diverges }) => diverges);
    const { matched, recorded } = summary;
    console.log(
      `${example}: ${matched} of ${recorded} match; ${runs.length - recorded} more runs`,
      ...diverged,
    );
    expect.soft(matched).toBeGreaterThanOrEqual(USERS);
    // How many states the forwarder passes over depends on the machine's speed, so only the rest is held to a bound.
    const unexplained = diverged.filter(({ recorded: [first] }) => !first.startsWith("saw "));
    expect.soft(unexplained.length).toBeLessThanOrEqual(Math.ceil(recorded / 100));
  }
}

it("website", () =>
  measure(["website"], ({ put, remove, edit, rollOut }) => {
    const write: Action = (name, random) =>
      put(Website, name, { spec: { html: `page ${random.between(0, 99)}`, replicas: random.between(1, 3) } });
    return [
      write,
      write,
      write,
      (name, random) => rollOut(Deployment, name, random),
      (name, random) => rollOut(Deployment, name, random),
      (name) => edit(Deployment, name, { spec: { replicas: 7 } }),
      (name, random) => remove(random.pick([ConfigMap, Service, Deployment]), name),
      (name) => remove(Website, name),
    ];
  }));

it("elasticsearch, kibana and association", () =>
  measure(["elasticsearch", "kibana", "association"], ({ put, remove, rollOut }, namespace) => {
    const search: Action = (name, random) =>
      put(Elasticsearch, name, { spec: { version: "8.15.0", nodes: random.between(1, 3) } });
    const dashboards: Action = (name, random) =>
      put(Kibana, name, {
        spec: {
          version: "8.15.0",
          replicas: random.between(1, 3),
          serviceAccountName: name,
          elasticsearchRef: { name },
        },
      });
    const allow: Action = (name) =>
      put(RoleBinding, name, {
        roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
        subjects: [{ kind: "ServiceAccount", namespace, name }],
      });
    return [
      search,
      dashboards,
      allow,
      search,
      dashboards,
      allow,
      (name, random) => rollOut(StatefulSet, `${name}-es`, random),
      (name, random) => rollOut(Deployment, `${name}-kb`, random),
      (name, random) => remove(Secret, `${name}-es-${random.pick(["tls", "admin", "signer"])}`),
      (name, random) => remove(random.pick([RoleBinding, Kibana, Elasticsearch]), name),
    ];
  }));

it("ansible", ({ skip }) => {
  skip(spawnSync("sh", ["-c", "command -v ansible-playbook"]).status !== 0, "ansible-core is not installed");
  return measure(
    ["ansible"],
    ({ put, remove }) => [
      (name, random) => put(Banner, name, { spec: { text: `news ${random.between(0, 99)}` } }),
      (name) => remove(ConfigMap, name),
    ],
    STEPS / 10,
  );
});
