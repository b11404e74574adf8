import { beforeAll, describe, expect, it } from "vitest";
import { ApiError, KindMissingError, NotAuthorizedError } from "../../shared/api/errors.js";
import { refOf } from "../../shared/api/objects.js";
import { connectKube, type KubeClient } from "../../shared/adapters/kube/client.js";
import { admin, apiProxy, cleanup, cluster, eventually, Gadget, looseCrd } from "../support/index.js";
import { namespace, serviceAccount, uniqueName, Widget } from "../support/index.js";
import { collect, ConfigMap, connect, failureOf, write } from "../support/kube.js";

const Role = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role" };
const Secret = { apiVersion: "v1", kind: "Secret" };
let kube: KubeClient;
let ns: string;
const named = (name = uniqueName()) => ({ name, namespace: ns });

beforeAll(async () => {
  kube = await connectKube({ kubeconfig: cluster.kubeconfig });
  cleanup(() => kube.close());
  ns = await namespace();
});

describe("objects", () => {
  it("are written by create, apply and both kinds of patch", async () => {
    const manifest = { ...Widget, metadata: named() };
    const ref = refOf(await kube.create({ ...manifest, spec: { a: 1 } }, write));
    await kube.apply({ ...manifest, spec: { a: 2 } }, { manager: "another & manager" });
    await kube.patch(ref, { spec: { b: 3 } }, write);
    await kube.patch(ref, [{ op: "add", path: "/spec/c", value: 4 }], write);
    await kube.apply({ ...manifest, status: { ok: true } }, { ...write, subresource: "status" });
    const { metadata, ...stored } = await admin.get(ref);
    const { managedFields, ...rest } = metadata;
    expect(stored).toMatchObject({ spec: { a: 2, b: 3, c: 4 }, status: { ok: true } });
    expect(managedFields.map((entry: any) => entry.manager)).toContain("another & manager");
    expect(await kube.get(ref)).toEqual({ ...stored, metadata: rest });
  });

  it("keep the characters that YAML would refuse or fold", async () => {
    const data = { text: "a\u007f\u0085\u009b\u2028\ufeff\uffff\u{1f600}z" };
    const written = await kube.apply({ ...ConfigMap, metadata: named(), data }, write);
    expect((await admin.get(refOf(written))).data).toEqual(data);
  });

  it("keep every field and date, whether written, read, listed or watched", async () => {
    const own = await namespace();
    const samples = [
      ["coordination.k8s.io/v1", "Lease", { renewTime: "2024-01-02T03:04:05.123456Z" }],
      ["networking.k8s.io/v1", "NetworkPolicy", { ingress: [{ from: [{ podSelector: {} }] }] }],
      ["v1", "LimitRange", { limits: [{ type: "Container", default: { cpu: "1" } }] }],
      [Widget.apiVersion, Widget.kind, { "x-kubernetes-a": 1, at: "2024-01-02T03:04:05Z" }],
    ] as const;
    for (const [apiVersion, kind, spec] of samples) {
      const type = { apiVersion, kind };
      const [before] = await collect(kube.pages(type, { namespace: own }));
      const written = await kube.apply({ ...type, metadata: { name: "a", namespace: own }, spec }, write);
      expect(written).toMatchObject({ ...type, spec, metadata: { creationTimestamp: expect.any(String) } });
      expect(written.metadata).not.toHaveProperty("managedFields");
      expect(await kube.get(refOf(written))).toEqual(written);
      expect(await kube.list(type, { namespace: own })).toEqual([written]);
      const watch = kube.watch(type, { ...before!, namespace: own, timeoutSeconds: 60 });
      expect((await watch.next()).value).toEqual([{ type: "ADDED", object: written }]);
      await watch.return(undefined);
    }
  });

  it("are addressed by any legal name", async () => {
    const names = [
      "sys:x",
      "Mixed",
      "mixed",
      "a b",
      "*",
      ">",
      "a?b#c",
      "a+b&c",
      "...",
      "名前😀",
      "x".repeat(5000),
    ];
    for (const name of names) await kube.apply({ ...Role, metadata: named(name) }, write);
    expect((await admin.list(Role, ns)).map((role) => role.metadata.name).sort()).toEqual(names.toSorted());
    for (const name of names) {
      expect((await kube.get({ ...Role, ...named(name) }))?.metadata.name).toBe(name);
      await kube.delete({ ...Role, ...named(name) }, {});
    }
    expect(await admin.list(Role, ns)).toEqual([]);
  });

  it("cannot be given a name that alters the path", async () => {
    const proxy = await apiProxy();
    const client = await connect(proxy.kubeconfig);
    for (const bad of ["", ".", "..", "a/status", "%2e", "\ud800"]) {
      for (const ref of [named(bad), { name: "a", namespace: bad }]) {
        expect(await failureOf(client.get({ ...ConfigMap, ...ref }))).toMatchObject({ code: 400 });
        expect(await failureOf(client.delete({ ...ConfigMap, ...ref }, {}))).toMatchObject({ code: 400 });
      }
    }
    await expect(client.list(ConfigMap, { namespace: ".." })).rejects.toThrow("a namespace must be");
    await expect(client.resource({ apiVersion: "../v1", kind: "A" })).rejects.toThrow("not an apiVersion");
    expect(proxy.requests().map((call) => call.path)).toEqual(["/api/v1"]);
  });

  it("come back from a delete only while something keeps them", async () => {
    const pod = { apiVersion: "v1", kind: "Pod", spec: { containers: [{ name: "a", image: "a" }] } };
    const deleted = async (object: any) => kube.delete(refOf(await admin.create(object)), {});
    const kept = { metadata: { deletionTimestamp: expect.any(String) } };
    expect(await deleted({ ...ConfigMap, metadata: named() })).toBeUndefined();
    expect(await deleted({ ...pod, metadata: named() })).toBeUndefined();
    expect(await kube.delete({ ...ConfigMap, ...named() }, {})).toBeUndefined();
    expect(await deleted({ ...Widget, metadata: { ...named(), finalizers: ["a.b/c"] } })).toMatchObject(kept);
    expect(await deleted({ ...pod, metadata: named(), spec: { ...pod.spec, nodeName: "a" } })).toMatchObject(
      kept,
    );
    expect(
      await deleted({ apiVersion: "v1", kind: "Namespace", metadata: { name: uniqueName() } }),
    ).toMatchObject(kept);
  });

  it("survive a delete that was meant for another incarnation", async () => {
    const ref = refOf(await admin.create({ ...ConfigMap, metadata: named() }));
    expect(await failureOf(kube.delete(ref, { uid: "other" }))).toMatchObject({
      code: 409,
      reason: "Conflict",
    });
    expect(await admin.find(ref)).toBeDefined();
  });
});

describe("errors", () => {
  it("tell a missing rule from other refusals", async () => {
    const account = await serviceAccount(ns, [{ apiGroups: [""], resources: ["secrets"], verbs: ["get"] }]);
    const limited = await connect(account.kubeconfig);
    const denied = await failureOf(limited.get({ ...ConfigMap, ...named("a") }));
    expect(denied).toBeInstanceOf(NotAuthorizedError);
    expect(denied.message).toContain(`cannot get ConfigMap ${ns}/a: `);
    expect(denied.message).toContain(`User "${account.user}" cannot get resource "configmaps"`);
    await expect(limited.create({ ...Secret, metadata: named() }, write)).rejects.toThrow(NotAuthorizedError);
    const watch = limited.watch(Gadget, { namespace: "", resourceVersion: "1", timeoutSeconds: 1 });
    await expect(watch.next()).rejects.toThrow(NotAuthorizedError);

    const dying = await namespace();
    const held = await admin.create({
      ...ConfigMap,
      metadata: { name: "a", namespace: dying, finalizers: ["a.b/c"] },
    });
    cleanup(() => admin.patch(held, { metadata: { finalizers: null } }));
    await admin.delete({ apiVersion: "v1", kind: "Namespace", name: dying });
    const create = () =>
      kube.create({ ...ConfigMap, metadata: { name: uniqueName(), namespace: dying } }, write);
    expect(await eventually(() => failureOf(create()))).toMatchObject({ name: "ApiError", code: 403 });
  });

  it("tell a missing object, namespace and subresource from a missing kind", async () => {
    expect(await kube.get({ ...Widget, ...named() })).toBeUndefined();
    expect(await kube.get({ ...ConfigMap, name: "a", namespace: uniqueName() })).toBeUndefined();
    const notFound = { name: "ApiError", code: 404 };
    expect(await failureOf(kube.patch({ ...Widget, ...named() }, {}, write))).toMatchObject(notFound);
    const homeless = { ...ConfigMap, metadata: { name: "a", namespace: uniqueName() } };
    expect(await failureOf(kube.apply(homeless, write))).toMatchObject(notFound);
    const status = kube.patch({ ...ConfigMap, ...named() }, {}, { ...write, subresource: "status" });
    await expect(status).rejects.toThrow("it has no status subresource");
  });

  it("never quote the values of a Secret", async () => {
    const ref = refOf(await admin.create({ ...Secret, metadata: named() }));
    const patch = { data: { password: "hunter2!" } };
    await expect(admin.patch(ref, patch)).rejects.toThrow("hunter2");
    const error = await failureOf(kube.patch(ref, patch, write));
    expect(error).toBeInstanceOf(ApiError);
    expect(error.stack).not.toContain("hunter2");
    const tls = kube.create({ ...Secret, metadata: named(), type: "kubernetes.io/tls" }, write);
    await expect(tls).rejects.toThrow("data[tls.crt] FieldValueRequired");
  });
});

describe("discovery", () => {
  it("describes kinds, in one request for concurrent and later look-ups", async () => {
    const proxy = await apiProxy();
    const client = await connect(proxy.kubeconfig);
    const impatient = new AbortController();
    const first = failureOf(client.resource(Widget, impatient.signal));
    const others = Promise.all([client.resource(Gadget), client.resource(Widget)]);
    impatient.abort();
    expect(await first).toBe(impatient.signal.reason);
    expect((await others)[0]).toEqual({
      plural: "gadgets",
      namespaced: false,
      statusSubresource: true,
      custom: true,
    });
    await client.resource(Widget);
    expect(proxy.requests()).toHaveLength(1);
    expect(await client.resource(Role)).toEqual({
      plural: "roles",
      namespaced: true,
      statusSubresource: false,
      custom: false,
    });
  });

  it("hints at near misses", async () => {
    await expect(kube.resource({ apiVersion: "v1", kind: "Configmap" })).rejects.toThrow(
      "does not serve v1 Configmap; did you mean ConfigMap?",
    );
    await expect(kube.resource({ apiVersion: "apps/v2", kind: "Deployment" })).rejects.toThrow(
      "served as apps/v1",
    );
  });

  it("follows a CRD that comes and goes", async () => {
    const kind = { apiVersion: `${uniqueName()}.example.com/v1`, kind: "Comet" };
    const ref = { ...kind, ...named() };
    await expect(kube.get(ref)).rejects.toThrow(KindMissingError);
    await admin.installCrd(looseCrd(kind));
    expect(await kube.get(ref)).toBeUndefined();
    await admin.delete(looseCrd(kind));
    await eventually(() => expect(kube.get(ref)).rejects.toThrow(KindMissingError), 10_000);
    await eventually(() => expect(kube.resource(kind)).rejects.toThrow("is its CRD installed?"), 10_000);
  });
});
