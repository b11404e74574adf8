// `sluice dev --inspect`, driven over the inspector's protocol as an editor would.
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { WebSocket } from "undici";
import { expect, it } from "vitest";
import { LEASE_MS } from "../../shared/protocol/timings.js";
import {
  admin,
  cleanup,
  cluster,
  ConfigMap,
  eventually,
  namespace,
  sluice,
  tempDir,
  Widget,
} from "../support/index.js";

/** Beyond a lease, an ack's wait, the function's time-out, and the wait before a worker is killed. */
const PAUSE_MS = Number(process.env.INSPECT_PAUSE_MS ?? LEASE_MS + 2500);

const WARN = 40;

const source = (word: string) => `import { defineFunction } from "kube-sluice";
interface Erased {
  text: string;
}
export default defineFunction({
  name: "paused",
  for: ${JSON.stringify(Widget)},
  timeout: "5s",
  async reconcile(widget, ctx) {
    const { name } = widget.metadata;
    ctx.log.info("began " + name);
    if (name === "hangs") await new Promise(() => {});
    const child = await ctx.apply({ ...${JSON.stringify(ConfigMap)}, metadata: { name }, data: { a: "b" } });
    const { text }: Erased = widget.spec;
    // A JSON Patch is never sent twice, so it would fail on a socket that was closed during the pause.
    await ctx.patch(child, [{ op: "add", path: "/data/c", value: text }]);
    return { status: { text: "${word} " + text } };
  },
});`;
const LINE = source("")
  .split("\n")
  .findIndex((line) => line.includes(": Erased ="));

/** Attaches, and sets a breakpoint on a line of `file`. */
async function attach(address: string, file: string, lineNumber: number) {
  const socket = new WebSocket(address);
  cleanup(() => socket.close());
  const heard: any[] = [];
  socket.addEventListener("message", ({ data }) => heard.push(JSON.parse(data)));
  await once(socket, "open");
  let lastId = 0;
  const send = (method: string, params = {}) => {
    const id = ++lastId;
    socket.send(JSON.stringify({ id, method, params }));
    return eventually(() => heard.find((one) => one.id === id)?.result ?? null);
  };
  const hear = (method: string, is: (params: any) => unknown) =>
    eventually(() => heard.find((one) => one.method === method && is(one.params))?.params ?? null);
  await send("Debugger.enable");
  await send("Debugger.setBreakpointByUrl", { url: pathToFileURL(file).href, lineNumber });
  await send("Runtime.runIfWaitingForDebugger");
  const stopped = async () =>
    (await hear("Debugger.paused", ({ hitBreakpoints }) => hitBreakpoints?.length)).callFrames[0];
  return { send, hear, stopped };
}

async function dev(flag: string) {
  const ns = await namespace();
  const file = join(tempDir({ "index.ts": source("old") }), "index.ts");
  const args = ["dev", flag, file, "--inspect-port", "0", "--kubeconfig", cluster.kubeconfig];
  const session = sluice(args, { WATCH_NAMESPACE: ns });
  const addresses = () => session.stderr.match(/ws:\/\/\S+(?=\n)/g) ?? [];
  return {
    session,
    file,
    /** Of the first worker, the second, and so on. */
    address: (index: number) => eventually(() => addresses()[index] ?? null),
    create: (name: string) =>
      admin.create({ ...Widget, metadata: { name, namespace: ns }, spec: { text: "text" } }),
    complaints: () => session.logsMatching(({ level }) => level >= WARN),
  };
}

it(
  "stands at a breakpoint in TypeScript, and then finishes that very run",
  { timeout: PAUSE_MS + 120_000 },
  async () => {
    const { session, file, address, create, complaints } = await dev("--inspect");
    expect(await address(0)).toMatch(/^ws:\/\/127\.0\.0\.1:/);
    const { send, hear, stopped } = await attach(await address(0), file, LINE);
    const widget = await create("a");

    const { location, callFrameId } = await stopped();
    const { sourceMapURL } = await hear("Debugger.scriptParsed", (one) => one.scriptId === location.scriptId);
    const map = JSON.parse(Buffer.from(sourceMapURL.split(",")[1], "base64").toString());
    expect(map.sourcesContent).toEqual([readFileSync(file, "utf8")]);
    expect(new SourceMap(map).findEntry(location.lineNumber, location.columnNumber)).toMatchObject({
      originalSource: pathToFileURL(file).href,
      originalLine: LINE,
    });
    await sleep(PAUSE_MS);
    const { result } = await send("Debugger.evaluateOnCallFrame", { callFrameId, expression: "name" });
    expect(result.value).toBe("a");
    expect((await admin.get(widget)).status).toBeUndefined();

    await send("Debugger.disable");
    await session.waitForLog("reconciled");
    expect((await admin.get(widget)).status.text).toBe("old text");
    expect(complaints()).toEqual([]);

    // Time that is not spent paused still counts.
    await create("hangs");
    await session.waitForLog("the run timed out after 5 s");
    expect(session.logsMatching("began a")).toHaveLength(1);
    expect(await session.stop("SIGINT")).toEqual({ code: 0, signal: null });
  },
);

it("lets a paused run finish before a save takes over, waits for the debugger again, and stops while paused", async () => {
  const { session, file, address, create, complaints } = await dev("--inspect-wait");
  const widget = await create("a");
  const first = await attach(await address(0), file, LINE);
  await first.stopped();

  writeFileSync(file, source("new"));
  await session.waitForOutput(/The worker is paused/);
  await sleep(LEASE_MS - 2000);
  await first.send("Debugger.resume");
  const next = await address(1);
  expect((await admin.get(widget)).status.text).toBe("old text");
  expect(new URL(next).host).toBe(new URL(await address(0)).host);

  const { send, stopped } = await attach(next, file, LINE);
  const { callFrameId } = await stopped();
  const pid = await send("Debugger.evaluateOnCallFrame", { callFrameId, expression: "process.pid" });
  expect(complaints()).toEqual([]);
  expect(await session.stop("SIGINT")).toEqual({ code: 0, signal: null });
  expect(() => process.kill(pid.result.value, 0)).toThrow("ESRCH");
});

it("refuses a port that is taken or is none, before it starts anything", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  cleanup(() => server.close());
  await once(server, "listening");
  const { port } = server.address() as { port: number };
  for (const [given, message] of [
    [String(port), `cannot inspect on port ${port}: it is in use`],
    ["0.0.0.0:9229", "bad --inspect-port"],
  ] as const) {
    const session = sluice(["dev", "index.ts", "--inspect-port", given]);
    expect((await session.exited).code).toBe(2);
    expect(session.output.trim().split("\n")).toEqual([expect.stringContaining(message)]);
  }
});
