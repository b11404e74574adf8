// Tidying up even after a SIGKILL: a shell waits on a pipe, which the kernel closes however this process ends.
import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { unguarded } from "./guarded.js";

export const KILL_GROUP = 'kill -s KILL -- "-$1"';

/** Runs `script` with `argument` as $1 when this process ends. Returns a function that calls it off. */
export function afterExit(script: string, argument: string): () => void {
  const shell = unguarded(() =>
    spawn("/bin/sh", ["-c", `read -r _ || { ${script}; }`, "sluice-cleanup", argument], {
      stdio: ["pipe", "ignore", "ignore"],
      env: { PATH: process.env.PATH },
      detached: true,
    }),
  );
  // An image may have no shell. A container's processes end with it anyway.
  shell.on("error", () => {}).unref();
  const pipe = shell.stdin as Socket | undefined;
  pipe?.unref().on("error", () => {});
  return () => void unguarded(() => pipe?.end("\n"));
}
