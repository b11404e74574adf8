// With no worker, all that needs one shows as consumer lag, and nothing else does.
import { rmSync } from "node:fs";
import { expect, it } from "vitest";
import { admin, ConfigMap, consistently, eventually, functionFile } from "../support/index.js";
import { namespace, natsClient, sluice, startNats, system } from "../support/index.js";
import { lagOf, scaler } from "../support/scaler.js";

const CLEAN_EXIT = { code: 0, signal: null };
const IDLE = { SLUICE_IDLE_EXIT: "300ms" };

const timed = (name = "timed", version = "1") => `
export default defineFunction({
  name: "${name}",
  version: "${version}",
  for: Widget,
  owns: [ConfigMap],
  async reconcile({ metadata: { name }, spec: { text = "", again } }, ctx) {
    await ctx.apply({ ...ConfigMap, metadata: { name }, data: { text } });
    return { requeueAfter: again };
  },
});`;

async function monitored() {
  const nats = await startNats({ monitor: true });
  const sys = await system({ NATS_URL: nats.url });
  async function functions() {
    const status = sluice(["status", "--json"], { NATS_URL: nats.url });
    await status.exited;
    return JSON.parse(status.stdout).teams[0].functions;
  }
  return { ...sys, nats, functions, lag: (triggers) => lagOf(nats.monitorUrl!, triggers) };
}

it("has lag for events and due timers and none for pending ones, also after NATS is wiped", async () => {
  const sys = await monitored();
  const file = functionFile(timed());
  const textOf = async (name) => (await admin.get({ ...ConfigMap, name, namespace: sys.ns })).data.text;
  const { worker } = await sys.start(file, IDLE);
  expect(await worker.exited).toEqual(CLEAN_EXIT);
  const [{ subscription, consumers }] = await sys.functions();
  expect(subscription).toMatch(/^timed_[\w-]{10}$/);
  expect(consumers.map(({ stream, name }) => `${stream} ${name.replace(subscription, "")}`)).toEqual([
    expect.stringMatching(/^EVENTS _Widget_[\w-]{6}$/),
    expect.stringMatching(/^EVENTS _ConfigMap_[\w-]{6}$/),
    ...["WORK _fresh", "WORK _busy", "WORK _bulk"],
  ]);
  const lag = () => sys.lag(consumers);
  expect(await lag()).toBe(0);

  const keda = scaler(lag, () => sys.worker(file, IDLE));
  const atZero = () => eventually(async () => !keda.started.at(-1)!.running && (await lag()) === 0);
  await sys.widget("hourly", { text: "one", again: "1h" });
  await eventually(async () => (await textOf("hourly")) === "one");
  await atZero();
  const { subjects } = await natsClient(sys.nats.url);
  expect(await subjects("TIMERS")).toHaveLength(1);
  await consistently(async () => expect(await lag()).toBe(0), 500);

  await sys.nats.stop();
  rmSync(sys.nats.storeDir, { recursive: true });
  await sys.widget("hourly", { text: "wiped", again: "1h" });
  await sys.nats.start();
  await eventually(async () => (await textOf("hourly")) === "wiped");
  await atZero();
  await keda.stop();
  for (const { exited } of keda.started) expect(await exited).toEqual(CLEAN_EXIT);

  await sys.widget("soon", { again: "2s" });
  await eventually(async () => (await lag()) > 0);
  expect(await sys.worker(file, IDLE).exited).toEqual(CLEAN_EXIT);
  await eventually(async () =>
    expect(await subjects("WORK")).toEqual([expect.stringMatching(/soon.timer$/)]),
  );
  expect(await lag()).toBe(1);
});

it("keeps waiting retries and requeues off the consumers, so they hold up no other key", async () => {
  const [sys, other] = [await system(), await namespace()];
  await sys.start(
    `export default defineFunction({
      name: "stuck",
      for: Widget,
      reconcile({ spec }) {
        if (spec.fail) throw new Error("no");
        return { requeueAfter: spec.again };
      },
    });`,
    { WATCH_NAMESPACE: `${sys.ns},${other}` },
  );
  const { manager } = await natsClient(sys.nats.url);
  for (const { name } of await manager.consumers.list("WORK").next())
    await manager.consumers.update("WORK", name, { max_ack_pending: 2 });
  const waiting = { a: { fail: true }, b: { fail: true }, c: { again: "1h" }, d: { again: "1h" } };
  for (const [name, spec] of Object.entries(waiting)) await sys.widget(name, spec);
  await eventually(() => Object.keys(waiting).every((name) => sys.runs(name).length > 0));
  await sys.widget("healthy");
  await sys.widget("healthy", {}, { namespace: other });
  await eventually(() => sys.runs("healthy").length === 2);
});
