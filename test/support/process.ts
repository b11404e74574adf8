// Runs the built command, or any Node program, as a user would.
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { cacheDir } from "../../shared/util/cache-dir.js";
import { spawnTied } from "../../infra/local/leftovers.js";
import { cleanup, showOnFailure, tempDir } from "./cleanup.js";
import { eventually } from "./wait.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

type Env = Record<string, string | undefined>;
/** Text in, or a pattern for, a line's `msg`; or a test of the whole line. */
type LogMatch = string | RegExp | ((line: any) => unknown);

/** Optimizing the HTTP parser's WebAssembly takes a sixth of the CPU of a process that lives for one test. */
const QUICK_START = ["--liftoff-only", "--wasm-lazy-compilation"];

/** Spawns `sluice`, as last built. It inherits no setting and has an empty home, so it finds no other cluster. */
export function sluice(args: string[], env: Env = {}, options: { cwd?: string } = {}) {
  return node([...QUICK_START, join(ROOT, "dist/infra/cli/main.js"), ...args], env, options);
}

export function node(args: string[], env: Env = {}, { cwd = ROOT } = {}) {
  const { PATH, KUBEBUILDER_ASSETS } = process.env;
  const home = tempDir();
  const child = spawnTied(process.execPath, args, {
    cwd,
    stdio: ["ignore", "pipe", "pipe"],
    env: { PATH, KUBEBUILDER_ASSETS, HOME: home, SLUICE_CACHE_DIR: cacheDir(process.env), ...env },
  });
  const matching = (match: LogMatch) =>
    self.logs.filter((line) => {
      if (typeof match === "function") return match(line);
      return typeof match === "string" ? line.msg?.includes(match) : match.test(line.msg ?? "");
    });

  async function waitFor<T>(what: unknown, find: () => T | undefined, timeoutMs?: number): Promise<T> {
    await eventually(() => {
      if (find() === undefined && self.running) throw new Error(`the process never wrote ${what}`);
      return true;
    }, timeoutMs);
    const found = find();
    if (found === undefined) throw new Error(`the process ended before it wrote ${what}`);
    return found;
  }

  const self = {
    pid: child.pid!,
    running: true,
    stdout: "",
    stderr: "",
    /** Both streams, as they came. */
    output: "",
    /** The lines of output that are JSON objects, parsed. */
    logs: [] as any[],
    /** Resolves when the process has ended and all its output is in. */
    exited: new Promise<{ code: number | null; signal: string | null }>((resolve) =>
      child.once("close", (code, signal) => {
        self.running = false;
        resolve({ code, signal });
      }),
    ),
    logsMatching: matching,
    /** Resolves to the first line that matches, be it old or new. */
    waitForLog: (match: LogMatch, timeoutMs?: number): Promise<any> =>
      waitFor(match, () => matching(match)[0], timeoutMs),
    waitForOutput: (pattern: RegExp, timeoutMs?: number): Promise<RegExpExecArray> =>
      waitFor(pattern, () => pattern.exec(self.output) ?? undefined, timeoutMs),
    signal: (signal: NodeJS.Signals) => void child.kill(signal),
    /** Sends a signal and waits for the end. */
    stop(signal: NodeJS.Signals = "SIGTERM") {
      child.kill(signal);
      return self.exited;
    },
  };

  for (const name of ["stdout", "stderr"] as const) {
    const input = child[name]!.setEncoding("utf8").on("data", (text) => {
      self[name] += text;
      self.output += text;
    });
    createInterface({ input }).on("line", (line) => {
      try {
        if (line.startsWith("{")) self.logs.push(JSON.parse(line));
      } catch {
        // Not a log line. It is still in `output`.
      }
    });
  }
  cleanup(() => self.stop("SIGKILL"));
  showOnFailure(`${args.join(" ").replace(ROOT, "")} (pid ${self.pid})`, () => self.output);
  return self;
}

export type Process = ReturnType<typeof node>;
