// `sluice run --with-forwarder on`.
import { expect, it } from "vitest";
import { admin, ECHO, eventually, system, Widget } from "../support/index.js";
import { MONITORED, monitorOf } from "../support/monitor.js";

it("needs no other process, and its replicas stand by for each other", async () => {
  const sys = await system({ ...MONITORED, SLUICE_WITH_FORWARDER: "on" });
  async function reconciles(text: string) {
    await sys.widget("a", { text });
    await eventually(
      async () => (await admin.get({ ...Widget, namespace: sys.ns, name: "a" })).status?.text === text,
    );
  }
  const first = sys.worker(ECHO);
  await reconciles("one");
  const monitor = await monitorOf(first);
  await monitor.answers("/readyz", 200);
  await eventually(async () =>
    expect(await monitor.metrics()).toMatchObject({
      sluice_nats_up: 1,
      "sluice_grants{controller=echo,state=synced}": 2,
      "sluice_function_replicas{controller=echo}": 1,
    }),
  );
  await sys.worker(ECHO).waitForLog(/^serving$/);
  expect((await first.stop()).code).toBe(0);
  await reconciles("two");

  const refused = sys.worker(ECHO, { SLUICE_IDLE_EXIT: "1m" });
  expect((await refused.exited).code).toBe(2);
  expect(refused.stderr).toContain("--with-forwarder");
});
