// Asks the guard before code starts a program or a thread. The checks sit below Node's exported functions, so they also
// hold for a function that a library took out of its module long before.
import childProcess, { ChildProcess } from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { Worker } from "node:worker_threads";
import { currentGuard } from "../util/guarded.js";
import { intercept, interceptByThrowing } from "./intercept.js";
import { TARGET } from "./sockets.js";
import { programName } from "./targets.js";

/** A thread has its own copy of Node's modules, which no guard watches. */
const THREAD = "a worker thread";

function nameOf([options]: unknown[]): string {
  const { file, args } = options as { file: string; args?: string[] };
  return programName(file, args);
}

export function interceptPrograms(): void {
  // Serves `spawn`, `exec`, `execFile` and `fork`.
  intercept(ChildProcess.prototype, "spawn", ({ self, args, guard, proceed }) => {
    const name = nameOf(args);
    const refusal = guard(name);
    if (refusal) throw refusal;
    const result = proceed();
    for (const pipe of self.stdio ?? []) if (pipe) Object.assign(pipe, { [TARGET]: name });
    return result;
  });
  interceptSynchronousPrograms();

  // `new Worker` begins by calling the constructor of its parent class.
  const parent = new Proxy(Object.getPrototypeOf(Worker) as new () => object, {
    construct(target, args, newTarget) {
      const refusal = currentGuard()?.(THREAD);
      if (refusal) throw refusal;
      return Reflect.construct(target, args, newTarget) as object;
    },
  });
  Object.setPrototypeOf(Worker, parent);
  interceptByThrowing(Worker.prototype, "postMessage", () => THREAD);
}

function interceptSynchronousPrograms(): void {
  try {
    const { binding } = process as unknown as { binding: (name: string) => object };
    interceptByThrowing(binding("spawn_sync"), "spawn", nameOf);
  } catch {
    // `process.binding` is deprecated, and Node's permission model forbids it. The exports are the next best place.
    for (const method of ["spawnSync", "execSync", "execFileSync"])
      interceptByThrowing(childProcess, method, ([command]) => programName(String(command)));
    syncBuiltinESMExports();
  }
}
