// Knows which run the executing code belongs to, through any promise, timer or callback. AsyncLocalStorage would tell
// only this thread, and the watchdog's thread has to know while this one is blocked.
import { createHook, executionAsyncResource } from "node:async_hooks";
import type { RunName } from "../ports/watchdog.js";
import { EXECUTING } from "./messages.js";

export interface TrackedRun {
  id: number;
  name: RunName | undefined;
  fail: (error: Error) => void;
}

const RUN = Symbol("run");
type Resource = { [RUN]?: TrackedRun | undefined };

export class RunTracker {
  /** It may have ended, if a callback has outlived it. */
  current: TrackedRun | undefined;

  /** `shared[EXECUTING]` is kept equal to the id of the current run, or 0. */
  constructor(private readonly shared: Int32Array) {
    createHook({
      init: (_id, _type, _trigger, resource: Resource) => {
        resource[RUN] = this.current;
      },
      before: () => this.#enter((executionAsyncResource() as Resource)[RUN]),
    }).enable();
  }

  /** The run that made a promise. */
  of(promise: object): TrackedRun | undefined {
    return (promise as Resource)[RUN];
  }

  call<T>(run: TrackedRun, code: () => T): T {
    const outer = this.current;
    this.#enter(run);
    try {
      return code();
    } finally {
      this.#enter(outer);
    }
  }

  #enter(run: TrackedRun | undefined): void {
    this.current = run;
    this.shared[EXECUTING] = run?.id ?? 0;
  }
}
