// The commands of a person on call, and the forwarder's metrics, on real processes. test/timing/on-call.test.ts has
// what pauses and retries do.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import {
  admin,
  ConfigMap,
  ECHO,
  eventually,
  functionFile,
  natsClient,
  sluice,
  system,
  tempDir,
  Widget,
} from "../support/index.js";
import { MONITORED, monitorOf } from "../support/monitor.js";

async function run({ nats }, args: string[], cwd?: string) {
  const command = sluice(args, { NATS_URL: nats.url }, { cwd });
  return { ...(await command.exited), stdout: command.stdout, stderr: command.stderr };
}

const FLAGGED = `
export default defineFunction({
  name: "echo",
  for: Widget,
  backoff: { first: "1h", max: "1h" },
  condition: "Reconciled",
  async reconcile({ spec: { text } }, ctx) {
    if (!(await ctx.get(ConfigMap, { name: "mended" }))) throw new Error("the outside system is \\x1b[31mdown");
    return { status: { text } };
  },
});`;

it("a failure is seen with kubectl, status and metrics, and pause, resume and retry act on it", async () => {
  const sys = await system();
  const { forwarder, worker } = await sys.start(FLAGGED, MONITORED);
  const { metrics } = await monitorOf(forwarder);
  const shows = (wanted: object) =>
    eventually(async () =>
      expect(await metrics()).toMatchObject(
        Object.fromEntries(
          Object.entries(wanted).map(([name, value]) => [`sluice_function_${name}{controller=echo}`, value]),
        ),
      ),
    );
  const watch = sluice(["status", "--watch"], { NATS_URL: sys.nats.url });
  const ref = { ...Widget, namespace: sys.ns, name: "a" };
  const reasons = async () =>
    (await admin.list({ apiVersion: "v1", kind: "Event" }, sys.ns)).map(({ reason }) => reason).sort();
  await sys.widget("a", { text: "one" });
  await shows({ failing_keys: 1, paused_keys: 0, replicas: 1, backlog: 0 });
  expect(await reasons()).toEqual(["RunFailed"]);
  expect((await admin.get(ref)).status.conditions).toMatchObject([{ type: "Reconciled", status: "False" }]);
  await watch.waitForOutput(
    /RUNS\/S +ERRORS\/S +BACKLOG +OLDEST +FAILING +PAUSED +REPLICAS +REVISIONS\necho +\S+ +\S+ +\S+ +0 +- +1 +0 +1 +\S+\(1\)/,
  );
  expect(watch.output).not.toContain("\x1b");
  expect((await watch.stop("SIGINT")).code).toBe(0);

  await admin.apply({ ...ConfigMap, metadata: { name: "mended", namespace: sys.ns } });
  expect((await run(sys, ["pause", "echo", "-n", sys.ns])).stdout).toContain(
    `Paused echo in ${sys.ns}, which holds 1 key.`,
  );
  await shows({ failing_keys: 0, paused_keys: 1, paused: 1 });
  const [held, unknown, outside] = await Promise.all([
    run(sys, ["retry", "echo", `${sys.ns}/a`, "--json"]),
    run(sys, ["pause", "ecoh"]),
    run(sys, ["pause", "echo", "-n", "elsewhere"]),
  ]);
  expect(JSON.parse(held.stdout)).toMatchObject({ v: 1, command: "retry", keys: 0, stillPaused: 1 });
  expect(unknown).toMatchObject({ code: 2, stderr: 'sluice: there is no function "ecoh"; there are echo\n' });
  expect(outside).toMatchObject({ code: 2, stderr: "sluice: elsewhere is outside the scope of echo\n" });
  expect((await run(sys, ["resume", "echo"])).stdout).toContain("Resumed echo, with 1 key to catch up.");
  await eventually(async () => expect(await reasons()).toEqual(["Recovered", "RunFailed"]));
  expect((await admin.get(ref)).status).toMatchObject({ text: "one", conditions: [{ status: "True" }] });

  const { connection } = await natsClient(sys.nats.url);
  const body = JSON.stringify({ namespace: sys.ns, name: "a", by: "billing" });
  expect((await connection.request("sluice.retry.echo", body, { timeout: 60_000 })).json()).toMatchObject({
    v: 1,
    keys: 1,
  });
  await worker.waitForLog(({ why }) => why === "billing asked for a retry");
  await forwarder.waitForLog(
    ({ command, by, object }) => command === "retry" && by === "billing" && object === "a",
  );

  await worker.stop();
  await sys.widget("a", { text: "two" });
  await shows({
    replicas: 0,
    backlog: expect.toSatisfy((count) => count > 0),
    oldest_wait_seconds: expect.toSatisfy((age) => age > 0),
  });
  await forwarder.stop();
  expect((await run(sys, ["pause", "echo"])).stdout).toContain("Paused echo,");
  expect((await run(sys, ["status"])).stdout).toMatch(/paused: all keys, by \S+ at \d{4}-/);
});

it("explain --history lists the runs, names a fight, and its last lines replay the key", async () => {
  const sys = await system();
  const file = functionFile(
    ECHO.replace("owns:", 'condition: "Reconciled", owns:').replace(
      "await ctx.apply",
      "await ctx.get(ConfigMap, { name }); $&",
    ),
  );
  await sys.start(file);
  await sys.widget("a", { text: "ours" });
  await sys.widget("a-other", { text: "calm" });
  const child = { ...ConfigMap, metadata: { name: "a", namespace: sys.ns } };
  for (let round = 0; round < 4; round++) {
    await sys.idle();
    await admin.request(
      "PATCH",
      `/api/v1/namespaces/${sys.ns}/configmaps/a?fieldManager=argocd&force=true`,
      { ...child, data: { text: "theirs" } },
      "application/apply-patch+yaml",
    );
  }
  await sys.idle();

  const explain = (...more: string[]) =>
    run(sys, ["explain", "widget/a", "-n", sys.ns, "--history", ...more]);
  const { stdout } = await eventually(async () => {
    const explained = await explain();
    expect(explained.stdout).toContain(
      `Fight: data.text of ConfigMap ${sys.ns}/a was changed back by manager argocd, 4 times in`,
    );
    return explained;
  });
  expect(stdout).toMatch(/reconciled +.* +ConfigMap a, the primary\n/);
  expect(stdout.match(/reconciled +ConfigMap a changed +ConfigMap a\n/g)).toHaveLength(4);
  expect(stdout).not.toContain("a-other");
  expect(JSON.parse((await explain("--json")).stdout)).toMatchObject({
    v: 1,
    teams: [{ functions: [{ history: { fights: [{ field: "data.text", manager: "argocd", times: 4 }] } }] }],
  });

  const cwd = tempDir();
  const [record, replay] = stdout
    .trim()
    .split("\n")
    .slice(-2)
    .map((line) => line.trim().replace("FILE", file).split(" ").slice(1));
  expect((await run(sys, record!, cwd)).code).toBe(0);
  expect(existsSync(join(cwd, "a.jsonl.gz"))).toBe(true);
  const replayed = await run(sys, replay!, cwd);
  expect(replayed).toMatchObject({ code: 0, stdout: expect.stringContaining(`${sys.ns}/a`) });
  expect(replayed.stdout).not.toContain("a-other");
});
