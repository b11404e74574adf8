// A worker dies or freezes in the middle of a run.
import { expect, it } from "vitest";
import { admin, ConfigMap, eventually, functionFile, gates, system } from "../support/index.js";

/** A first replica that is stuck in its run of "held", and a second that serves beside it. */
async function stuckInARun() {
  const [sys, gate] = [await system(), gates()];
  const file = functionFile(`${gate.source}
    export default defineFunction({
      name: "holder",
      for: Widget,
      async reconcile({ metadata: { name }, spec }, ctx) {
        const child = { ...ConfigMap, metadata: { name } };
        const write = () => ctx.apply({ ...child, data: { pid: String(process.pid) } });
        if (process.env.STUCK_AT === name) {
          await gate(ctx, name);
          const aborted = ctx.signal.aborted;
          const writes = await Promise.allSettled([write(), ctx.patch(child, { data: { pid: "late" } }), ctx.delete(child)]);
          ctx.log.info({ aborted, refusals: writes.map(({ reason }) => reason?.message) }, "went on");
        } else {
          await write();
        }
        return { status: { ...spec, pid: process.pid } };
      },
    });`);
  const held = await sys.widget("held", { round: 1 });
  const { worker: first } = await sys.start(file, { STUCK_AT: "held" });
  await first.waitForLog("at gate held");
  const second = sys.worker(file);
  await second.waitForLog("serving");
  const takenOver = (round) =>
    eventually(async () => expect((await admin.get(held)).status).toMatchObject({ round, pid: second.pid }));
  return { sys, gate, first, second, takenOver };
}

it("guarantee 2: a frozen worker loses its lease, and wakes to an aborted signal and a ctx that will not write", async () => {
  const { sys, gate, first, second, takenOver } = await stuckInARun();
  first.signal("SIGSTOP");
  await sys.widget("held", { round: 2 });
  await takenOver(2);

  gate.open("held");
  first.signal("SIGCONT");
  expect(await first.waitForLog("went on")).toMatchObject({
    aborted: true,
    refusals: Array(3).fill(expect.stringContaining("the lease was lost")),
  });
  await first.waitForLog("cut short");
  await sys.idle();
  await takenOver(2);
  const child = await admin.get({ ...ConfigMap, name: "held", namespace: sys.ns });
  expect(child.data).toEqual({ pid: `${second.pid}` });

  await second.stop();
  await sys.widget("afterwards");
  await first.waitForLog(({ msg, object }) => msg === "reconciled" && object.endsWith("/afterwards"));
});

it("guarantee 3: a killed replica's keys are taken over, and other keys go on", async () => {
  const { sys, first, second, takenOver } = await stuckInARun();
  await first.stop("SIGKILL");
  const others = ["a", "b", "c", "d", "e"];
  await Promise.all(others.map((name) => sys.widget(name)));
  await takenOver(1);
  await eventually(() => sys.runs().length === 6);
  const ran = second.logsMatching("reconciled").map(({ object }) => object.split("/")[1]);
  expect(ran.sort()).toEqual([...others, "held"]);
});
