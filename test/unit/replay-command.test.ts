import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { WebSocket } from "undici";
import { describe, expect, it } from "vitest";
import { namesKind } from "../../shared/api/kind-names.js";
import { onlyObject } from "../../infra/cli/replay/only.js";
import { Timeline } from "../../infra/cli/replay/timeline.js";
import { tempDir } from "../support/cleanup.js";
import { node, ROOT, sluice } from "../support/process.js";
import { eventually } from "../support/wait.js";

const MAIN = join(ROOT, "dist/infra/cli/main.js");
const WEBSITE = "functions/website/index.ts";
const CAPTURE = "functions/website/capture.jsonl";
const STEERING = /[^\P{C}\n]/u;

async function replay(args: string[], env = {}) {
  const command = sluice(["replay", ...args], env);
  return { code: (await command.exited).code, stdout: command.stdout, stderr: command.stderr };
}

function websiteFunction(body: string, options = ""): string {
  const source = `import { defineFunction } from "kube-sluice";
interface Erased {
  name: string;
}
export default defineFunction({ name: "f", for: { apiVersion: "example.com/v1", kind: "Website" }, ${options}
  async reconcile(site: { metadata: Erased }, ctx) {
    ${body}
  },
});`;
  return join(tempDir({ "f.ts": source }), "f.ts");
}

describe("sluice replay", () => {
  it.each([CAPTURE, "functions/website/sample.yaml"])("reads %s from stdin, given -", async (file) => {
    const input = `${readFileSync(join(ROOT, file), "utf8")}---\n`;
    const piped = execFileSync(process.execPath, [MAIN, "replay", "-", WEBSITE], { input, cwd: ROOT });
    expect(String(piped)).toContain("apply ConfigMap");
    expect(String(piped)).toBe((await replay([file, WEBSITE])).stdout);
  });

  it("plays the example to the same bytes in any time zone and locale", async () => {
    const { scripts } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
    const args = scripts.replay.split(" ").slice(3);
    const [here, there] = await Promise.all([
      replay(args, { TZ: "UTC", LC_ALL: "C" }),
      replay(args, { TZ: "Asia/Kathmandu", LC_ALL: "tr_TR.UTF-8", FORCE_COLOR: "1" }),
    ]);
    expect(there).toEqual(here);
    expect(here).toMatchObject({ code: 0, stderr: "" });
    expect(here.stdout).toMatch(
      /Website\S+ default\/hello modified\n.* run website .*\n.*apply ConfigMap.*\n +~ data\["index.html"\]/,
    );
    expect(here.stdout).toMatch(
      /Service default\/hello deleted\n.* run website .*\n +apply Service default\/hello \(created\)/,
    );
    expect(here.stdout).toMatch(/\n\d+ events, \d+ runs, \d+ writes\.\n$/);
    expect(here.stdout).not.toMatch(STEERING);
  });

  it("writes a page of the same bytes each time, over an earlier page, and with no Secret value", async () => {
    const file = websiteFunction(
      `await ctx.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "s" }, stringData: { key: "hunter2" } });`,
    );
    const path = join(tempDir(), "page.html");
    const first = await replay([CAPTURE, file, "--html", path], { TZ: "UTC" });
    expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/^\n\d+ events, .*\n$/) });
    const page = readFileSync(path, "utf8");
    expect(page).toMatch(/apply Secret default\/s \(created\).*\(hidden\)/);
    expect(page).not.toMatch(new RegExp(`hunter2|${btoa("hunter2")}`));
    expect(await replay([CAPTURE, file, "--html", path], { TZ: "Asia/Kathmandu" })).toEqual(first);
    expect(readFileSync(path, "utf8")).toBe(page);
  });

  it("exits 1 on a difference from an expectation or from another version, and shows it", async () => {
    const dir = tempDir({
      "new.ts": readFileSync(join(ROOT, WEBSITE), "utf8").replace("port: 80", "port: 8080"),
    });
    const [changed, saved] = [join(dir, "new.ts"), join(dir, "saved.json")];
    const [against, save] = await Promise.all([
      replay([CAPTURE, changed, "--against", WEBSITE]),
      replay([CAPTURE, WEBSITE, "--save", saved]),
    ]);
    const [same, other] = await Promise.all([
      replay([CAPTURE, WEBSITE, "--expect", saved]),
      replay([CAPTURE, changed, "--expect", saved]),
    ]);
    expect([against.code, save.code, same.code, other.code]).toEqual([1, 0, 0, 1]);
    for (const { stdout } of [against, other]) expect(stdout).toContain("~ spec.ports[0].port: 80 -> 8080");
  });

  it("keeps what a function prints out of --json, and passes on --until and --can", async () => {
    const file = websiteFunction(`console.log("noise"); process.stdout.write("more");
      return { status: { can: await ctx.can({ serviceAccount: { namespace: "a", name: "b" }, verb: "get", kind: site }) } };`);
    const { stdout, stderr } = await replay([CAPTURE, file, "--json", "--until", "1", "--can", "no"]);
    const lines = stdout
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(lines.find(({ type }) => type === "run").writes[0].after.status.can).toBe(false);
    expect(lines.at(-1)).toMatchObject({ v: 1, type: "summary", events: 1 });
    expect(stderr).toContain("noise\nmore");
  });

  it("stops quietly when its reader leaves", () => {
    const file = websiteFunction(`ctx.log.info("x".repeat(1e6)); return { requeueAfter: 1 };`);
    const script = `{ "$0" "$1" replay "$2" "$3" --json; echo "exit $?" >&3; } 2>&3 | head -c 1 >/dev/null`;
    const args = ["-c", `{ ${script}; } 3>&1`, process.execPath, MAIN, CAPTURE, file];
    expect(execFileSync("sh", args, { cwd: ROOT, encoding: "utf8" })).toBe("exit 0\n");
  });

  it("stops at a breakpoint in TypeScript, with a source map and no time-out", async () => {
    const file = websiteFunction(
      `const { name }: Erased = site.metadata;
    await new Promise((resolve) => setTimeout(resolve, 50));`,
      `timeout: "1ms",`,
    );
    const url = pathToFileURL(file).href;
    const command = node(["--inspect-brk=127.0.0.1:0", MAIN, "replay", CAPTURE, file, "--until", "1"]);
    const socket = new WebSocket((await command.waitForOutput(/ws:\/\/\S+(?=\n)/))[0]);
    const heard: any[] = [];
    socket.addEventListener("message", ({ data }) => heard.push(JSON.parse(data)));
    await once(socket, "open");
    let id = 0;
    const send = (method: string, params = {}) => socket.send(JSON.stringify({ id: ++id, method, params }));
    const hear = (method: string, is: (params: any) => unknown) =>
      eventually(() => heard.find((one) => one.method === method && is(one.params))?.params ?? null);

    send("Debugger.enable");
    send("Debugger.setBreakpointByUrl", { url, lineNumber: 6 });
    send("Runtime.runIfWaitingForDebugger");
    await hear("Debugger.paused", () => true);
    send("Debugger.resume");
    const { callFrames } = await hear("Debugger.paused", ({ hitBreakpoints }) => hitBreakpoints?.length);
    const { scriptId, lineNumber, columnNumber } = callFrames[0].location;
    const { sourceMapURL } = await hear("Debugger.scriptParsed", (script) => script.scriptId === scriptId);
    const map = JSON.parse(Buffer.from(sourceMapURL.split(",")[1], "base64").toString());
    expect(map).toMatchObject({ sources: [url], sourcesContent: [readFileSync(file, "utf8")] });
    const { originalLine, originalColumn } = new SourceMap(map).findEntry(lineNumber, columnNumber) as any;
    expect(originalLine).toBe(6);
    expect(map.sourcesContent[0].split("\n")[originalLine].slice(originalColumn)).toMatch(
      /^(site\.)?metadata;/,
    );

    send("Debugger.disable");
    await command.waitForOutput(/1 event, /);
    socket.close();
    expect((await command.exited).code).toBe(0);
    expect(command.stdout).toMatch(/=> reconciled\n\n1 event, 1 run, 0 writes\.\n$/);
  });
});

describe("the timeline", () => {
  it("counts the timer runs that repeat an outcome, and shows the one that differs", () => {
    const timeline = new Timeline({ colour: false, narrowed: false });
    const run = {
      type: "run",
      function: "f",
      key: { namespace: "", name: "a" },
      why: "timer",
      writes: [],
      logs: [],
    };
    const lines = ["x", "x", "x", "y", "y"].flatMap((error, at) =>
      timeline.lines({ ...run, at, outcome: "failed", error } as any),
    );
    lines.push(...timeline.closing({ events: 0, runs: 5, writes: 0, failed: 5, unsettled: 0, warnings: 0 }));
    expect(lines.join("\n").match(/failed: \w|\d more/g)).toEqual([
      "failed: x",
      "2 more",
      "failed: y",
      "1 more",
    ]);
  });

  it("lets no text from an object steer the terminal, and names a key that never settles", () => {
    const evil = "a\u001b]0;x\u0007\u009b\u202e\r\nb";
    const key = { namespace: evil, name: evil };
    const ref = { apiVersion: evil, kind: evil, ...key };
    const after = { ...ref, metadata: { labels: { [evil]: evil } }, [evil]: evil };
    const writes = [
      { verb: "apply", ref, after },
      { verb: "event", ref, intent: { type: evil, reason: evil, message: evil } },
    ];
    const logs = [{ level: "info", message: evil, fields: { [evil]: evil } }];
    const steps: any[] = [
      { type: "event", number: 1, change: "added", ref },
      { type: "run", function: "f", key, why: evil, writes, logs, outcome: "failed", error: evil },
      { type: "warning", message: evil },
      { type: "unsettled", function: "f", key, reason: evil },
    ];
    const timeline = new Timeline({ colour: false, narrowed: false });
    const lines = steps.flatMap((step) => timeline.lines({ at: 0, ...step }));
    expect(lines.at(-1)).toContain("NEVER SETTLES f a");
    lines.push(...timeline.closing({ events: 1, runs: 1, writes: 2, failed: 1, unsettled: 1, warnings: 1 }));
    expect(lines.at(-1)).toMatch(/^Never settled: f a/);
    expect(lines.join("")).not.toMatch(/\p{C}/u);
  });
});

describe("naming an object", () => {
  const Deployment = { apiVersion: "apps/v1", kind: "Deployment" };

  it("takes a kind as kubectl does", () => {
    const right = ["Deployment", "DEPLOYMENTS", "deploy", "deployment.apps", "deployments.v1.apps"];
    const wrong = ["", "dep", "deployments.batch", "deployments.v1.batch", "constructor"];
    expect([...right, ...wrong].filter((typed) => namesKind(typed, Deployment))).toEqual(right);
  });

  it("narrows by name, with a kind, a namespace or both", () => {
    const right = ["a", "shop/a", "deploy/a", "deploy/shop/a"];
    const wrong = ["b", "blog/a", "pod/a", "deploy/blog/a", "shop/deploy/a"];
    const picks = (text: string) =>
      onlyObject(text)({ for: Deployment } as any, { namespace: "shop", name: "a" });
    expect([...right, ...wrong].filter(picks)).toEqual(right);
    expect(() => onlyObject("a/")).toThrow(/bad --only/);
  });
});
