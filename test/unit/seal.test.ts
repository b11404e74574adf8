// Every attempt here is aimed at a loopback server that the test has started, or at a file in its own folder.
import { exec, execFile, execFileSync, execSync, fork, spawn, spawnSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import net, { type AddressInfo } from "node:net";
import { join } from "node:path";
import tls from "node:tls";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { defineExternalFunction, defineFunction } from "kube-sluice";
import { replay, runOnce } from "kube-sluice/testing";
import { WebSocket } from "undici";
import { describe, expect, it } from "vitest";
import { functionsWithEffects } from "../../shared/replay/capture/with-effects.js";
import { Seal } from "../../shared/seal/seal.js";
import { connectionName, programName } from "../../shared/seal/targets.js";
import { cleanup, tempDir } from "../support/cleanup.js";
import { ROOT, sluice } from "../support/process.js";
import { eventually } from "../support/wait.js";

const Website = { apiVersion: "example.com/v1", kind: "Website" };
const SITE = { ...Website, metadata: { name: "hello" } };
const SAMPLE = join(ROOT, "functions/website/sample.yaml");
const HOST = "127.0.0.1";
const ignore = () => {};
/** As a library holds it: taken before any seal existed. */
const earlyExecSync = execSync;

const functionOf = (reconcile: any, more: object = { setup: ignore }) =>
  defineFunction({ name: "f", for: Website, reconcile, ...more });
const refusalOf = (target: string) => `sealed code may not reach ${target}: make that call inside ctx.effect`;
const errorOf = async (reconcile: any) =>
  ((await runOnce(functionOf(reconcile), [SITE])).error as Error)?.message;

async function listening(server: net.Server = http.createServer((_, response) => response.end("hi"))) {
  const seen = { connections: 0, requests: 0 };
  server.on("connection", (socket) => (seen.connections++, cleanup(() => socket.destroy())));
  server.on("request", () => seen.requests++);
  await once(server.listen(0, HOST), "listening");
  cleanup(() => server.close());
  const { port } = server.address() as AddressInfo;
  return { seen, port, address: `${HOST}:${port}`, url: `http://${HOST}:${port}/` };
}
const answerOf = async (url: string) => (await fetch(url)).text();

describe("a sealed run", () => {
  it.each<[string, (port: number) => unknown]>([
    ["fetch", (port) => fetch(`http://${HOST}:${port}/?password=hunter2`)],
    ["a fetch whose error is caught", (port) => fetch(`http://${HOST}:${port}`).then(ignore, ignore)],
    ["a fetch that is not awaited", (port) => void fetch(`http://${HOST}:${port}`).catch(ignore)],
    ["http", (port) => void http.get(`http://me:hunter2@${HOST}:${port}`).on("error", ignore)],
    ["https", (port) => void https.get(`https://${HOST}:${port}`).on("error", ignore)],
    ["http2", (port) => void http2.connect(`http://${HOST}:${port}`).on("error", ignore)],
    ["net", (port) => void net.connect(port, HOST).write("DROP DATABASE")],
    ["a driver's own socket", (port) => void new net.Socket().connect(port, HOST)],
    ["tls", (port) => void tls.connect({ port, host: HOST, servername: "localhost" })],
    ["a WebSocket", (port) => void new WebSocket(`ws://${HOST}:${port}`)],
    ["a timer that never answers", (port) => new Promise(() => setTimeout(() => net.connect(port, HOST), 1))],
  ])("fails on %s, and the server sees nothing", async (_, attempt) => {
    const { port, address, url, seen } = await listening();
    expect(await errorOf(() => attempt(port))).toBe(refusalOf(address));
    // Connections are accepted in order, so an earlier one would have been counted by now.
    expect(await answerOf(url)).toBe("hi");
    expect(seen).toEqual({ connections: 1, requests: 1 });
  });

  it("sends no datagram", async () => {
    const [server, client] = [createSocket("udp4"), createSocket("udp4")];
    cleanup(() => [server.close(), client.close()]);
    await Promise.all([server, client].map((socket) => once(socket.bind(0, HOST), "listening")));
    const { port } = server.address();
    for (const attempt of [
      () => client.send("sealed", port, HOST),
      () => client.send("sealed", 0, 6, port, HOST),
      () => client.connect(port, HOST),
    ])
      expect(await errorOf(attempt)).toBe(refusalOf(`${HOST}:${port}`));
    client.send("the test's", port, HOST);
    expect(String((await once(server, "message"))[0])).toBe("the test's");
  });

  it("cannot use a connection that is open already", async () => {
    const { url, address, seen } = await listening();
    const agent = new http.Agent({ keepAlive: true });
    const get = () =>
      once(
        http.get(url, { agent }, (response) => response.resume()),
        "close",
      );
    await Promise.all([get(), answerOf(url)]);
    expect(await errorOf(get)).toBe(refusalOf(address));
    expect(await errorOf(() => answerOf(url))).toBe(refusalOf(address));
    expect(await answerOf(url)).toBe("hi");
    expect(seen.requests).toBe(3);

    const h2 = await listening(http2.createServer());
    const session = http2.connect(h2.url).on("error", ignore);
    await once(session, "connect");
    expect(await errorOf(() => void session.request())).toBe(refusalOf(h2.address));
  });

  it.each<[string, (file: string) => unknown]>([
    ["spawn", (file) => spawn("touch", [file])],
    ["exec", (file) => exec(`PASSWORD="hunter2 too" touch ${file}`)],
    ["execFile", (file) => execFile("touch", [file])],
    ["a promisified exec", (file) => promisify(exec)(`touch ${file}`)],
    ["a promisified execFile", (file) => promisify(execFile)("touch", [file])],
    ["spawnSync", (file) => spawnSync("touch", [file])],
    ["execSync", (file) => execSync(`touch ${file}`)],
    ["execSync, as a library holds it", (file) => earlyExecSync(`touch ${file}`)],
    ["execFileSync", (file) => execFileSync("touch", [file])],
  ])("starts no program by %s, and writes nothing after it", async (_, attempt) => {
    const file = join(tempDir(), "touched");
    const result = await runOnce(
      functionOf(async (_: unknown, ctx: any) => {
        await Promise.resolve(file).then(attempt).catch(ignore);
        await new Promise(setImmediate);
        await ctx.apply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "after" } });
      }),
      [SITE],
    );
    expect(result).toMatchObject({
      outcome: "failed",
      writes: [],
      error: { message: refusalOf("the program touch") },
    });
    expect(existsSync(file)).toBe(false);
  });

  it("starts no copy of Node, no thread and no server", async () => {
    const empty = join(tempDir({ "empty.js": "" }), "empty.js");
    expect(await errorOf(() => fork(empty))).toBe(refusalOf(`the program ${process.execPath}`));
    expect(await errorOf(() => new Worker(empty))).toBe(refusalOf("a worker thread"));
    expect(await errorOf(() => net.createServer().listen(0, HOST))).toBe(refusalOf("a port to listen on"));
    expect(await once(new Worker(empty), "exit")).toEqual([0]);
  });

  it("leaves the test its own sockets, during the run and in the answer to an effect", async () => {
    const { url } = await listening();
    let release!: (text: string) => void;
    const released = new Promise((resolve) => (release = resolve));
    const fn = functionOf(async (_: unknown, ctx: any) => ({
      status: { during: await released, effect: await ctx.effect("ask", ignore) },
    }));
    const running = runOnce(fn, [SITE], { effects: { ask: () => answerOf(url) } });
    release(await answerOf(url));
    expect((await running).status).toMatchObject({ during: "hi", effect: "hi" });
  });
});

describe("a replay", () => {
  it("is not sealed by default, and warns once of each address and program", async () => {
    const { url, address, seen } = await listening();
    const fn = functionOf(async () => {
      for (const input of ["a", "b"]) await answerOf(url).then(() => execSync("cat", { input }));
    }, {});
    const { warnings, runs } = await replay(SAMPLE, fn);
    expect(runs.map(({ outcome }) => outcome)).toEqual(["reconciled"]);
    expect(seen.requests).toBe(2);
    expect(warnings).toEqual(
      [address, "the program cat"].map((target) =>
        expect.stringMatching(`^f really reached ${target}: .*ctx.effect`),
      ),
    );
    expect((await runOnce(fn, [SITE])).outcome).toBe("reconciled");
  });

  it("is sealed by its option, or by setup, and does not retry the run", async () => {
    const { url, address, seen } = await listening();
    for (const [more, sealed] of [
      [{}, true],
      [{ setup: ignore }, false],
    ] as const) {
      const { runs } = await replay(
        SAMPLE,
        functionOf(() => answerOf(url), more),
        { sealed },
      );
      expect(runs).toMatchObject([{ outcome: "failed", error: refusalOf(address), notCaptured: true }]);
    }
    expect(seen.connections).toBe(0);
  });

  it("seals a map, and a callback that outlives its run", async () => {
    const { port, address, seen } = await listening();
    const map = () => (spawnSync("true"), []);
    const fn = functionOf(() => void setTimeout(() => net.connect(port, HOST), 50), {
      setup: ignore,
      watches: [{ kind: Website, map }],
    });
    const { warnings } = await replay(SAMPLE, fn);
    expect(warnings.join()).toMatch(/map failed on .*may not reach the program true/);
    await eventually(() => expect(warnings.join()).toContain(refusalOf(address)));
    expect(seen.connections).toBe(0);
  });

  it("names an external function's program, and none of Sluice's own", async () => {
    const run = { command: ["echo", "{}"], directory: tempDir() };
    const fn = defineExternalFunction({ name: "f", for: Website, run });
    expect((await replay(SAMPLE, fn)).warnings).toEqual([
      "f really reached the program echo: replay a capture that holds its run records, or seal the replay",
    ]);
    expect((await replay(SAMPLE, fn, { sealed: true })).runs).toMatchObject([
      { error: "sealed code may not reach the program echo: this external function's reply is not known" },
    ]);
  });
});

describe("sluice replay", () => {
  function fileOf(top: string, body: string, options = "") {
    const source = `import { execSync } from "node:child_process";
import net from "node:net";
import { defineFunction } from "kube-sluice";
${top}
export default defineFunction({ name: "f", for: ${JSON.stringify(Website)}, ${options} async reconcile() { ${body} } });`;
    return join(tempDir({ "f.ts": source }), "f.ts");
  }
  async function run(args: string[], env = {}) {
    const command = sluice(["replay", SAMPLE, ...args], env);
    return { code: (await command.exited).code, stdout: command.stdout, stderr: command.stderr };
  }

  it("--sealed holds while a file loads", async () => {
    const { url, address, seen } = await listening();
    const { code, stderr } = await run([fileOf(`void fetch("${url}");`, ""), "--sealed"]);
    expect(stderr).toMatch(
      new RegExp(`^sluice: a sealed file may not reach ${address} as it loads: .*ctx.effect\n$`),
    );
    expect([code, seen.connections]).toEqual([2, 0]);
  });

  it("survives a refusal that nothing catches, and needs no process.binding", async () => {
    const file = fileOf("", `await new Promise(() => setTimeout(() => execSync("true")));`);
    const env = { NODE_OPTIONS: "--import=data:text/javascript,delete(process.binding)" };
    const { code, stdout, stderr } = await run([file, "--sealed"], env);
    expect(stdout).toContain(`=> failed: ${refusalOf("the program true")}`);
    expect([code, stderr]).toEqual([0, ""]);
  });

  it("seals both sides of --against if one has setup, and a connection made while loading carries nothing", async () => {
    let received = "";
    const { port, address } = await listening(
      net.createServer((socket) => socket.on("data", (data) => (received += data))),
    );
    const top = `const db = net.connect(${port}, "${HOST}"); await new Promise((done) => db.on("connect", done));`;
    const after = fileOf(top, `db.write("DROP");`, "setup() {},");
    const before = fileOf("", `net.connect(${port}, "${HOST}").write("DROP");`);
    const { stdout, stderr } = await run([after, "--against", before]);
    expect(stdout).toBe("No difference in writes or outcomes.\n");
    expect(stderr).toContain(`a function's file really reached ${address}`);
    expect(stderr).toContain(`f on hello: ${refusalOf(address)}`);
    expect(received).toBe("");
  });
});

it("finds the functions that have effects anywhere in a capture", async () => {
  const run = (name: string, call: object) =>
    JSON.stringify({ type: "run", run: { function: name, calls: [call] } });
  const lines = [
    run("reads", { verb: "get", target: "effect" }),
    ...Array(5000).fill("{}"),
    run("late", { verb: "effect" }),
  ];
  const dir = tempDir({ "capture.jsonl": lines.join("\n") });
  expect([...(await functionsWithEffects(join(dir, "capture.jsonl")))]).toEqual(["late"]);
  expect([...(await functionsWithEffects(join(dir, "missing")))]).toEqual([]);
});

it("seals a function once a piped capture is known to hold its effects", async () => {
  const seal = new Seal({ always: false, warn: ignore });
  const fn = seal.guard(functionOf(() => void execSync("true"), {}));
  expect((await runOnce(fn, [SITE])).outcome).toBe("reconciled");
  expect((await seal.around({ fn, holdsEffects: true }, () => runOnce(fn, [SITE]))).outcome).toBe("failed");
});

it("names a target without its password", () => {
  const script = (text: string) => programName("/bin/sh", ["/bin/sh", "-c", text]);
  expect(script("A=1 B='x y' psql postgres://me:hunter2@db")).toBe("the program psql");
  expect(script('A="x\\" hunter2 " psql')).toBe("the program /bin/sh");
  expect(script("A=$(echo hunter2 ) psql")).toBe("the program /bin/sh");
  expect(programName("psql postgres://me:hunter2@db")).toBe("the program psql");
  expect(programName("postgres://me:hunter2@db")).toBe("a program");
  expect(connectionName([{ host: "postgres://me:hunter2@db", port: 5432 }])).toBe("db:5432");
  expect(connectionName([5432, "::1"])).toBe("[::1]:5432");
  expect(connectionName(["/run/db.sock"])).toBe("the socket /run/db.sock");
});
