// A busy session of each bundled function, and its replay. That of functions/postgres is in postgres.test.ts.
import { spawnSync } from "node:child_process";
import { beforeAll, it } from "vitest";
import { Banner } from "../../functions/ansible/index.js";
import { Elasticsearch } from "../../functions/elasticsearch/kind.js";
import { Kibana } from "../../functions/kibana/kind.js";
import { Website } from "../../functions/website/index.js";
import { crdOf } from "../../shared/api/crd.js";
import { type Action, measure, STEPS } from "../support/busy.js";
import { Deployment, RoleBinding, Service, StatefulSet } from "../support/eck.js";
import { admin, ConfigMap, Secret } from "../support/index.js";

beforeAll(() =>
  Promise.all([Website, Elasticsearch, Kibana, Banner].map((kind) => admin.installCrd(crdOf(kind)))),
);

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
  measure(
    ["elasticsearch", "kibana", "association"],
    ({ put, remove, rollOut }, namespace) => {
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
    },
    { env: { ASSOCIATION_RECHECK: "1s" } },
  ));

it("ansible", ({ skip }) => {
  skip(spawnSync("sh", ["-c", "command -v ansible-playbook"]).status !== 0, "ansible-core is not installed");
  return measure(
    ["ansible"],
    ({ put, remove }) => [
      (name, random) => put(Banner, name, { spec: { text: `news ${random.between(0, 99)}` } }),
      (name) => remove(ConfigMap, name),
    ],
    { steps: STEPS / 10 },
  );
});
