// This checkout carries on from the objects and the JetStream store that the release left. Each test has its own keys.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { ConfigMap, Site } from "../released/functions/kinds.mjs";
import { postponeResync, restoreCluster, restoreStore } from "../released/restore.js";
import {
  OTHERS,
  sampleJson,
  sampleObject,
  sampleText,
  SITE,
  STORE_SCOPE,
  STORELESS,
  WEBHOOK_ENV,
} from "../released/samples.js";
import {
  apiProxy,
  type Client,
  eventually,
  natsClient,
  type Process,
  sluice,
  startNats,
  tempDir,
} from "../support/index.js";

let admin: Client;
let proxy: Awaited<ReturnType<typeof apiProxy>>;

beforeAll(async () => {
  const plane = await restoreCluster();
  admin = plane.admin;
  proxy = await apiProxy(plane);
});

const site = (name: string) => sampleObject("Site", name);
const child = (name: string) => sampleObject("ConfigMap", name);
const statusOf = async (object: any) => (await admin.get(object)).status;
const gone = (object: any) => eventually(async () => expect(await admin.find(object)).toBeUndefined());

/** Wakes a primary by a change that its function ignores, and waits for the run. */
async function runAgain(worker: Process, primary: any): Promise<void> {
  const { namespace, name } = primary.metadata;
  const runs = () =>
    worker.logsMatching(({ msg, object }) => msg === "reconciled" && object === `${namespace}/${name}`)
      .length;
  const before = runs();
  await admin.patch(primary, { metadata: { labels: { run: `${before}` } } });
  await eventually(() => runs() > before);
}

/** A migration may add annotations of Sluice's to each child, in one write, and then nothing more is written. */
async function expectLeftAlone(
  worker: Process,
  primary: any,
  children: any[],
  hasMemo = true,
): Promise<void> {
  const { name } = primary.metadata;
  await runAgain(worker, primary);
  for (const released of children) {
    const { metadata, data } = await admin.get(released);
    const { annotations, managedFields, resourceVersion, ...kept } = released.metadata;
    expect(data).toEqual(released.data);
    expect(metadata).toEqual({
      ...kept,
      annotations: expect.objectContaining(annotations),
      managedFields: expect.anything(),
      resourceVersion: expect.anything(),
    });
    expect(Object.keys(metadata.annotations).filter((key) => !key.startsWith("kube-sluice.dev/"))).toEqual(
      [],
    );
    // With no memo, each child is also applied again, to no effect.
    const managers = proxy
      .writes(`/configmaps/${released.metadata.name}`)
      .map(({ query }) => query.get("fieldManager"));
    expect(managers.filter((manager) => hasMemo || manager !== "site")).toEqual(["sluice"]);
  }
  expect((await statusOf(primary)).conditions[0].lastTransitionTime).toBe(
    primary.status.conditions[0].lastTransitionTime,
  );

  const writes = () => proxy.writes(new RegExp(`/(sites|configmaps)/${name}`)).map(({ path }) => path);
  const migration = writes();
  await runAgain(worker, primary);
  await runAgain(worker, primary);
  expect(writes()).toEqual(migration);
}

it("the sample objects come back with their own uids and resourceVersions", async () => {
  expect(await admin.get(child("recorded-index"))).toEqual(child("recorded-index"));
});

it("sluice status and explain read the release's store, and still print every field", async () => {
  const { url } = await restoreStore();
  const [status, explain] = await Promise.all(
    [["status"], ["explain", "site/converged", "-n", "home"]].map(async (args) => {
      const command = sluice([...args, "--json"], { NATS_URL: url });
      await command.exited;
      return JSON.parse(command.stdout);
    }),
  );
  // Wording is free to change, and `now` is the time of asking.
  const stable = (name: string) =>
    JSON.parse(sampleText(name), (key, value) =>
      ["now", "message", "reason"].includes(key) ? expect.any(String) : value,
    );
  expect(status).toMatchObject(stable("status.json"));
  expect(explain).toMatchObject(stable("explain.json"));
});

describe("with the release's store", () => {
  let worker: Process;
  let requestFile: string;
  const work: any[] = [];

  beforeAll(async () => {
    const { url } = await restoreStore();
    await postponeResync(url);
    const { connection } = await natsClient(url);
    connection.subscribe("work.>", { callback: (_, message) => work.push(message.json()) });
    await connection.flush();
    requestFile = join(tempDir(), "request.json");
    const env = { KUBECONFIG: proxy.kubeconfig, NATS_URL: url, WATCH_NAMESPACE: STORE_SCOPE };
    const forwarder = sluice(["forward"], env);
    worker = sluice(["run", SITE, OTHERS], { ...env, ...WEBHOOK_ENV, BANNER_REQUEST_FILE: requestFile });
    await forwarder.waitForLog(/^active$/);
  });

  it("the pending timer fires", async () => {
    expect(site("timer").status.rang).toBeUndefined();
    await eventually(async () => (await statusOf(site("timer"))).rang === true);
    expect(work).toContainEqual(
      expect.objectContaining({
        key: { namespace: "home", name: "timer" },
        trigger: expect.objectContaining({ why: "timer" }),
      }),
    );
  });

  it("a change that no worker had taken is reconciled", async () => {
    expect(site("backlog")).toMatchObject({ spec: { text: "two" }, status: { text: "one" } });
    await eventually(async () => (await statusOf(site("backlog"))).text === "two");
  });

  it("the reader wakes", async () => {
    await admin.patch(child("source"), { data: { text: "two" } });
    await eventually(async () => (await statusOf(site("reader"))).read === "two");
  });

  it.each(["terminating", "deleted-later"])(
    "the finalizer is released, and the soft child goes with its owner: %s",
    async (name) => {
      expect(site(name).metadata.finalizers).toEqual(["kube-sluice.dev/site"]);
      if (!site(name).metadata.deletionTimestamp) await admin.delete(site(name));
      await gone(site(name));
      expect(await admin.find({ ...ConfigMap, name: `${name}-farewell`, namespace: "home" })).toBeDefined();
      await gone(child(`${name}-mirror`));
    },
  );

  it("children that are no longer applied are pruned, and the others stay", async () => {
    await admin.patch(site("pruned"), { spec: { pages: ["index"], mirrorIn: null } });
    await gone(child("pruned-about"));
    await gone(child("pruned-mirror"));
    expect((await admin.get(child("pruned-index"))).metadata.uid).toBe(child("pruned-index").metadata.uid);
  });

  it("a converged key is left as it is, and its Event is not recorded again", async () => {
    const children = ["index", "about", "mirror"].map((part) => child(`converged-${part}`));
    await expectLeftAlone(worker, site("converged"), children);
    expect(await statusOf(site("converged"))).toEqual(site("converged").status);
    const { uid } = site("converged").metadata;
    expect(proxy.writes("/events").filter(({ body }) => body.includes(uid))).toEqual([]);
  });

  it.each([
    // Without `text`, the function stops giving that field.
    { name: "applied-status", text: null, fields: { pages: 1 } },
    { name: "patched-status", text: "two", fields: {} },
  ])("a status is updated in place: $name", async ({ name, text, fields }) => {
    const [ready] = site(name).status.conditions;
    await admin.patch(site(name), { spec: { text } });
    await eventually(async () => (await statusOf(site(name))).observedGeneration === 2);
    const { conditions, observedGeneration, ...rest } = await statusOf(site(name));
    expect(rest).toEqual(fields);
    expect(conditions).toEqual([{ ...ready, observedGeneration, message: text ?? "" }]);
  });

  it("a key that had failed for good recovers, and its patched condition is replaced", async () => {
    await admin.patch(site("refused"), { spec: { refuse: null, text: "two" } });
    await eventually(async () =>
      expect(await statusOf(site("refused"))).toMatchObject({
        text: "two",
        conditions: [{ type: "Ready", status: "True" }],
      }),
    );
  });

  it("a field goes from the status of a kind with no status subresource", async () => {
    const note = sampleObject("Note", "note");
    await admin.patch(note, { spec: { dropped: null } });
    await eventually(async () => expect(await statusOf(note)).toEqual({ kept: "one" }));
  });

  it("an external function gets the same request, and its children are pruned", async () => {
    const banner = sampleObject("Banner", "banner");
    await runAgain(worker, banner);
    const released = sampleJson("external-request.json");
    released.object.metadata.labels.run = expect.any(String);
    for (const { metadata } of [released.object, ...released.children]) delete metadata.resourceVersion;
    await eventually(() => expect(JSON.parse(readFileSync(requestFile, "utf8"))).toMatchObject(released));

    await admin.patch(banner, { spec: { lines: ["top"] } });
    await gone(child("banner-bottom"));
  });

  it("the webhook keeps its configuration and its certificate authority", async () => {
    await worker.waitForLog("admitting");
    const released = sampleObject("Secret", "gate-webhook-tls");
    const certificate = (base64: string) => new X509Certificate(Buffer.from(base64, "base64"));
    // Once the sample is eight months old, this is a renewed certificate.
    const served = certificate((await admin.get(released)).data["tls.crt"]);
    expect(served.verify(certificate(released.data["ca.crt"]).publicKey)).toBe(true);
    expect(Date.parse(served.validTo)).toBeGreaterThan(Date.now());

    const registered = sampleJson("etcd.json").find(({ value }: any) => value.webhooks).value;
    const { uid, labels } = registered.metadata;
    expect(await admin.list(registered)).toMatchObject([{ metadata: { uid, labels } }]);
  });
});

it("with an empty store, the release's children are left as they are, and the soft one goes with its owner", async () => {
  const env = { KUBECONFIG: proxy.kubeconfig, NATS_URL: (await startNats()).url, WATCH_NAMESPACE: STORELESS };
  sluice(["forward"], env);
  const worker = sluice(["run", SITE], env);
  await worker.waitForLog("reconciled");
  await expectLeftAlone(worker, site("alone"), [child("alone-index"), child("alone-mirror")], false);
  await admin.delete(site("alone"));
  await gone(child("alone-mirror"));
  expect(await admin.list(Site, STORELESS)).toEqual([]);
});
