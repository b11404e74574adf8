import { describe, expect, it } from "vitest";
import {
  admin,
  apiProxy,
  eventually,
  functionFile,
  laggingWatch,
  natsClient,
  system,
} from "../support/index.js";

describe("guarantee 4: a run reads its key's earlier writes", () => {
  /** Each run reports the ConfigMap's text as it finds it, and then does as the spec says. */
  const CODE = `
    export default defineFunction({
      name: "notes",
      for: Widget,
      owns: [ConfigMap],
      async reconcile({ spec }, ctx) {
        if (spec.skip) return { status: {} };
        const note = { ...ConfigMap, metadata: { name: "note" } };
        const found = (await ctx.get(ConfigMap, note.metadata))?.data.text ?? "nothing";
        if (spec.write) await ctx.apply({ ...note, data: { text: spec.write } });
        if (spec.remove) await ctx.delete(note);
        return { status: { found } };
      },
    });`;

  async function start() {
    const [sys, lag] = await Promise.all([system(), laggingWatch("configmaps")]);
    const file = functionFile(CODE);
    sys.forwarder({ KUBECONFIG: lag.kubeconfig });
    const worker = sys.worker(file);
    const { subjects } = await natsClient(sys.nats.url);
    await eventually(lag.watching);
    const cached = () =>
      eventually(async () => (await subjects("EVENTS")).some((name) => name.endsWith(".note")));
    async function found(spec) {
      const widget = await sys.widget("reader", spec);
      const { found } = await eventually(async () => {
        const { status } = await admin.get(widget);
        return status?.observedGeneration === widget.metadata.generation && status;
      });
      return found;
    }
    return { sys, lag, file, worker, cached, found };
  }

  it("while the watch lags, whatever the runs in between touched, and on another replica", async () => {
    const { sys, lag, file, worker, cached, found } = await start();
    lag.hold();
    expect(await found({ write: "one" })).toBe("nothing");
    expect(await found({ write: "two" })).toBe("one");
    await found({ skip: true });
    lag.deliver(1);
    await cached();
    expect(await found({ skip: false })).toBe("two");
    await found({ skip: true });
    expect(await found({ skip: false })).toBe("two");

    await worker.stop();
    sys.worker(file);
    expect(await found({ remove: true })).toBe("two");
    expect(await found({ skip: false })).toBe("nothing");
  });
});

it("guarantee 5: a function's own writes do not wake it, and a resync with nothing to change writes nothing", async () => {
  const [sys, proxy] = await Promise.all([system(), apiProxy()]);
  const file = functionFile(`
    const Service = { apiVersion: "v1", kind: "Service" };
    export default defineFunction({
      name: "busy",
      for: Widget,
      owns: [ConfigMap, Secret, Service],
      prune: true,
      async reconcile({ apiVersion, kind, metadata: { name }, spec }, ctx) {
        const metadata = { name };
        await ctx.apply({ apiVersion, kind, metadata: { name, annotations: { seen: "yes" } } });
        await ctx.apply({ ...ConfigMap, metadata: { name: name + spec.suffix } });
        await ctx.apply({ ...Secret, metadata, stringData: { password: "hunter2" } });
        await ctx.apply({ ...Service, metadata, spec: { clusterIP: "None", ports: [{ port: 80 }] } });
        await ctx.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata });
        ctx.condition({ type: "Ready", status: !spec.fail, reason: "Checked" });
        ctx.event({ reason: "Checked", message: "all is there" });
        if (spec.fail) throw new TerminalError("hopeless");
        return { status: { list: [1, 2], empty: {}, nothing: null } };
      },
      finalize() {},
    });`);
  sys.forwarder();
  const worker = sys.worker(file, { KUBECONFIG: proxy.kubeconfig });
  for (const [index, suffix] of ["a", "b"].entries()) {
    await sys.widget("good", { suffix });
    await sys.widget("bad", { suffix, fail: true });
    await eventually(() => sys.runs().length >= 2 * (index + 1));
    await sys.idle();
    expect(sys.runs()).toHaveLength(2 * (index + 1));
  }

  await worker.stop();
  proxy.clear();
  sys.worker(file, { KUBECONFIG: proxy.kubeconfig, SLUICE_RESYNC: "1s" });
  await eventually(() => ["good", "bad"].every((name) => sys.runs(name).length >= 4));
  expect(
    new Set(
      sys
        .runs()
        .slice(4)
        .map(({ why }) => why),
    ),
  ).toEqual(new Set(["resync"]));
  expect(proxy.writes().map(({ path }) => path)).toEqual([]);
});
