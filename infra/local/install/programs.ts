// The programs of a local cluster, and how to tell whether a copy of one will do.
import { once } from "node:events";
import { access, constants } from "node:fs/promises";
import { delimiter, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { spawnTied } from "../leftovers.js";

/** The oldest version of each that will do. */
export const PROGRAMS = {
  "nats-server": "2.10",
  etcd: "3.5",
  "kube-apiserver": "1.32",
  "kube-controller-manager": "1.32",
  kubectl: "1.27",
  helm: "3.14",
  // Only tests run these two. They come from Debian, since conda-forge has no promtool.
  prometheus: "2.42",
  promtool: "2.42",
};

export type Program = keyof typeof PROGRAMS;

/** The version of `program` that a test run asks for, such as "2.10". No other version will do then. */
export function chosenVersion(program: Program, env: NodeJS.ProcessEnv): string | undefined {
  if (program === "nats-server") return env.TEST_NATS_VERSION || undefined;
  return (program.startsWith("kube-") && env.TEST_KUBERNETES_VERSION) || undefined;
}

/** The version of nats-server to install. */
export function natsVersion(env: NodeJS.ProcessEnv): string {
  return chosenVersion("nats-server", env) ?? "2.15";
}

export interface Job {
  /** An empty folder for the route to work in. */
  dir: string;
  env: NodeJS.ProcessEnv;
  signal?: AbortSignal;
  progress: (message: string) => void;
}

/** One way to obtain programs. */
export interface Route {
  name: string;
  offers: readonly Program[];
  /** Resolves to the folder, inside `job.dir`, that then holds the programs. */
  fetch(programs: Program[], job: Job): Promise<string>;
}

/** Runs a command to its end. It fails with the last line that the command wrote to stderr. */
export async function run(
  command: string,
  args: string[],
  { signal, ...options }: { env: NodeJS.ProcessEnv; signal?: AbortSignal; cwd?: string },
): Promise<string> {
  signal?.throwIfAborted();
  const child = spawnTied(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  await once(child, "spawn").catch((cause: NodeJS.ErrnoException) => {
    throw cause.code === "ENOENT" ? new Error(`${command} is not installed`, { cause }) : cause;
  });
  // The whole group: apt and conda download through children of their own.
  const kill = (): void => void (child.exitCode ?? child.signalCode ?? process.kill(-child.pid!, "SIGKILL"));
  signal?.addEventListener("abort", kill);
  const [stdout, stderr] = await Promise.all([
    text(child.stdout!),
    text(child.stderr!),
    once(child, "close"),
  ]);
  signal?.removeEventListener("abort", kill);
  if (child.exitCode === 0) return stdout;
  throw new Error(`${command} failed: ${stderr.trim().split("\n").at(-1) || "it gave no reason"}`);
}

/** Whether the file at `path` runs on this machine, and is new enough or of the chosen version. */
export async function isUsable(program: Program, path: string, env: NodeJS.ProcessEnv): Promise<boolean> {
  // kubectl is never run: the one that comes with gcloud calls the user's cluster even to tell its version.
  if (program === "kubectl")
    return access(path, constants.X_OK).then(
      () => true,
      () => false,
    );
  const args = program === "helm" ? ["version", "--short"] : ["--version"];
  const output = await run(path, args, { env, signal: AbortSignal.timeout(30_000) }).catch(() => "");
  const version = /\d+\.\d+/.exec(output)?.[0];
  const chosen = chosenVersion(program, env);
  if (chosen) return version === chosen;
  return version !== undefined && version.localeCompare(PROGRAMS[program], "en", { numeric: true }) >= 0;
}

/** Every place where the PATH variable could have `name`. */
export function onPath(name: string, env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "")
    .split(delimiter)
    .filter(Boolean)
    .map((dir) => resolve(dir, name));
}
