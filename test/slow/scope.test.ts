import { describe, expect, it } from "vitest";
import {
  admin,
  apiProxy,
  ConfigMap,
  consistently,
  ECHO,
  eventually,
  Gadget,
  namespace,
  natsClient,
  serviceAccount,
  sluice,
  system,
  uniqueName,
  Widget,
} from "../support/index.js";
import { inPod } from "../support/pod.js";
import { bind, READ_ECHO, rule, RUN_ECHO } from "../support/rbac.js";

const widget = (namespace, name, text, labels = {}) =>
  admin.apply({ ...Widget, metadata: { name, namespace, labels }, spec: { text } });
const echoed = (namespace, name, text) =>
  eventually(async () => expect((await admin.get({ ...ConfigMap, namespace, name })).data).toEqual({ text }));
const untouched = async (namespace, name) =>
  expect(await admin.find({ ...ConfigMap, namespace, name })).toBeUndefined();

describe("WATCH_NAMESPACE", () => {
  it.each([
    [
      "empty, out of a cluster, with POD_NAMESPACE",
      false,
      { WATCH_NAMESPACE: "", POD_NAMESPACE: "operators" },
    ],
    ["unset, out of a cluster, without POD_NAMESPACE", false, { WATCH_NAMESPACE: undefined }],
    ["empty, in a cluster, with POD_NAMESPACE", true, { WATCH_NAMESPACE: "", POD_NAMESPACE: "operators" }],
    ["empty, in a cluster, without POD_NAMESPACE", true, { WATCH_NAMESPACE: "" }],
  ])("watches everything when %s", async (_, inCluster, env) => {
    const account = await serviceAccount(await namespace(), RUN_ECHO, { clusterWide: true });
    const sys = await system({
      ...(inCluster ? inPod(account) : { KUBECONFIG: account.kubeconfig }),
      ...env,
    });
    const [other, mine] = [await namespace(), uniqueName()];
    // Other tests' Widgets share this cluster.
    await sys.start(ECHO.replace("for: Widget,", `for: Widget, selector: "test=${mine}",`));
    for (const ns of [sys.ns, other]) await widget(ns, "w", ns, { test: mine });
    for (const ns of [sys.ns, other]) await echoed(ns, "w", ns);
  });

  it("as a list needs Roles in just those namespaces; a forbidden one blocks no other, and catches up once bound", async () => {
    const [one, two, third, outside] = await Promise.all([
      namespace(),
      namespace(),
      namespace(),
      namespace(),
    ]);
    const [forwarder, worker] = [await serviceAccount(one, READ_ECHO), await serviceAccount(one, RUN_ECHO)];
    await Promise.all([bind(forwarder, two, READ_ECHO), bind(worker, two, RUN_ECHO)]);
    for (const ns of [one, two, third, outside]) await widget(ns, "w", ns);

    const sys = await system({ WATCH_NAMESPACE: ` ${two}, ${one},${third} ,${one},no-such-namespace,` });
    sys.forwarder({ KUBECONFIG: forwarder.kubeconfig });
    const running = sys.worker(ECHO, { KUBECONFIG: worker.kubeconfig });
    for (const ns of [one, two]) await echoed(ns, "w", ns);
    await running.waitForLog(
      new RegExp(`Widget.* in ${third} \\(forbidden\\).*cannot list resource "widgets"`),
    );
    await untouched(third, "w");

    await Promise.all([bind(worker, third, RUN_ECHO), bind(forwarder, third, READ_ECHO)]);
    await echoed(third, "w", third);
    await untouched(outside, "w");
  });

  it("as one name keeps a function with cluster-wide rights there, and still lets it manage a cluster-scoped child", async () => {
    const sys = await system();
    const other = await namespace();
    const rules = [rule("test.example.com", "widgets gadgets", "get list watch create patch delete")];
    const { kubeconfig: KUBECONFIG } = await serviceAccount(sys.ns, rules, { clusterWide: true });
    sys.forwarder({ KUBECONFIG, WATCH_NAMESPACE: "" });
    sys.worker(
      `
      export default defineFunction({
        name: "ingress", for: Widget, owns: [Gadget],
        async reconcile({ metadata, spec }, ctx) {
          await ctx.apply({ ...Gadget, metadata: { name: metadata.namespace }, spec }, { owner: "soft" });
        },
      });`,
      { KUBECONFIG },
    );
    await widget(other, "w", "theirs");
    const mine = await widget(sys.ns, "w", "mine");
    const child = await eventually(() => admin.get({ ...Gadget, name: sys.ns }));
    expect(child.metadata.ownerReferences).toBeUndefined();

    await admin.patch(child, { spec: { text: "tampered" } });
    await eventually(async () => (await admin.get(child)).spec.text === "mine");
    await admin.delete(mine);
    await eventually(async () => (await admin.find(child)) === undefined);
    expect(await admin.find({ ...Gadget, name: other })).toBeUndefined();
    expect(await (await natsClient(sys.nats.url)).subjects("EVENTS", `events.${other}.>`)).toEqual([]);
  });

  it("lets two scopes of one function each take only their own work", async () => {
    const sys = await system();
    const other = await namespace();
    sys.forwarder({ WATCH_NAMESPACE: `${sys.ns},${other}` });
    const workers = [sys.worker(ECHO), sys.worker(ECHO, { WATCH_NAMESPACE: other })];
    for (const ns of [sys.ns, other]) for (const name of ["a", "b", "c"]) await widget(ns, name, ns);
    await eventually(() => sys.runs().length === 6);
    const served = workers.map(
      (worker) => new Set(worker.logsMatching("reconciled").map((line) => line.object.split("/")[0])),
    );
    expect(served).toEqual([new Set([sys.ns]), new Set([other])]);
  });

  it.each([
    ["WATCH_NAMESPACE", "a,Shop", '"Shop"'],
    ["WATCH_NAMESPACE", "a b", '"a b"'],
    ["WATCH_NAMESPACE", "*", '"*"'],
    ["WATCH_NAMESPACE", " , ", "no namespace"],
    ["WATCH_NAMESPACE_SELECTOR", "team in", "team in"],
  ])("refuses %s=%s by name", async (variable, value, named) => {
    const forwarder = sluice(["forward"], { [variable]: value });
    expect((await forwarder.exited).code).toBe(2);
    expect(forwarder.output.trim().split("\n")).toEqual([expect.stringContaining(named)]);
    expect(forwarder.output).toContain(variable);
  });
});

describe("WATCH_NAMESPACE_SELECTOR", () => {
  it.each(["forwarder", "worker"])(
    "on the %s is followed live, and matching nothing means nothing",
    async (side) => {
      const team = uniqueName();
      const proxy = await apiProxy();
      const sys = await system({ WATCH_NAMESPACE: "", KUBECONFIG: proxy.kubeconfig });
      const label = (value) =>
        admin.patch(
          { apiVersion: "v1", kind: "Namespace", name: sys.ns },
          { metadata: { labels: { team: value } } },
        );
      const selector = { WATCH_NAMESPACE_SELECTOR: `team=${team}` };
      const object = await sys.widget("w", { text: "before" });
      const forwarder = sys.forwarder(side === "forwarder" ? selector : {});
      sys.worker(
        `export default defineFunction({
        name: "retrying", for: Widget,
        reconcile() { return { requeueAfter: "200ms" }; },
        finalize() {},
      });`,
        side === "worker" ? selector : {},
      );
      await forwarder.waitForLog(/^forwarding$/);
      await consistently(() => expect(sys.runs()).toEqual([]), 500);

      await label(team);
      await eventually(() => sys.runs("w").length >= 2);
      expect(new Set(sys.runs().map((line) => line.object))).toEqual(new Set([`${sys.ns}/w`]));

      await label(null);
      const { subjects } = await natsClient(sys.nats.url);
      await eventually(async () => expect(await subjects("EVENTS")).toEqual([]));
      await sys.idle();
      const runs = sys.runs().length;
      await consistently(() => expect(sys.runs()).toHaveLength(runs));
      expect(proxy.requests("DELETE")).toEqual([]);
      expect((await admin.get(object)).metadata.finalizers).toEqual(["kube-sluice.dev/retrying"]);

      await label(team);
      await eventually(() => sys.runs().length >= runs + 2);
      await admin.delete(object);
      await eventually(() => sys.runs().some(({ msg }) => msg === "finalized"));
    },
  );
});
