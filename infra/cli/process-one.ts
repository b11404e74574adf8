// Process 1 of a container is special: the kernel drops each signal that it has no handler for, its own SIGKILL too,
// and makes it the parent of every orphan. Node collects no orphans, so those of external functions would stay zombies.
import { existsSync } from "node:fs";
import { constants } from "node:os";

const SHELL = "/bin/sh";

/**
 * Runs its arguments, passes signals on, and exits as they do. A shell collects any orphan while it waits, and a signal
 * ends the wait. A terminal sends its Ctrl-C to both processes.
 */
export const INIT = `
trap 'again=1; kill -s TERM $! || exit 143' TERM
trap 'again=1; [ -t 0 ] || kill -s INT $! || exit 130' INT
"$@" &
while again=; wait $!; code=$?; [ "$again" ]; do :; done
exit $code`;

/** Call it before anything slow is loaded. */
export function actAsProcessOne(): void {
  if (process.argv[2] === "run") handOverToShell();
  for (const name of ["SIGTERM", "SIGINT"] as const) {
    // As for any other process, the signal ends it until a command listens.
    process.on(name, () => {
      if (process.listenerCount(name) === 1) process.exit(128 + constants.signals[name]);
    });
  }
}

/** Makes a shell process 1, with this command as its child. Returns only if it cannot. */
function handOverToShell(): void {
  // Node has it from 22.15.
  const { execve } = process as { execve?: (file: string, args: string[], env: object) => never };
  // A shell may drop a variable with a name such as "a.b".
  const keepsVariables = Object.keys(process.env).every((name) => /^[a-z_]\w*$/i.test(name));
  if (!execve || !existsSync(SHELL) || !keepsVariables) return;
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  execve(SHELL, ["sh", "-c", INIT, "sluice-init", ...command], process.env);
}
