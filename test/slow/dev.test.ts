import { execFileSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { findPrograms } from "../../infra/local/install/index.js";
import {
  admin,
  apiProxy,
  cluster,
  eventually,
  namespace,
  needsGarbageCollector,
  type Process,
  ROOT,
  sluice,
  tempDir,
  Widget,
} from "../support/index.js";

const KUBECTL_LINE = /^ {2}(.*kubectl.*) (get .*)$/m;

const greeter = (fields = "") => `
  import { defineFunction, defineKind, z } from "kube-sluice";
  import { word } from "./word.js";
  const Greeting = defineKind({
    apiVersion: "dev.example.com/v1",
    kind: "Greeting",
    spec: z.object({ to: z.string(), ${fields} }),
    status: z.object({ text: z.string() }),
  });
  export default defineFunction({
    name: "greeter",
    for: Greeting,
    reconcile: ({ spec }) => ({ status: { text: word + " " + spec.to + (spec.mark ?? "") } }),
  });`;

const project = () =>
  tempDir({
    "index.ts": greeter(),
    "word.ts": `export const word = "hello";`,
    "sample.yaml": "{apiVersion: dev.example.com/v1, kind: Greeting, metadata: {name: a}, spec: {to: you}}",
  });

/** Runs dev mode with a temp folder of its own, whose name a shell would trip over. */
function dev(args: string[], cwd: string, env = {}) {
  const tmp = join(tempDir(), "it's a $folder");
  mkdirSync(tmp);
  return Object.assign(sluice(["dev", ...args], { TMPDIR: tmp, ...env }, { cwd }), { tmp });
}

/** Runs the printed kubectl line in a shell, with `args` in place of its own if given. */
async function pasted(session: Process) {
  const [, command, own] = await session.waitForOutput(KUBECTL_LINE, 90_000);
  const env = { PATH: process.env.PATH, HOME: tempDir() };
  return (args = own) =>
    execFileSync("sh", ["-c", `${command} ${args}`], { encoding: "utf8", env, stdio: "pipe" });
}

function processes() {
  const table = execFileSync("ps", ["-A", "-ww", "-o", "pid=,ppid=,stat=,args="], { encoding: "utf8" });
  return [...table.matchAll(/^ *(\d+) +(\d+) +[^Z ]\S* +(.*)$/gm)].map(([, pid, parent, args]) => ({
    pid: Number(pid),
    parent: Number(parent),
    args,
  }));
}

const childrenOf = ({ pid }: Process) => processes().filter(({ parent }) => parent === pid);
const survivors = (children) => processes().filter(({ pid }) => children.some((child) => child.pid === pid));

it("reconciles the sample Website on a cluster of its own, and Ctrl-C leaves nothing", async (test) => {
  needsGarbageCollector(test);
  const usersCluster = await apiProxy();
  const HOME = tempDir({ ".kube/config": readFileSync(usersCluster.kubeconfig) });
  const { start } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).scripts;
  const session = dev(start.split(" ").slice(3), ROOT, {
    HOME,
    KUBECONFIG: usersCluster.kubeconfig,
    KUBE_CONTEXT: "production",
    NATS_CREDS: "absent.creds",
  });
  const kubectl = await pasted(session);
  await session.waitForOutput(/Website.example.com default\/hello has the status .*http:\/\/hello/);
  expect(kubectl()).toMatch(/default +hello +http:\/\/hello/);
  expect(kubectl("get deployments -o name")).toContain("hello");

  kubectl("delete website hello");
  await eventually(() => expect(kubectl("get deployments,configmaps -o name")).toBe(""));

  const children = childrenOf(session);
  expect(children.map(({ args }) => args).join()).toMatch(/kube-controller-manager/);
  expect(await session.stop("SIGINT")).toEqual({ code: 0, signal: null });
  expect(readdirSync(session.tmp)).toEqual([]);
  await eventually(() => expect(survivors(children)).toEqual([]));
  expect(usersCluster.requests()).toEqual([]);
});

describe("on save", () => {
  let dir: string, session: ReturnType<typeof dev>, kubectl: (args?: string) => string;
  const says = (text: string) =>
    eventually(() => expect(kubectl("get greeting a -o jsonpath={.status.text}")).toBe(text));
  const setSpec = (spec) => kubectl(`patch greeting a --type merge -p '${JSON.stringify({ spec })}'`);
  const saveByRename = (name: string, text: string) => {
    writeFileSync(join(dir, `${name}~`), text);
    renameSync(join(dir, `${name}~`), join(dir, name));
  };

  beforeAll(async () => {
    dir = project();
    session = dev(["index.ts", "--apply", "sample.yaml"], dir);
    kubectl = await pasted(session);
    await says("hello you");
  });

  it("runs the new code, be it an import that was saved by rename", async () => {
    saveByRename("word.ts", `export const word = "hi";`);
    await says("hi you");
  });

  it("applies a changed CRD", async () => {
    writeFileSync(join(dir, "index.ts"), greeter(`mark: z.string().optional()`));
    // The first change that the API server takes falls in the second when open watches still drop the new field.
    await eventually(() => {
      setSpec({ mark: "!" });
      return kubectl("get greeting a -o jsonpath={.spec.mark}") === "!";
    });
    await says("hi you!");
  });

  it("keeps the last good code after a broken save, until a file that it never saw mends it", async () => {
    saveByRename("word.ts", `export { word } from "./new/word.js";`);
    await session.waitForOutput(/^Not reloaded.*new\/word\.js.*$/m);
    setSpec({ to: "all" });
    await says("hi all!");

    mkdirSync(join(dir, "new"));
    writeFileSync(join(dir, "new/word.ts"), `export const word = "hey";`);
    await says("hey all!");
    expect(session.stderr.match(/Not reloaded/g)).toHaveLength(1);
  });

  it("leaves nothing even after SIGKILL", async () => {
    // A reload may still be under way, with the old worker beside the new.
    const children = await eventually(() => {
      const found = childrenOf(session);
      expect(found.filter(({ args }) => args!.includes("dev-worker"))).toHaveLength(1);
      return found;
    });
    await session.stop("SIGKILL");
    await eventually(() => expect([...survivors(children), ...readdirSync(session.tmp)]).toEqual([]));
  });
});

it.each([
  ["SIGHUP", "dev-worker"],
  ["SIGTERM", "--etcd-servers"],
] as const)("leaves nothing after a %s during start-up", async (signal, stage) => {
  const session = dev(["index.ts"], project());
  await eventually(() => childrenOf(session).some(({ args }) => args!.includes(stage)));
  const children = childrenOf(session);
  expect(await session.stop(signal)).toEqual({ code: 0, signal: null });
  expect(readdirSync(session.tmp)).toEqual([]);
  await eventually(() => expect(survivors(children)).toEqual([]));
});

it("works on an existing cluster when --kubeconfig asks, applies a folder as written, and ends if a server dies", async () => {
  const ns = await namespace();
  const dir = tempDir({
    "index.ts": `import { defineFunction } from "kube-sluice";
      export default defineFunction({ name: "seer", for: ${JSON.stringify(Widget)}, reconcile: ({ spec }) => ({ status: { seen: Object.values(spec).join() } }) });`,
    "objects/a.yaml": `apiVersion: ${Widget.apiVersion}\nkind: Widget\nmetadata: { name: a, namespace: ${ns} }
spec: { commit: 8e47290, id: 1234567890123456789 }\n---\n`,
  });
  // No kubectl is on this PATH, so the printed line must name the one in the cache.
  const SLUICE_CACHE_DIR = tempDir();
  const bin = join(SLUICE_CACHE_DIR, `${process.platform}-${process.arch}`);
  mkdirSync(bin);
  const PATH = tempDir();
  const programs = await findPrograms(["kubectl", "nats-server"]);
  symlinkSync(programs.kubectl, join(bin, "kubectl"));
  symlinkSync(programs["nats-server"], join(PATH, "nats-server"));
  const env = { WATCH_NAMESPACE: ns, SLUICE_CACHE_DIR, PATH, KUBEBUILDER_ASSETS: undefined };
  const session = dev(["index.ts", "--kubeconfig", cluster.kubeconfig, "--apply", "objects"], dir, env);
  const widget = { ...Widget, name: "a", namespace: ns };
  await eventually(async () =>
    expect((await admin.get(widget)).status.seen).toBe("8e47290,1234567890123456789"),
  );
  expect((await pasted(session))()).toContain(ns);
  expect(session.stderr).toContain(join(bin, "kubectl"));

  const children = childrenOf(session);
  expect(children.map(({ args }) => args).join()).not.toContain("etcd");
  process.kill(children.find(({ args }) => args!.includes("--jetstream"))!.pid, "SIGKILL");
  expect((await session.exited).code).toBe(1);
  expect(session.stderr).toContain("nats-server ended with SIGKILL");
  await eventually(() => expect(survivors(children)).toEqual([]));
  expect(existsSync(cluster.kubeconfig)).toBe(true);
});

it.each([
  [["absent.ts"], "cannot load absent.ts: no such file"],
  [["word.ts"], "no default export"],
  [["index.ts", "--apply", "absent.yaml"], "cannot read absent.yaml: no such file"],
  [["index.ts", "--kubeconfig", "absent"], "absent does not exist"],
  [["index.ts", "--kubeconfig", ""], "--kubeconfig needs"],
])("refuses %j in one line, before it starts a server", async (args, message) => {
  const session = dev(args, project());
  expect((await session.exited).code).toBe(2);
  expect(session.output.trim().split("\n")).toEqual([expect.stringContaining(message)]);
});
