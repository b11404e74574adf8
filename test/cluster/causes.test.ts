// What goes wrong is reported in its own words.
import { beforeAll, expect, it } from "vitest";
import { admin, eventually, namespace, sluice, system } from "../support/index.js";
import { monitorOf } from "../support/monitor.js";

let sys, worker, elsewhere;
beforeAll(async () => {
  [sys, elsewhere] = await Promise.all([system(), namespace()]);
  sys.forwarder();
  const code = `
    const secret = { ...Secret, metadata: { name: "over-quota" }, stringData: { password: "hunter2" } };
    const cases = {
      bare() { throw Object.create(null); },
      frozen() { throw Object.freeze(new Error("it is frozen")); },
      fetching: () => fetch("http://127.0.0.1:2/").then(() => {}),
      quota: (ctx) => ctx.apply(secret).then(() => {}),
      deprecated: (ctx) => ctx.list({ apiVersion: "v1", kind: "ComponentStatus" }).then(() => {}),
    };
    export default defineFunction({ name: "causes", for: Widget, reconcile: ({ metadata }, ctx) => cases[metadata.name](ctx) });`;
  worker = sys.worker(code, {
    WATCH_NAMESPACE: `${sys.ns},${elsewhere}`,
    SLUICE_METRICS_ADDRESS: "127.0.0.1:0",
  });
});

/** Resolves to what `sluice status` says of the key, once it has been retried. */
async function failureOf(name) {
  const widget = await sys.widget(name);
  await eventually(() => sys.runs(name).length >= 2);
  const status = sluice(["status", "--json"], { NATS_URL: sys.nats.url });
  await status.exited;
  await admin.delete(widget);
  return JSON.parse(status.stdout).teams[0].functions[0].failing.keys.find((key) => key.name === name).error;
}

it.each([
  ["bare", /not an Error/],
  ["frozen", /^it is frozen$/],
  ["fetching", /^fetch failed: connect ECONNREFUSED 127.0.0.1:2$/],
])("whatever is thrown is an ordinary failure, with its cause: %s", async (name, error) => {
  expect(await failureOf(name)).toMatch(error);
  expect(worker.logsMatching("cut short")).toEqual([]);
});

it("a quota that refuses a Secret is named, and the Secret's values are not", async () => {
  const hard = { secrets: "0" };
  const quota = await admin.create({
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata: { name: "none", namespace: sys.ns },
    spec: { hard },
  });
  await admin.patch(quota, { status: { hard, used: hard } }, "status");
  await eventually(() =>
    expect(
      admin.request("POST", `/api/v1/namespaces/${sys.ns}/secrets?dryRun=All`, {
        metadata: { name: "probe" },
      }),
    ).rejects.toThrow("exceeded"),
  );
  expect(await failureOf("quota")).toMatch(/exceeded quota: none, requested: secrets=1/);
  expect(worker.output).not.toMatch(/hunter2|aHVudGVyMg/);
});

it("a warning of the API server is logged once", async () => {
  for (const serial of [1, 2]) {
    await sys.widget("deprecated", { serial });
    await eventually(() => sys.runs("deprecated").length === serial);
  }
  expect(worker.logsMatching(/API server warns.*v1 ComponentStatus is deprecated/)).toHaveLength(1);
});

it("a namespace outside the forwarder's scope counts as unserved", async () => {
  const monitor = await monitorOf(worker);
  await eventually(async () =>
    expect(await monitor.metrics()).toMatchObject({
      "sluice_grants{controller=causes,state=synced}": 1,
      "sluice_grants{controller=causes,state=unserved}": 1,
    }),
  );
});
