// The watchdog's real thread, under real blocks and exits. test/timing/crashes.test.ts has the backoff and its times.
import { expect, it } from "vitest";
import { sluice } from "../support/process.js";
import { system } from "../support/system.js";
import { eventually } from "../support/wait.js";

const RISKY = `
import { execSync } from "node:child_process";
import { EventEmitter } from "node:events";
const client = new EventEmitter();
setInterval(() => client.emit("tick"), 100);
const DEEDS = {
  shared: () => new Promise(() => client.once("tick", () => { throw new Error("untraced"); })),
  exec: () => execSync("sleep 6"),
  work: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400),
  wait: () => sleep(3000),
  loop: async () => { for (;;) await null; },
  exit: () => new Promise(() => setTimeout(() => process.exit(3), 10)),
  callback: () => new Promise(() => setTimeout(() => { throw new Error("from a timer"); }, 10)),
  late: () => void setTimeout(() => { throw new Error("after the run"); }, 200),
};
export default defineFunction({
  name: "risky",
  for: Widget,
  async reconcile({ spec: { text } }, ctx) {
    ctx.log.info("began");
    await sleep(50);
    await DEEDS[text]?.();
    return { status: { text } };
  },
});`;

async function inspect(sys, ...args: string[]) {
  const command = sluice([...args, "--json"], { NATS_URL: sys.nats.url });
  await command.exited;
  return JSON.parse(command.stdout).teams[0].functions[0];
}

it("loses no lease to synchronous code, and answers its probes meanwhile", async () => {
  const sys = await system();
  sys.forwarder();
  const worker = sys.worker(RISKY, { SLUICE_METRICS_ADDRESS: "127.0.0.1:0" });
  const { address } = await worker.waitForLog("metrics and probes are up");
  const names = ["wait", ...Array(12).fill("work"), "exec"].map((text, n) => [`${text}-${n}`, text]);
  await Promise.all(names.map(([name, text]) => sys.widget(name, { text })));

  const probe = async () => {
    const answer = await fetch(`http://${address}/healthz`);
    return `${answer.status} ${await answer.text()}`;
  };
  await eventually(async () =>
    /^200 ok\n\[degraded\] blocked by synchronous code for [5-9] s/.test(await probe()),
  );
  await eventually(() => sys.runs().length === names.length);
  await sys.idle();
  expect(worker.logsMatching("began")).toHaveLength(names.length);
  expect(worker.logsMatching(/cut short|failed/)).toEqual([]);
});

it("fails the run whose callback throws, and not the process", async () => {
  const sys = await system();
  const { worker } = await sys.start(RISKY);
  await Promise.all(["callback", "late", "shared", "fine"].map((text) => sys.widget(text, { text })));
  expect((await eventually(() => sys.runs("callback")[1])).msg).toBe("failed: from a timer");
  expect((await worker.waitForLog("a callback threw: after the run")).object).toBe(`${sys.ns}/late`);
  expect([...sys.runs("late"), ...sys.runs("fine")].map(({ msg }) => msg)).toEqual([
    "reconciled",
    "reconciled",
  ]);
  await worker.waitForLog("a callback threw: untraced");
  await sys.widget("later");
  await eventually(() => sys.runs("later")[0]);
});

it.each([
  ["exit", { code: 3 }, "its run ended its worker with exit code 3"],
  ["loop", { signal: "SIGKILL" }, "its run blocked its worker for over 1 s"],
])("blames a run that does %s, and none beside it", async (text, exit, cause) => {
  const sys = await system({ SLUICE_BLOCK_TIMEOUT: "1s" });
  const { worker } = await sys.start(RISKY);
  await sys.widget("neighbour", { text: "wait" });
  await worker.waitForLog("began");
  await sys.widget("poison", { text });
  expect(await worker.exited).toMatchObject(exit);
  expect(worker.logsMatching(cause)).toMatchObject([{ function: "risky", object: `${sys.ns}/poison` }]);

  const [{ failing }, { key }] = await Promise.all([
    inspect(sys, "status"),
    inspect(sys, "explain", "widget/poison", "-n", sys.ns),
  ]);
  expect(failing.keys).toMatchObject([{ name: "poison", failures: 1, error: cause }]);
  expect(key.obstacles).toContainEqual({ code: "crashing", message: `it is backed off: ${cause}` });
});
