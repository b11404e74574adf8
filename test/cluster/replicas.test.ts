// A worker that is told to end, by a real signal.
import { expect, it } from "vitest";
import { admin, eventually, functionFile, gates, system } from "../support/index.js";

it("on SIGTERM finishes its runs and hands on the rest; after the drain time-out it hands on those too", async () => {
  const [sys, gate] = [await system(), gates()];
  const file = functionFile(`${gate.source}
    export default defineFunction({
      name: "slow",
      for: Widget,
      async reconcile({ metadata: { name } }, ctx) {
        if (process.env.STUCK_AT === name) await gate(ctx, name);
        return { status: { pid: process.pid } };
      },
    });`);
  const ranOn = (widget, { pid }) =>
    eventually(async () => expect((await admin.get(widget)).status.pid).toBe(pid));
  // What a list finds has a lane of its own, so "queued" is taken in while the one slot is in use.
  const running = await sys.widget("running");
  const { worker: first } = await sys.start(file, {
    STUCK_AT: "running",
    SLUICE_CONCURRENCY: "1",
    SLUICE_DRAIN_TIMEOUT: "10m",
  });
  await first.waitForLog("at gate running");
  const queued = await sys.widget("queued");
  const second = sys.worker(file, { STUCK_AT: "stuck", SLUICE_DRAIN_TIMEOUT: "1s" });
  await second.waitForLog("serving");
  first.signal("SIGTERM");
  await ranOn(queued, second);
  expect(first.running).toBe(true);
  gate.open("running");
  expect(await first.exited).toEqual({ code: 0, signal: null });
  await ranOn(running, first);

  const stuck = await sys.widget("stuck");
  await second.waitForLog("at gate stuck");
  const third = sys.worker(file);
  expect(await second.stop()).toEqual({ code: 0, signal: null });
  await ranOn(stuck, third);
  expect(sys.runs("running")).toHaveLength(1);
});
