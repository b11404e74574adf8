// What `forward` and `run` say when something is wrong, and that they go on once it is put right.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { nkeys } from "nats";
import { expect, it, type TestContext } from "vitest";
import { INIT } from "../../infra/cli/process-one.js";
import { cacheDir } from "../../shared/util/cache-dir.js";
import {
  admin,
  cleanup,
  ROOT,
  cluster,
  consistently,
  ECHO,
  eventually,
  freePort,
  functionFile,
} from "../support/index.js";
import { kubeconfigFor, sluice, startNats, system, tcpProxy, tempDir, Widget } from "../support/index.js";

const warnings = (process) => process.logsMatching(({ level }) => level >= 40).map(({ msg }) => msg);

it("exits 2 with one line that names a bad file, flag or variable", async () => {
  const dir = tempDir({
    "syntax.ts": "export default {{",
    "none.ts": "export const a = 1;",
    seed: "hunter2",
  });
  const good = functionFile(ECHO);
  const base = { KUBECONFIG: cluster.kubeconfig, NATS_URL: `nats://127.0.0.1:${await freePort()}` };
  const cases: [string[], object, RegExp][] = [
    [["run", "missing.ts"], {}, /missing\.ts: no such file/],
    [["run", "syntax.ts"], {}, /syntax error at .*syntax\.ts:1/],
    [["run", "none.ts"], {}, /none\.ts: it has no default export/],
    [["run", good, "--concurrency", "0"], {}, /--concurrency.*"0"/],
    [["run", good], { NATS_URL: "nats://u:hunter2#@127.0.0.1" }, /NATS URL/],
    [["run", good], { WATCH_NAMESPACE: "a,B" }, /WATCH_NAMESPACE.*"B"/],
    [["forward", "--nats-ulr=nats://u:hunter2@127.0.0.1"], {}, /unknown option '--nats-ulr/],
    [["forward"], { SLUICE_WATCH_TIMEOUT: "soon" }, /SLUICE_WATCH_TIMEOUT.*"soon"/],
    [["forward"], { NATS_NKEY: "seed" }, /seed is not a NATS nkey file/],
    [["forward"], { KUBECONFIG: "absent" }, /absent/],
    [["status"], { SLUICE_TEAMS: "absent.yaml" }, /absent\.yaml/],
    [["explain", "widget/a"], { SLUICE_TEAMS: "absent.yaml" }, /absent\.yaml/],
  ];
  await Promise.all(
    cases.map(async ([args, env, message]) => {
      const process = sluice(args, { ...base, ...env }, { cwd: dir });
      expect((await process.exited).code, String(message)).toBe(2);
      expect(process.output).toMatch(/^sluice: .*\n$/);
      expect(process.stderr).toMatch(message);
      expect(process.output).not.toContain("hunter2");
    }),
  );
});

/** Runs `command` as process 1, as in a container. Skips the test where that is not allowed. */
async function asProcessOne(skip: TestContext["skip"], command: string[]) {
  const flags = ["--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"];
  skip(spawnSync("unshare", [...flags, "true"]).status !== 0, "needs a PID namespace");
  const env = { PATH: process.env.PATH, SLUICE_CACHE_DIR: cacheDir(process.env) };
  const outer = spawn("unshare", [...flags, ...command], { env, stdio: ["ignore", "pipe", "inherit"] });
  cleanup(() => outer.kill("SIGKILL"));
  const exited = once(outer, "exit");
  await once(outer.stdout, "data");
  const pid = Number(readFileSync(`/proc/${outer.pid}/task/${outer.pid}/children`, "utf8"));
  return { pid, exitCode: exited.then(([code]) => code) };
}

it("ends at a SIGTERM that comes while it loads, even as process 1", async ({ skip }) => {
  const file = functionFile(
    `console.log("loading"); await new Promise((end) => setTimeout(end, 600_000)); ${ECHO}`,
  );
  const main = join(ROOT, "dist/infra/cli/main.js");
  const { pid, exitCode } = await asProcessOne(skip, [process.execPath, main, "run", file]);
  process.kill(pid, "SIGTERM");
  expect(await exitCode).toBe(143);
});

it("has an init that collects orphans, passes SIGTERM on, and exits as the worker does", async ({ skip }) => {
  const worker = `
    const orphan = "/proc/" + parseInt(require("child_process").execSync("sleep 0.1 >/dev/null 2>&1 & echo $!"));
    process.on("SIGTERM", () => setTimeout(() => process.exit(7), 100));
    setInterval(() => require("fs").existsSync(orphan) || console.log("collected"), 20);`;
  const { pid, exitCode } = await asProcessOne(skip, [
    "sh",
    "-c",
    INIT,
    "init",
    process.execPath,
    "-e",
    worker,
  ]);
  process.kill(pid, "SIGTERM");
  expect(await exitCode).toBe(7);
});

it("says each fault of the API server and of NATS once, and works when they are put right", async () => {
  const [port, closed, apiPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const sys = await system({
    KUBECONFIG: await kubeconfigFor({ url: `https://127.0.0.1:${apiPort}` }),
    NATS_URL: [closed, port].map((each) => `nats://sluice:hunter2%2C@127.0.0.1:${each}`).join(),
  });
  await sys.widget("patient", { text: "hello" });
  const both = [sys.forwarder(), sys.worker(ECHO)];
  const said = [];
  async function bothSay(message) {
    said.push(expect.stringMatching(message));
    await Promise.all(both.map((process) => process.waitForLog(message)));
    await consistently(() => both.forEach((process) => expect(warnings(process)).toEqual(said)), 1100);
  }
  const login = (password) => `authorization { user: sluice, password: "${password}" }`;

  await bothSay(/no answer from the API server at https:\/\/127\.0\.0\.1/);
  await tcpProxy(cluster.url, apiPort);
  await bothSay(/cannot connect to NATS at 127\.0\.0\.1.*refused/i);
  let nats = await startNats({ port, config: login("another") });
  await bothSay(/refused, nor at 127\.0\.0\.1.* does not accept the credentials/);
  await nats.stop();
  nats = await startNats({ port, config: login("hunter2,"), jetstream: false });
  for (const process of both) {
    await process.waitForLog("has no JetStream");
    await consistently(() => expect(process.logsMatching("has no JetStream")).toHaveLength(1), 500);
  }
  await nats.stop();
  await startNats({ port, config: login("hunter2,") });

  await eventually(() => expect(sys.runs("patient")).toMatchObject([{ msg: "reconciled" }]));
  for (const process of both) {
    expect(await process.stop()).toMatchObject({ code: 0 });
    expect(process.output).not.toContain("hunter2");
  }
});

it.each(["forwarder", "worker"])("works with the %s started first, logged in by nkey", async (first) => {
  const user = nkeys.createUser();
  const nats = await startNats({ config: `authorization { users: [{ nkey: ${user.getPublicKey()} }] }` });
  const seed = join(tempDir({ seed: `\ufeff${Buffer.from(user.getSeed())}\r\n` }), "seed");
  const sys = await system({ NATS_URL: nats.url, NATS_NKEY: seed });
  await sys.widget("early", { text: "hello" });
  const starts = [
    () => sys.forwarder().waitForLog(/^active$/),
    () => sys.worker(ECHO).waitForLog(/^serving$/),
  ];
  for (const start of first === "worker" ? starts.toReversed() : starts) await start();
  await eventually(() => expect(sys.runs("early")).toMatchObject([{ msg: "reconciled" }]));
});

it("lets no name or error steer the terminal through a readable log", async () => {
  const sys = await system();
  const text = "A\x1b]0;title\x07\x1b[2J\x9b2J\r\b\x0e\f\vZ";
  await admin.create({ ...Widget, metadata: { name: "loud", namespace: sys.ns }, spec: { text } });
  sys.forwarder();
  const worker = sys.worker(
    `export default defineFunction({ name: "loud", for: Widget, reconcile({ spec: { text } }, ctx) {
      ctx.log.child({ object: text }).info({ [text]: text }, text);
      throw new Error(text);
    } });`,
    { LOG_FORMAT: "pretty", NO_COLOR: "1" },
  );
  await worker.waitForOutput(/failed: A.*title[^]*Z/);
  expect(worker.output.replaceAll("\n", "").match(/\p{Cc}/gu)).toBeNull();
});
