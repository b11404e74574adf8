// Asking a program. It gets a process group and a TMPDIR of its own, and neither outlives the run.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { systemClock } from "../adapters/clock.js";
import { reasonOf } from "../api/errors.js";
import { afterExit, KILL_GROUP } from "../util/after-exit.js";
import { scratchDir } from "../util/scratch.js";
import { readReply } from "./reply.js";
import type { Program } from "./target.js";

/** The worker's other variables hold its credentials. */
const INHERITED = ["PATH", "HOME", "TZ", "LANG", "LC_ALL"];
const MAX_STDERR_KIB = 64;
/** How long its output may stay open after it has exited. */
const LINGER_MS = 5000;

/** The end of what a program wrote there, which is where it says why it failed. */
export class Stderr {
  #kept = Buffer.alloc(0);
  #cut = false;

  add(chunk: Buffer): void {
    const all = Buffer.concat([this.#kept, chunk]);
    this.#kept = all.subarray(-MAX_STDERR_KIB * 1024);
    this.#cut ||= this.#kept.length < all.length;
  }

  /** A line that was cut goes altogether: half a Secret would not be recognized. */
  text(): string {
    const text = this.#kept.toString();
    return this.#cut ? text.replace(/^[^\n]*/, `(only the last ${MAX_STDERR_KIB} KiB follow)`) : text;
  }
}

/** Resolves to its stdout, if it exits with 0. */
export async function execute(
  program: Program,
  request: string,
  stderr: Stderr,
  signal: AbortSignal,
): Promise<Buffer> {
  // A program that is killed cannot remove its files, and they may hold Secrets.
  const scratch = await scratchDir(join(tmpdir(), "sluice-run-"));
  try {
    return await ask({ ...program, env: { TMPDIR: scratch.path, ...program.env } }, request, stderr, signal);
  } finally {
    await scratch.remove();
  }
}

async function ask(
  { command: [name = "", ...args], directory, env }: Program,
  request: string,
  stderr: Stderr,
  signal: AbortSignal,
): Promise<Buffer> {
  signal.throwIfAborted();
  const child = spawn(name, args, {
    cwd: directory,
    env: { ...Object.fromEntries(INHERITED.map((key) => [key, process.env[key]])), ...env },
    detached: true,
  });
  const { pid } = child;
  if (pid === undefined) {
    const [error] = (await once(child, "error")) as [NodeJS.ErrnoException];
    const reason = reasonOf(error, {
      ENOENT: "no such program, or its #! line names no interpreter or ends in CRLF",
      EACCES: "it is not executable",
    });
    throw new Error(`cannot run ${name}: ${reason}`);
  }

  const callOff = afterExit(KILL_GROUP, String(pid));
  let killed = false;
  const kill = (): void => {
    // Once the group is gone, its number may become another's.
    if (killed) return;
    killed = true;
    try {
      process.kill(-pid, "SIGKILL");
    } catch {
      // Nothing of it is left.
    }
    callOff();
  };
  const end = (): void => {
    kill();
    for (const stream of child.stdio) stream?.destroy();
  };
  let cancelLinger: (() => void) | undefined;
  // What it left in the background would hold the pipes open.
  child.once("exit", () => {
    if (killed) return;
    kill();
    cancelLinger = systemClock.after(LINGER_MS, () => {
      const error = new Error(`${name} exited, but left a daemon that holds its stdout or stderr open`);
      for (const stream of [child.stdout, child.stderr]) stream.destroy(error);
    });
  });
  signal.addEventListener("abort", end);
  child.stderr.on("data", (chunk: Buffer) => stderr.add(chunk));
  // A program need not read its request.
  child.stdin.on("error", () => {}).end(request);
  try {
    const [reply] = await Promise.all([readReply(child.stdout), once(child, "exit"), finished(child.stderr)]);
    if (child.exitCode === 0) return reply;
    const how = child.signalCode ? `was ended by ${child.signalCode}` : `exited with ${child.exitCode}`;
    throw new Error(`${name} ${how}; its stderr is in the worker's log`);
  } finally {
    cancelLinger?.();
    signal.removeEventListener("abort", end);
    end();
  }
}
