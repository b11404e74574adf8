import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { defineExternalFunction } from "kube-sluice";
import { runOnce } from "kube-sluice/testing";
import { describe, expect, it, vi } from "vitest";
import { parseReply } from "../../shared/external/reply.js";
import { loadFunctions } from "../../shared/loader/load.js";
import { cleanup, ConfigMap, eventually, freePort, Secret, tempDir, Widget } from "../support/index.js";

const widget = { ...Widget, metadata: { name: "w" }, spec: {} };
const map = (name, metadata = {}) => ({ ...ConfigMap, metadata: { name, ...metadata }, data: { a: "b" } });
const secret = { ...Secret, metadata: { name: "s" }, stringData: { password: "hunter2!" } };
const define = (run, more = {}) =>
  defineExternalFunction({ name: "external", for: Widget, owns: [ConfigMap, Secret], run, ...more });
const shell = (script, directory = tempDir(), more = {}) =>
  define({ command: ["sh", "-c", script], directory }, more);
const names = (objects) => objects.map(({ metadata }) => metadata.name).sort();

async function endpoint(more = {}) {
  const self = { requests: [] as any[], headers: {} as any, code: 200, reply: {} as any };
  const server = createServer(async (request, response) => {
    self.requests.push(await json(request));
    self.headers = request.headers;
    if (self.code === 0) return;
    const isRaw = typeof self.reply === "string" || Buffer.isBuffer(self.reply);
    response.writeHead(self.code, { location: "/elsewhere" });
    response.end(isRaw ? self.reply : JSON.stringify(self.reply));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  cleanup(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as any).port}/sync?token=t0ken`;
  const fn = define({ url, headers: { authorization: "Bearer b" } }, more);
  const answer = (reply, objects: any[] = [widget]) => {
    self.reply = reply;
    return runOnce(fn, objects);
  };
  return Object.assign(self, { answer });
}

it("with adopt, a request shows the children that an earlier operator made, and none is pruned", async () => {
  const hook = await endpoint({ adopt: { managers: ["old"] } });
  const ownerReferences = [{ ...Widget, name: "w", uid: "w", controller: true }];
  const objects = [
    { ...widget, metadata: { name: "w", uid: "w" } },
    map("old", { ownerReferences }),
    map("other"),
  ];
  const result = await hook.answer({ children: [] }, objects);
  expect([names(hook.requests[0].children), names(result.objects)]).toEqual([["old"], ["old", "other", "w"]]);
});

describe("a reply", () => {
  it("with prune: false applies the children that it names, and keeps the others", async () => {
    const hook = await endpoint();
    const first = await hook.answer({ children: [map("a")] });
    const second = await hook.answer({ children: [map("b")], prune: false }, first.objects);
    expect(names(second.objects)).toEqual(["a", "b", "w"]);
    expect(names((await hook.answer({ children: [map("b")] }, second.objects)).objects)).toEqual(["b", "w"]);
  });

  it("gives children, status, conditions and a timer, and changes nothing the second time", async () => {
    const hook = await endpoint();
    const conditions = [{ type: "Ready", status: true, reason: "Done" }];
    const reply = { children: [map("b"), map("a")], status: { n: 1 }, conditions, requeueAfter: "1m" };
    const first = await hook.answer(`\uFEFF${JSON.stringify(reply)}\r\n`);
    expect(first).toMatchObject({ status: { n: 1 }, conditions: { Ready: { status: "True" } } });
    expect(first.requeueAfter).toBe(60_000);
    expect(hook.requests).toMatchObject([{ v: 1, phase: "reconcile", object: widget, children: [] }]);
    expect(hook.headers).toMatchObject({ authorization: "Bearer b", "content-type": "application/json" });

    expect(await hook.answer(reply, first.objects)).toMatchObject({ outcome: "reconciled", writes: [] });
    const { children } = hook.requests[1];
    expect(children).toMatchObject([map("a"), map("b")]);
    expect(await hook.answer({ children }, first.objects)).toMatchObject({
      outcome: "reconciled",
      writes: [],
    });
  });

  it("prunes only by a list of children, and sees no other function's", async () => {
    const other = await (await endpoint({ name: "other" })).answer({ children: [map("theirs")] });
    const hook = await endpoint();
    const { objects } = await hook.answer({ children: [map("a"), map("b")] }, other.objects);
    const left = async (reply) => names((await hook.answer(reply, objects)).objects);
    for (const silent of ["", {}, { children: null }, { chidren: [] }, { children: [], terminalError: "no" }])
      expect(await left(silent)).toEqual(["a", "b", "theirs", "w"]);
    expect(names(hook.requests.at(-1).children)).toEqual(["a", "b"]);
    expect(await left({ children: [map("a")] })).toEqual(["a", "theirs", "w"]);
    expect(await left({ children: [] })).toEqual(["theirs", "w"]);
  });

  it("takes nulls and a zero timer for fields that were never set, but not in a child's body", async () => {
    const child = { ...map("a", { namespace: null, labels: null, annotations: null }), values: { a: null } };
    const result = await (
      await endpoint()
    ).answer({
      children: [child],
      status: { conditions: null, items: [{ a: null, b: 1 }] },
      conditions: [{ type: "Ready", status: true, reason: "Done", message: null }],
      requeueAfter: 0,
      terminalError: "",
    });
    expect([result.outcome, result.requeueAfter]).toEqual(["reconciled", undefined]);
    expect(result.status!.items).toEqual([{ b: 1 }]);
    expect(result.get(ConfigMap, { name: "a" })).toMatchObject(map("a"));
    expect(parseReply(Buffer.from(JSON.stringify({ children: [child] }))).children![0]!.values).toEqual({
      a: null,
    });
  });

  const after = (child) => ({ children: [map("good"), child] });
  it.each([
    ["it is empty", ""],
    ["not one JSON value", "hunter2! {}"],
    ["in UTF-8", Buffer.from('{"status":{"a":"\xff"}}', "latin1")],
    ["it must be an object", "null"],
    ["larger than 16 MiB", " ".repeat(2 ** 24 + 1)],
    ["nested more than 200", `{"status":{"a":${"[".repeat(9000)}${"]".repeat(9000)}}}`],
    ["none of children, status", { "hunter2!": 1 }],
    ["requeueAfter must be", { children: [map("good")], requeueAfter: "hunter2!" }],
    ["conditions[0].reason", { children: [map("good")], conditions: [{ type: "A", status: true }] }],
    ["children[1].metadata.name", after({ ...ConfigMap, metadata: {} })],
    ['Pod is not in the function\'s "owns"', after({ ...map("p"), kind: "Pod" })],
    ["is there twice", after(map("good", { namespace: "default" }))],
    ["not in the primary's namespace", after(map("far", { namespace: "other" }))],
    ["must be base64", after({ ...Secret, metadata: { name: "s" }, data: { a: "hunter2!" } })],
  ])("is refused whole and unquoted: %s", async (message, reply) => {
    const { outcome, error, writes } = await (await endpoint()).answer(reply);
    expect([outcome, writes]).toEqual(["failed", []]);
    expect(String(error)).toContain(message);
    expect(String(error)).not.toContain("hunter2");
  });

  it("ends the retries with a terminal error, which shows no Secret", async () => {
    const hook = await endpoint();
    const { objects } = await hook.answer({ children: [secret] });
    const conditions = [{ type: "Ready", status: false, reason: "Weak" }];
    const result = await hook.answer({ terminalError: "hunter2! is weak", conditions }, objects);
    expect(result).toMatchObject({ outcome: "terminal", error: { message: "*** is weak" } });
    expect(result.conditions.Ready?.reason).toBe("Weak");
  });

  it("holds the finalizer for as long as it asks to run again", async () => {
    const hook = await endpoint({ finalize: true });
    const { objects } = await hook.answer({});
    objects[0]!.metadata.deletionTimestamp = "2000-01-01T00:00:00Z";
    expect(names((await hook.answer({ requeueAfter: 5 }, objects)).objects)).toEqual(["w"]);
    expect((await hook.answer({}, objects)).objects).toEqual([]);
    expect(hook.requests.map(({ phase }) => phase)).toEqual(["reconcile", "finalize", "finalize"]);
  });
});

describe("an endpoint", () => {
  it.each([
    [500, /^POST to http:\/\/127.0.0.1:\d+: it answered 500$/],
    [307, /it answered 307, and redirects are not followed$/],
  ])("is tried again after a %i", async (code, message) => {
    const hook = Object.assign(await endpoint(), { code });
    const result = await hook.answer({ children: [secret] });
    expect(result).toMatchObject({ outcome: "failed", error: { message: expect.stringMatching(message) } });
    expect([hook.requests.length, result.writes]).toEqual([1, []]);
  });

  it("is tried again if it is silent, or not there", async () => {
    const hook = Object.assign(await endpoint({ timeout: "100ms" }), { code: 0 });
    expect(String((await hook.answer({})).error)).toContain("timed out after 0.1 s");
    const { error } = await runOnce(define({ url: `http://127.0.0.1:${await freePort()}` }), [widget]);
    expect(String(error)).toContain("ECONNREFUSED");
  });
});

describe("a program", () => {
  it("runs in its directory, with its words as given and none of the worker's settings", async () => {
    vi.stubEnv("NATS_URL", "nats://user:password@127.0.0.1");
    cleanup(() => vi.unstubAllEnvs());
    const directory = tempDir({ sync: 'cat >request; env >env; printf %s "$1" >word; echo {}' });
    const fn = define({ command: ["sh", "sync", "$HOME; *"], directory, env: { OWN: "1" } });
    expect((await runOnce(fn, [widget])).outcome).toBe("reconciled");
    const read = (name) => readFileSync(join(directory, name), "utf8");
    expect(JSON.parse(read("request")).object).toMatchObject(widget);
    expect(read("word")).toBe("$HOME; *");
    expect(read("env")).toMatch(/^OWN=1$/m);
    expect(read("env")).not.toContain("NATS");
  });

  it.each([
    [["sh", "-c", "echo {}; exit 3"], "sh exited with 3"],
    [["sh", "-c", "kill -9 $$"], "sh was ended by SIGKILL"],
    [["./absent"], "cannot run ./absent: no such program"],
    [["./text"], "cannot run ./text: it is not executable"],
    [["yes"], "larger than 16 MiB"],
  ])("%j is tried again", async (command, message) => {
    const big = { ...widget, spec: { text: "x".repeat(500_000) } };
    const { outcome, error } = await runOnce(define({ command, directory: tempDir({ text: "" }) }), [big]);
    expect([outcome, String(error)]).toEqual(["failed", expect.stringContaining(message)]);
  });

  it("has its stderr logged, less the Secrets that it made or was given", async () => {
    const directory = tempDir({ reply: JSON.stringify({ children: [secret] }) });
    const first = await runOnce(shell("cat reply >&2; cat reply", directory), [widget]);
    const second = await runOnce(
      shell("yes | head -n 70000 | tr -d '\\n' >&2; echo >&2; cat >&2; exit 1"),
      first.objects,
    );
    for (const { logs } of [first, second]) {
      expect(JSON.stringify(logs)).toContain('password\\":\\"***');
      expect(JSON.stringify(logs)).not.toMatch(/hunter2|aHVudGVy/);
    }
  });

  it("leaves no process behind when it exits", async () => {
    const { status } = await runOnce(shell(`sleep 600 & echo '{"status":{"pid":'$!'}}'`), [widget]);
    expect(status!.pid).toBeGreaterThan(1);
    await eventually(
      () => !/^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", `${status!.pid}`]).stdout.toString()),
    );
  });

  it("leaves no temporary file behind when it is killed", async () => {
    const directory = tempDir();
    await runOnce(shell('cat >"$TMPDIR/request" && printf %s "$TMPDIR" >where; kill -9 $$', directory), [
      widget,
    ]);
    expect(existsSync(readFileSync(join(directory, "where"), "utf8"))).toBe(false);
  });

  it("has a new revision when its script, or one of its files, changes", async () => {
    const dir = tempDir({
      "index.ts": `import { defineExternalFunction } from "kube-sluice";
        export default defineExternalFunction({ name: "a", for: ${JSON.stringify(Widget)},
          run: { command: ["sh", "sync"], directory: new URL(".", import.meta.url), files: ["roles"] } });`,
      sync: "",
      "roles/a/main.yml": "",
    });
    const revisions: string[] = [];
    for (const name of ["unrelated", "roles/.swap", "sync", "roles/a/main.yml"]) {
      writeFileSync(join(dir, name), "changed");
      const { functions, sources } = await loadFunctions([join(dir, "index.ts")]);
      revisions.push(functions[0]!.revision);
      expect(sources).toEqual(["index.ts", "sync", "roles/a/main.yml"].map((file) => join(dir, file)));
    }
    expect(revisions.map((revision) => revisions.indexOf(revision))).toEqual([0, 0, 2, 3]);
  });
});

it.each([
  [{ command: "sh sync", directory: "/" }, "run.command must be an array"],
  [{ command: [], directory: "/" }, "run.command must name a program"],
  [{ command: ["sh"], directory: "." }, "run.directory must be new URL"],
  [{ url: "ftp://127.0.0.1" }, "run.url must be an http or https URL"],
  [{ url: "http://127.0.0.1", command: ["sh"] }, 'run has no option "command"'],
  [undefined, "run must be an object"],
])("refuses to define a function that runs %j", (run, message) => {
  expect(() => define(run)).toThrow(message);
});
