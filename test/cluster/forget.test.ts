// Retiring a function by hand.
import { expect, it } from "vitest";
import { admin, apiProxy, cluster, eventually, functionFile } from "../support/index.js";
import { namespace, natsClient, Secret, sluice, startNats, system, Widget } from "../support/index.js";

const STREAMS = ["EVENTS", "WORK", "TIMERS", "LEASES", "READERS", "CONTROL", "HISTORY"];
const FOREIGN = "example.com/other";

const tidy = (name: string, watched: string) => `defineFunction({
  name: "${name}",
  for: Widget,
  watches: [{ kind: ${watched} }],
  async reconcile({ spec }, ctx) {
    await ctx.get(${watched}, { name: "settings" });
    return { requeueAfter: spec.again ?? "1h" };
  },
  finalize() {},
})`;

async function forget(args: string[], env: object) {
  const command = sluice(["forget", ...args], { ...env });
  return { code: (await command.exited).code, stdout: command.stdout, stderr: command.stderr };
}

/** Every subject and durable consumer whose name holds `text`. */
async function tracesIn(url: string) {
  const { manager, subjects } = await natsClient(url);
  return async (text: string) => {
    const found = await Promise.all(
      STREAMS.map(async (stream) => [
        ...(await subjects(stream)),
        ...(await manager.consumers.list(stream).next()).flatMap(({ config }) => config.durable_name ?? []),
      ]),
    );
    return found.flat().filter((name) => name.includes(text));
  };
}

it("forgets one scope or all, releases only its own finalizer, and leaves other functions alone", async () => {
  const [sys, proxy, second, third] = await Promise.all([system(), apiProxy(), namespace(), namespace()]);
  const nats = { NATS_URL: sys.nats.url };
  const kube = { ...nats, KUBECONFIG: cluster.kubeconfig };
  const file = functionFile(`export default ${tidy("old", "Secret")};`);
  await admin.create({ ...Secret, metadata: { name: "settings", namespace: sys.ns } });
  const a = await sys.widget("a", {}, { finalizers: [FOREIGN] });
  const b = await sys.widget("b", {}, { namespace: second });
  // Another team's function of the same name holds this one.
  const c = await sys.widget("c", {}, { namespace: third, finalizers: ["kube-sluice.dev/old"] });
  const finalizers = async (widget) => (await admin.get(widget)).metadata.finalizers?.sort() ?? [];
  sys.forwarder({ KUBECONFIG: proxy.kubeconfig, WATCH_NAMESPACE: `${sys.ns},${second}` });
  const old = [sys.worker(file), sys.worker(file, { WATCH_NAMESPACE: "" })];
  sys.worker(`\nexport default ${tidy("kept", "ConfigMap")};`);
  await eventually(() => sys.runs("a").length >= 2 && sys.runs("b").length >= 1);
  await sys.idle();
  const traces = await tracesIn(sys.nats.url);

  const [alive, typo, elsewhere] = await Promise.all([
    forget(["old", "--release-finalizers"], kube),
    forget(["odl"], nats),
    forget(["old"], { ...nats, WATCH_NAMESPACE: third }),
  ]);
  expect(alive).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("workers alive") });
  expect(typo).toMatchObject({ code: 2, stderr: expect.stringContaining("known: kept, old\n") });
  expect(elsewhere).toMatchObject({ code: 2, stderr: expect.stringMatching(/WATCH_NAMESPACE.*old_all/) });
  await Promise.all(old.map((worker) => worker.stop()));
  const kept = await traces("kept");
  expect(kept).toEqual(expect.arrayContaining([`leases.key.kept.${sys.ns}.a`]));

  // A release that fails takes nothing with it.
  expect((await forget(["old", "--release-finalizers"], { ...nats, KUBECONFIG: "absent" })).code).toBe(2);
  const wide = await forget(["old_all", "--release-finalizers"], kube);
  expect(wide).toMatchObject({ code: 0, stdout: expect.stringContaining(`Kept old in ${sys.ns}`) });
  expect(await finalizers(b)).toEqual([]);
  expect(await finalizers(c)).toEqual(["kube-sluice.dev/old"]);
  expect(await finalizers(a)).toEqual([FOREIGN, "kube-sluice.dev/kept", "kube-sluice.dev/old"]);
  await eventually(async () => expect([await traces("old_all"), await traces(second)]).toEqual([[], []]));
  expect(await traces(`leases.key.old.${sys.ns}`)).toHaveLength(1);

  expect(await traces("==runs-old")).toEqual([expect.stringContaining(sys.ns)]);

  await admin.delete(a);
  await eventually(async () => !(await finalizers(a)).includes("kube-sluice.dev/kept"));
  const last = await forget(["old"], { ...nats, WATCH_NAMESPACE: sys.ns });
  expect(last).toMatchObject({ code: 0, stdout: expect.stringContaining(`  Widget ${sys.ns}/a\n`) });
  await eventually(async () =>
    expect([await traces("old_"), await traces(".old."), await traces("Secret")]).toEqual([[], [], []]),
  );
  expect(await traces("==runs-")).toEqual([expect.stringMatching(/==runs-kept$/)]);
  await eventually(() => proxy.watches("secrets").length === 0);
  expect(await traces("kept_")).toEqual(
    expect.arrayContaining(kept.filter((name) => /^kept_|^control/.test(name))),
  );
  expect(await traces(`events.${sys.ns}.test_example_com.Widget.a`)).toHaveLength(1);

  const advised = /sluice forget (.*)/.exec(last.stdout)![1].split(" ");
  expect((await forget(advised, kube)).stdout).toContain("from 1 object.");
  expect(await forget(advised, kube)).toMatchObject({ code: 0, stdout: expect.stringContaining("from 0") });
  expect(await finalizers(a)).toEqual([FOREIGN]);
  expect(await finalizers(c)).toEqual(["kube-sluice.dev/old"]);
});

it("says what is wrong with its arguments, also in an account that Sluice has never used", async () => {
  const env = { NATS_URL: (await startNats()).url, KUBECONFIG: cluster.kubeconfig };
  const cases: [string[], RegExp][] = [
    [["a.>"], /"a.>" is known here; known: none/],
    [["old", "--release-finalizers"], /give --kind/],
    [["old", "--release-finalizers", "--kind", "Widget"], /bad --kind/],
    [["old", "--kind", `${Widget.apiVersion}/Widget`], /needs --release-finalizers/],
  ];
  expect(await Promise.all(cases.map(([args]) => forget(args, env)))).toMatchObject(
    cases.map(([, message]) => ({ code: 2, stderr: expect.stringMatching(message) })),
  );
});
