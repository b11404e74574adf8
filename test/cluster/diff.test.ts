// `sluice diff` on a real API server. Most tests call the engine in this process, which spares a start for each.
import { once } from "node:events";
import { createServer } from "node:net";
import { defineFunction, TerminalError } from "kube-sluice";
import { pino } from "pino";
import { describe, expect, it } from "vitest";
import { Progress } from "../../infra/cli/diff/progress.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectForDryRuns } from "../../shared/adapters/kube/dry-run.js";
import { diffCluster, verdictOf } from "../../shared/diff/diff.js";
import { runKey } from "../../shared/runtime/run.js";
import {
  admin,
  apiProxy,
  cleanup,
  cluster,
  ConfigMap,
  ECHO,
  eventually,
  functionFile,
  looseCrd,
  namespace,
  Secret,
  serviceAccount,
  sluice,
  uniqueName,
  Widget,
} from "../support/index.js";
import { connect } from "../support/kube.js";
import { rule } from "../support/rbac.js";

const Service = { apiVersion: "v1", kind: "Service" };
const nothing = async () => undefined;
const functionOf = (reconcile: any, more: object = {}) =>
  defineFunction({ name: "f", for: Widget, owns: [ConfigMap, Secret, Service], reconcile, ...more });
const child = (name: string, data: object = {}) => ({ ...ConfigMap, metadata: { name }, data });

/** A namespace with the Widget "a". */
async function stage() {
  const ns = await namespace();
  const widget = (name: string, spec: object = { text: "one" }) =>
    admin.create({ ...Widget, metadata: { name, namespace: ns }, spec });
  const primary = await widget("a");

  async function versions() {
    const kinds = [Widget, ConfigMap, Secret, Service, { apiVersion: "v1", kind: "Event" }];
    const objects = (await Promise.all(kinds.map((kind) => admin.list(kind, ns)))).flat();
    return objects.map(({ kind, metadata }) => `${kind} ${metadata.name} ${metadata.resourceVersion}`);
  }
  /** One real run. It has no memo, and so prunes nothing. */
  async function deploy(fn: any) {
    const ports = {
      api: await connect(cluster.kubeconfig),
      cache: { get: nothing },
      readers: { add: nothing, remove: nothing },
    };
    const rest = {
      log: pino({ level: "silent" }),
      clock: systemClock,
      signal: new AbortController().signal,
      assertHeld() {},
    };
    const request = { fn, key: { namespace: ns, name: "a" }, triggers: [], memo: undefined, dirty: false };
    const { error } = await runKey(
      { ...request, self: { subscription: "s", revision: "r" } },
      { ...ports, ...rest },
    );
    expect(error).toBeUndefined();
  }
  /** The diff of "a". Every call checks that the cluster has not moved. */
  async function diff(fn: any, { kubeconfig = cluster.kubeconfig, othersWrite = false } = {}) {
    const client = await connectForDryRuns({ kubeconfig });
    cleanup(() => client.close());
    const [before, warnings] = [await versions(), [] as string[]];
    const options = {
      namespaces: [ns],
      warn: (text: string) => warnings.push(text),
      onProgress() {},
      clock: systemClock,
    };
    const [result, ...others] = await diffCluster(client, [fn], options);
    if (!othersWrite) expect(await versions()).toEqual(before);
    expect(others).toEqual([]);
    const changes = result!.changes.map(({ action, ref, fields, unchecked }) => [
      `${action} ${ref.kind} ${ref.name}${unchecked ? " unchecked" : ""}`,
      Object.fromEntries(fields.map(({ path, before, after }) => [path, [before, after]])),
    ]);
    return { ...result!, verdict: verdictOf(result!), changes: Object.fromEntries(changes), warnings };
  }
  return { ns, primary, widget, versions, deploy, diff };
}

describe("a diff", () => {
  it("shows creations, fields, pruning, status and the finalizer, and then that nothing is left to change", async () => {
    const { ns, deploy, diff } = await stage();
    const version = (n: number, more: object) =>
      functionOf(
        async (_: unknown, ctx: any) => {
          await ctx.apply(child("kept", n === 1 ? { text: "old", dropped: "x" } : { text: "new" }));
          await ctx.apply(child(`only-${n}`, { a: "b" }));
          ctx.condition({ type: "Ready", status: n === 2, reason: "Tried" });
          ctx.event({ reason: "Ran", message: `version ${n}` });
          return { status: { n } };
        },
        { prune: true, ...more },
      );
    await deploy(version(1, {}));
    const next = version(2, { finalize() {} });

    const { changes, events } = await diff(next);
    expect(changes).toEqual({
      "update ConfigMap kept": { "data.text": ["old", "new"], "data.dropped": ["x", undefined] },
      "delete ConfigMap only-1": {},
      "create ConfigMap only-2": { data: [undefined, { a: "b" }], metadata: expect.anything() },
      "update Widget a": { "metadata.finalizers": [undefined, ["kube-sluice.dev/f"]] },
      "status Widget a": { "status.n": [1, 2], "status.conditions[0].status": ["False", "True"] },
    });
    expect(JSON.stringify(changes)).not.toContain("owner-binding");
    expect(events).toEqual([{ type: "Normal", reason: "Ran", message: "version 2" }]);
    await deploy(next);
    await admin.delete({ ...ConfigMap, name: "only-1", namespace: ns });
    expect(await diff(next)).toMatchObject({ verdict: "unchanged", outcome: "reconciled" });
  });

  it("sends nothing but reads and dry runs", async () => {
    const { ns, diff } = await stage();
    await admin.create({ ...ConfigMap, metadata: { name: "doomed", namespace: ns } });
    const proxy = await apiProxy();
    const fn = functionOf(async (_: unknown, ctx: any) => {
      await ctx.delete(child("doomed"));
      await ctx.apply(child("new"));
      ctx.event({ reason: "Ran", message: "it ran" });
      const question = { serviceAccount: { namespace: ns, name: "nobody" }, verb: "get", kind: Secret };
      return { status: { can: await ctx.can(question) } };
    });
    expect((await diff(fn, proxy)).changes["status Widget a"]["status.can"]).toEqual([undefined, false]);
    const writes = proxy.requests().filter(({ method }) => method !== "GET");
    expect(writes.map(({ method, query }) => `${method} ${query.get("dryRun")}`)).toEqual([
      "DELETE All",
      "PATCH All",
      "POST All",
      "PATCH All",
    ]);
  });

  it("lets a run read its own writes, and adds them up", async () => {
    const { ns, diff } = await stage();
    for (const name of ["edited", "doomed", "replaced"])
      await admin.create({
        ...child(name, { a: "0" }),
        metadata: { name, namespace: ns, labels: { in: "yes" } },
        immutable: name === "replaced",
      });
    const { changes, refusals } = await diff(
      functionOf(async (_: unknown, ctx: any) => {
        const first = await ctx.get(ConfigMap, { name: "edited" });
        await ctx.patch(child("edited"), { data: { a: "1", b: "1" } });
        await ctx.patch(child("edited"), [{ op: "move", from: "/data/b", path: "/data/c" }]);
        const last = await ctx.apply(child("edited", { a: "0", d: "1" }), { owner: "none" });
        await ctx.apply(child("made", { a: "1" }));
        await ctx.patch(child("made"), { metadata: { labels: { in: "yes" } } });
        await ctx.delete(child("doomed"));
        await ctx.delete(child("replaced"));
        await ctx.apply(child("replaced", { a: "1" }));
        const listed = await ctx.list(ConfigMap, { selector: "in=yes" });
        const moved = first.metadata.resourceVersion !== last.metadata.resourceVersion;
        return { status: { moved, seen: listed.map(({ metadata, data }: any) => [metadata.name, data]) } };
      }),
    );
    expect(refusals).toEqual([]);
    expect(Object.keys(changes)).toEqual([
      "delete ConfigMap doomed",
      "update ConfigMap edited",
      "create ConfigMap made unchecked",
      "delete ConfigMap replaced",
      "create ConfigMap replaced unchecked",
      "status Widget a",
    ]);
    expect(changes["update ConfigMap edited"]).toEqual({
      "data.c": [undefined, "1"],
      "data.d": [undefined, "1"],
    });
    expect(changes["status Widget a"]).toMatchObject({
      "status.moved": [undefined, true],
      "status.seen": [
        undefined,
        [
          ["edited", { a: "0", c: "1", d: "1" }],
          ["made", { a: "1" }],
        ],
      ],
    });
  });

  it("does not take someone else's edit for the function's", async () => {
    const { primary, diff } = await stage();
    const fn = functionOf(
      async () => {
        await admin.patch(primary, { metadata: { labels: { by: "user" } }, spec: { text: "two" } });
        return { status: { done: true } };
      },
      { finalize() {} },
    );
    const { changes, verdict } = await diff(fn, { othersWrite: true });
    expect(verdict).toBe("changed");
    expect(Object.keys(changes["update Widget a"])).toEqual(["metadata.finalizers"]);
    expect(changes["status Widget a"]["status.done"]).toEqual([undefined, true]);
  });

  it("finalizes a primary that is being deleted, and deletes the soft children of one that has gone", async () => {
    const { primary, deploy, diff } = await stage();
    const elsewhere = await namespace();
    const soft = { ...ConfigMap, metadata: { name: "soft", namespace: elsewhere } };
    const reconcile = async (_: unknown, ctx: any) => void (await ctx.apply(soft, { owner: "soft" }));
    const fn = functionOf(reconcile, { finalize() {} });
    await deploy(fn);
    await admin.delete(primary);
    expect(await diff(fn)).toMatchObject({ outcome: "finalized", changes: { "delete Widget a": {} } });
    expect((await diff(functionOf(reconcile, { finalize: () => ({ requeueAfter: "1m" }) }))).verdict).toBe(
      "unchanged",
    );

    await admin.patch(primary, { metadata: { finalizers: null } });
    expect(await diff(fn)).toMatchObject({ outcome: "gone", changes: { "delete ConfigMap soft": {} } });
    expect(await admin.find(soft)).toBeDefined();
  });

  it("shows a child whose namespace or CRD the same run would create", async () => {
    const { diff } = await stage();
    const [name, Novel] = [uniqueName(), { apiVersion: `${uniqueName()}.example.com/v1`, kind: "Novel" }];
    const [home, crd] = [{ apiVersion: "v1", kind: "Namespace", metadata: { name } }, looseCrd(Novel)];
    const { changes, verdict } = await diff(
      functionOf(
        async (_: unknown, ctx: any) => {
          for (const object of [home, { ...ConfigMap, metadata: { name: "in", namespace: name } }, crd])
            await ctx.apply(object, { owner: "none" });
          await ctx.apply({
            ...Novel,
            metadata: { name: "first" },
            spec: { n: (await ctx.list(Novel)).length },
          });
        },
        { owns: [Novel] },
      ),
    );
    expect(verdict).toBe("changed");
    expect(Object.keys(changes)).toEqual([
      "create ConfigMap in unchecked",
      `create CustomResourceDefinition ${crd.metadata.name}`,
      `create Namespace ${name}`,
      "create Novel first unchecked",
    ]);
    expect([await admin.find(home), await admin.find(crd)]).toEqual([undefined, undefined]);
  });

  it("reports what validation, admission or RBAC refuses, even if the function catches it", async () => {
    const { ns, diff } = await stage();
    const applying = (object: object) =>
      functionOf((_: unknown, ctx: any) => ctx.apply(object).then(nothing, nothing), { owns: [ConfigMap] });
    expect(await diff(applying(child("Not_Valid")))).toMatchObject({
      verdict: "trouble",
      refusals: [expect.stringContaining("422 Invalid")],
    });

    const verbs = [rule("test.example.com", "widgets", "get list"), rule("", "configmaps", "get list")];
    expect(await diff(applying(child("a")), await serviceAccount(ns, verbs))).toMatchObject({
      verdict: "trouble",
      refusals: [expect.stringMatching(/cannot patch resource "configmaps"/)],
      warnings: [expect.stringContaining("children in other namespaces are not shown")],
    });

    // A webhook that gives no answer refuses the write.
    await admin.create({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: ns },
      webhooks: [
        {
          name: "guard.example.com",
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
          clientConfig: { url: `https://127.0.0.1:${await hangingUp()}/` },
          objectSelector: { matchLabels: { guarded: ns } },
          rules: [
            { apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] },
          ],
        },
      ],
    });
    const guarded = applying({ ...ConfigMap, metadata: { name: "a", labels: { guarded: ns } } });
    await eventually(async () =>
      expect((await diff(guarded)).refusals.join()).toContain("guard.example.com"),
    );
  });

  it("reports no refusal that the runtime would work around", async () => {
    const { ns, deploy, diff } = await stage();
    const version = (spec: object) =>
      functionOf(
        async (_: unknown, ctx: any) => void (await ctx.apply({ ...Service, metadata: { name: "a" }, spec })),
      );
    await deploy(version({ clusterIP: "None", ports: [{ port: 80 }] }));
    await admin.patch({ ...Service, name: "a", namespace: ns }, { spec: { ports: [{ port: 81 }] } });
    const { refusals, changes } = await diff(version({ clusterIP: "None", ports: [{ port: 80 }] }));
    expect(refusals).toEqual([]);
    expect(changes["update Service a"]["spec.ports[0].port"]).toEqual([81, 80]);
  });

  it("hides the values of Secrets, wherever they are copied", async () => {
    const { ns, diff } = await stage();
    await admin.create({
      ...Secret,
      metadata: { name: "s", namespace: ns },
      stringData: { password: "hunter2", same: "constant" },
    });
    const result = await diff(
      functionOf(async (_: unknown, ctx: any) => {
        const old = atob((await ctx.get(Secret, { name: "s" })).data.password);
        await ctx.patch({ ...Secret, metadata: { name: "s" } }, { stringData: { password: "swordfish" } });
        await ctx.apply(child("copy", { url: `db://me:${old}@db` }));
        ctx.event({ reason: "Set", message: "to swordfish" });
        // This write is refused, and its value is longer than an Event's message may be.
        const token = "barracuda".repeat(200);
        await ctx.apply({ ...Secret, metadata: { name: "Not_Valid" }, stringData: { token } }).catch(nothing);
        ctx.event({ reason: "Refused", message: `not to ${token}` });
        throw new TerminalError(`${old} is wrong`);
      }),
    );
    expect(result.changes["update Secret s"]).toEqual({ "data.password": ["(hidden)", "(hidden, changed)"] });
    expect(result).toMatchObject({ verdict: "trouble", error: "*** is wrong" });
    for (const value of ["hunter2", "swordfish", "barracuda"].flatMap((text) => [text, btoa(text)]))
      expect(JSON.stringify(result)).not.toContain(value);
  });

  it("stops at an effect, and shows only what comes before it", async () => {
    const { diff } = await stage();
    let called = false;
    const call = () => (called = true);
    const result = await diff(
      functionOf(
        async (_: unknown, ctx: any) => {
          await ctx.apply(child("before"));
          await ctx.effect("create database", call).catch(() => ctx.apply(child("after")));
          return { status: { ready: false } };
        },
        { setup: call },
      ),
    );
    expect(result).toMatchObject({ verdict: "unknown", error: 'it needs the effect "create database"' });
    expect([Object.keys(result.changes), called]).toEqual([["create ConfigMap before"], false]);
  });
});

/** The port of a loopback server that closes every connection. */
async function hangingUp(onConnection = () => {}): Promise<number> {
  const server = createServer((socket) => (onConnection(), socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup(() => server.close());
  return (server.address() as any).port;
}

describe("sluice diff", () => {
  async function run(...args: string[]) {
    const command = sluice(["diff", ...args], { KUBECONFIG: cluster.kubeconfig });
    return { code: (await command.exited).code, stdout: command.stdout, stderr: command.stderr };
  }

  it("prints changes in order and safely, seals functions, and exits as kubectl diff does", async () => {
    const { ns, widget, versions } = await stage();
    let connections = 0;
    const port = await hangingUp(() => connections++);
    await Promise.all([
      widget("calls", { port }),
      widget("fails", { error: "no\u001b[2Jway" }),
      widget("idle", {}),
    ]);
    const file = functionFile(`import { defineExternalFunction } from "kube-sluice";
      console.log("loading");
      export default [defineFunction({ name: "f", for: Widget, async reconcile({ spec }) {
        if (spec.port) await fetch("http://127.0.0.1:" + spec.port).catch(() => {});
        if (spec.error) throw new Error(spec.error);
        if (spec.text) return { status: { text: spec.text } };
      } }), defineExternalFunction({ name: "x", for: Widget, selector: "external", run: { url: "http://127.0.0.1:${port}" } })];`);
    await admin.patch(
      { ...Widget, name: "calls", namespace: ns },
      { metadata: { labels: { external: "yes" } } },
    );
    const before = await versions();

    const [all, changed, idle] = await Promise.all([
      run(file, "-n", ns),
      run(file, "-n", ns, "--only", "widget/a", "--json"),
      run(file, "-n", ns, "--only", "idle"),
    ]);
    expect(all).toMatchObject({ code: 2, stderr: "loading\n" });
    expect(all.stdout.replaceAll(ns, "NS").split("\n")).toEqual([
      "f NS/a",
      "  status Widget.test.example.com NS/a",
      "    + status.observedGeneration: 1",
      '    + status.text: "one"',
      "",
      "f NS/calls",
      `  NOT FULLY KNOWN: sealed code may not reach 127.0.0.1:${port}: make that call inside ctx.effect`,
      "",
      "f NS/fails",
      "  FAILS: no [2Jway",
      "",
      "x NS/calls",
      `  NOT FULLY KNOWN: sealed code may not reach 127.0.0.1:${port}: this external function's reply is not known`,
      "",
      "5 keys: 1 would change, 2 not fully known, 1 in trouble, 1 unchanged.",
      "",
    ]);
    expect(changed.code).toBe(1);
    expect(
      changed.stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ).toMatchObject([
      {
        v: 1,
        type: "key",
        verdict: "changed",
        function: "f",
        key: { name: "a" },
        changes: [{ action: "status" }],
      },
      { v: 1, type: "summary", keys: 1, changed: 1, unknown: 0, trouble: 0, unchanged: 0 },
    ]);
    expect(idle).toMatchObject({ code: 0, stdout: "1 key: 1 unchanged.\n" });
    expect([connections, await versions()]).toEqual([0, before]);
  });

  it("exits 2, with one line, if it cannot answer", async () => {
    const missing = functionFile(
      ECHO.replace("for: Widget", 'for: { apiVersion: "none.example.com/v1", kind: "No" }'),
    );
    const results = await Promise.all([
      run(missing),
      run(functionFile(ECHO), "-n", uniqueName(), "--only", "typo"),
    ]);
    expect(results).toEqual(
      [/^sluice: .*is its CRD installed\?\n$/, /^sluice: --only typo names no object.*\n$/].map((line) => ({
        code: 2,
        stdout: "",
        stderr: expect.stringMatching(line),
      })),
    );
  });

  it("shows progress only on a terminal, and clears it", () => {
    const written = [true, false].map((isTTY) => {
      let text = "";
      const progress = new Progress({ isTTY, write: (more) => (text += more) });
      for (const line of ["Ran 1 of 2 keys", "", ""]) progress.show(line);
      return text;
    });
    expect(written).toEqual(["\r\u001b[KRan 1 of 2 keys\r\u001b[K", ""]);
  });
});
