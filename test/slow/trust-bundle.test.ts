import { join } from "node:path";
import { expect, it } from "vitest";
import trustBundle from "../../functions/trust-bundle/index.js";
import { Bundle } from "../../functions/trust-bundle/kind.js";
import { issue } from "../../shared/admission/self-signed.js";
import { accessOf, apiProxy } from "../support/cluster.js";
import { admin, ConfigMap, eventually, namespace, ROOT, Secret, system } from "../support/index.js";
import { generate } from "../support/manifests.js";
import { recordHistory, replayed } from "../support/recorded.js";

const FILE = join(ROOT, "functions/trust-bundle/index.ts");
const Namespace = { apiVersion: "v1", kind: "Namespace" };

it("under its generated RBAC, keeps a copy wherever its selector matches, with no polling", async () => {
  const sys = await system({ WATCH_NAMESPACE: "" });
  const { ns: name } = sys;
  const env = { TRUST_NAMESPACE: sys.ns };
  const [crd, ...objects] = generate([trustBundle], { namespace: sys.ns });
  await admin.installCrd(crd);
  for (const object of objects) await admin.apply(object);
  const api = await apiProxy(await accessOf(`${sys.ns}/trust-bundle`));
  const [one, two, three] = await Promise.all(["1", "2", "3"].map((host) => issue(host, {}, Date.now())));
  const [a, b, taken] = await Promise.all([namespace(), namespace(), namespace()]);
  const label = (ns, value) =>
    admin.patch({ ...Namespace, metadata: { name: ns } }, { metadata: { labels: { [name]: value } } });
  const copyIn = (ns) => admin.find({ ...ConfigMap, name, namespace: ns });
  const holds = (ns, ...issued) =>
    eventually(async () =>
      expect((await copyIn(ns))?.data).toEqual({
        "ca-bundle.crt": issued
          .map((each) => `${each["ca.crt"].trim()}\n`)
          .sort()
          .join(""),
      }),
    );
  const source = (kind, named, fields, labels = {}) =>
    admin.apply({ ...kind, metadata: { name: named, namespace: sys.ns, labels }, ...fields });

  await source(ConfigMap, "one", { data: { "ca.crt": one["ca.crt"].replaceAll("\n", "\r\n") } }, { ca: "" });
  const secret = await source(Secret, "two", { stringData: { pem: two["ca.key"] + two["ca.crt"] } });
  await label(a, "yes");
  sys.worker(FILE, { ...env, KUBECONFIG: api.kubeconfig });
  await sys.forwarder().waitForLog(/^forwarding$/);
  const bundle = await admin.apply({
    apiVersion: Bundle.apiVersion,
    kind: "Bundle",
    metadata: { name },
    spec: {
      sources: [
        { kind: "ConfigMap", selector: { matchExpressions: [{ key: "ca", operator: "Exists" }] } },
        { kind: "Secret", name: "two", key: "pem" },
      ],
      namespaceSelector: { matchLabels: { [name]: "yes" } },
    },
  });
  const ready = (wanted) =>
    eventually(async () => expect((await admin.get(bundle)).status.conditions).toMatchObject([wanted]));
  await holds(a, one, two);
  await sys.idle();

  api.clear();
  await label(b, "yes");
  await holds(b, one, two);
  await sys.idle();
  const requests = api.requests().map(({ method, path }) => `${method} ${path.split("?")[0]}`);
  expect(requests.filter((one) => /configmaps|namespaces$/.test(one))).toEqual([
    `PATCH /api/v1/namespaces/${b}/configmaps/${name}`,
  ]);

  await source(ConfigMap, "three", { data: { "ca.crt": three["ca.crt"] } }, { ca: "" });
  await holds(a, one, two, three);
  await admin.patch(await copyIn(b), { data: { "ca-bundle.crt": "edited" } });
  await holds(b, one, two, three);

  // Someone else's ConfigMap is left alone, and holds up neither a new copy nor the removal of an old one.
  const theirs = await admin.apply({ ...ConfigMap, metadata: { name, namespace: taken }, data: { a: "b" } });
  await label(taken, "yes");
  await ready({ status: "False", reason: "NameTaken" });
  await label(a, null);
  await eventually(async () => !(await copyIn(a)));
  expect(await copyIn(taken)).toEqual(theirs);
  await admin.delete(theirs);
  await holds(taken, one, two, three);
  await ready({ status: "True" });

  await admin.delete(secret);
  await ready({ reason: "BadSource", message: `pem of Secret ${sys.ns}/two does not exist` });
  await holds(b, one, two, three);
  await source(Secret, "two", { stringData: { pem: one["ca.crt"] } });
  await holds(b, one, three);
  await ready({ status: "True" });
  expect(api.requests().filter(({ status }) => status === 403)).toEqual([]);

  // A copy that the sources' selector matches is no source, so a certificate can still be taken out.
  await label(sys.ns, "yes");
  await holds(sys.ns, one, three);
  const sources = [
    { kind: "ConfigMap", name: "one" },
    { kind: "ConfigMap", selector: {}, key: "ca-bundle.crt" },
  ];
  await admin.patch(bundle, { spec: { sources } });
  await holds(b, one);

  // A replay has no Secret's value, so only a Bundle of ConfigMaps goes the same way there.
  await label(a, "yes");
  await holds(a, one);
  await sys.idle();
  const { runs } = await replayed(await recordHistory({ NATS_URL: sys.nats.url }), FILE, env);
  const copying = runs.findLast(({ writes }) => writes.some(({ ref }) => ref.namespace === a));
  expect(copying).toMatchObject({ matches: true, outcome: "reconciled" });

  await admin.patch(bundle, {
    spec: { namespaceSelector: { matchExpressions: [{ key: "a", operator: "In" }] } },
  });
  await ready({ reason: "CannotSelect", message: expect.stringContaining("In needs at least one value") });
  await holds(a, one);
  await admin.delete(bundle);
});
