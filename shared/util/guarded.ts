// Tells a function's code from all other code in the process. A guard follows that code into its callbacks and timers.
import { AsyncLocalStorage } from "node:async_hooks";

/** Is asked before the code reaches `target`, such as "10.0.0.7:5432" or "the program psql". An error refuses it. */
export type Guard = (target: string) => Error | undefined;

const guards = new AsyncLocalStorage<Guard | undefined>();

export function currentGuard(): Guard | undefined {
  return guards.getStore();
}

export function guarded<T>(guard: Guard, code: () => T): T {
  return guards.run(guard, code);
}

/** For what Sluice, or a test, does on its own account when a function calls it. */
export function unguarded<T>(code: () => T): T {
  return currentGuard() ? guards.run(undefined, code) : code();
}
