// Keeps a worker running the newest code that loads. Each save gets a new process, so no module state survives.
// That process loads the files first and then waits: only if that went well does it replace the old one.
import { systemClock } from "../../../shared/adapters/clock.js";
import { messageOf, UsageError } from "../../../shared/api/errors.js";
import type { KindRef, Manifest } from "../../../shared/api/objects.js";
import { backoff } from "../../../shared/util/backoff.js";
import { aborted, scoped } from "../../../shared/util/signals.js";
import { Child } from "./child.js";
import { Saves } from "./saves.js";

const LOAD_TIMEOUT_MS = 30_000;
/** Longer than a worker that is not paused takes to drain. */
const NOTICE_AFTER_MS = 3000;

/** What a worker tells of the code that it has loaded. */
export interface Code {
  functions: { name: string; for: KindRef[] }[];
  /** The kinds for which the API server calls the worker. */
  hooked: KindRef[];
  crds: Manifest[];
  sources: string[];
}

export type Report = { code: Code } | { error: string };

export interface WorkerOptions {
  /**
   * The script that answers with a `Report`, and starts to work when it is sent its settings. Its arguments are
   * "inspected" or "plain", and the files.
   */
  script: string;
  files: string[];
  /** A debugger may hold the worker still, for any time. */
  isInspected: boolean;
  say: (line: string) => void;
  signal: AbortSignal;
}

export class ReloadingWorker {
  readonly #saves = new Saves();
  #running: Child | undefined;
  #waiting: Child | undefined;

  constructor(private readonly options: WorkerOptions) {}

  /** Loads the files in a new process, which waits for `activate`. */
  async load(): Promise<Code> {
    const { script, files, isInspected, signal } = this.options;
    const readAt = Date.now();
    // Until it is activated the process has no cluster, and must not find the user's own.
    const args = [script, isInspected ? "inspected" : "plain", ...files];
    const child = new Child(args, { ...process.env, KUBECONFIG: "/dev/null" }, { ipc: true });
    this.#waiting = child;
    const failure = (why: string): Report => ({ error: `cannot load ${files.join(", ")}: ${why}` });
    const report = await scoped([signal], (timer) =>
      Promise.race([
        new Promise<Report>((resolve) => child.process.once("message", resolve)),
        child.ended.then((how) => failure(`the process ended with ${how}`)),
        systemClock
          .sleep(LOAD_TIMEOUT_MS, timer.signal)
          .then(() => failure(`still busy after ${LOAD_TIMEOUT_MS / 1000} s`)),
      ]),
    );
    signal.throwIfAborted();
    if ("error" in report) throw new UsageError(report.error);
    this.#saves.follow([...files, ...report.code.sources], readAt);
    return report.code;
  }

  async activate(settings: object): Promise<void> {
    if (this.#running && this.options.isInspected) await this.#waitOut(this.#running);
    await this.#running?.stop();
    [this.#running, this.#waiting] = [this.#waiting, undefined];
    this.#running?.onCrash((how) =>
      this.options.say(`The worker ended with ${how}. Save to start it again.`),
    );
    this.#running?.process.send(settings);
  }

  /** A save must not kill a run that stands at a breakpoint. So the old worker may take any time to end. */
  async #waitOut(child: Child): Promise<void> {
    const { say, signal } = this.options;
    const cancelNotice = systemClock.after(NOTICE_AFTER_MS, () =>
      say("The worker is paused or busy. The saved code takes over once it goes on."),
    );
    await scoped([signal], (waiting) => Promise.race([child.signal("SIGTERM"), aborted(waiting.signal)]));
    cancelNotice();
    signal.throwIfAborted();
  }

  /** Resolves to whether the worker that was just activated has registered its hooks, in reasonable time. */
  async admitting({ hooked }: Code): Promise<boolean> {
    const child = this.#running;
    if (!child || hooked.length === 0) return true;
    const limitMs = this.options.isInspected ? Infinity : LOAD_TIMEOUT_MS;
    return scoped([this.options.signal], (timer) =>
      Promise.race([
        new Promise<boolean>((resolve) => child.process.once("message", () => resolve(true))),
        child.ended.then(() => false),
        systemClock.sleep(limitMs, timer.signal).then(() => false),
      ]),
    );
  }

  /** Reloads on each save until the signal aborts. If `prepare` throws, the old code stays. */
  async follow(settings: object, prepare: (code: Code) => Promise<void>): Promise<void> {
    const { say, signal } = this.options;
    let failures = 0;
    let complaint: string | undefined;
    for (;;) {
      // The cure for a failure can lie in a file that no good load has named yet, so it is also retried.
      const saved = await this.#saves.next(
        failures ? backoff(failures, 2000, 10_000, systemClock.random()) : Infinity,
        signal,
      );
      if (signal.aborted) return;
      try {
        const code = await this.load();
        await prepare(code);
        await this.activate(settings);
        if (!(await this.admitting(code)) && !signal.aborted) say("The webhooks are not registered.");
        say(`Reloaded ${code.functions.map(({ name }) => name).join(", ")}.`);
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        if (saved || messageOf(error) !== complaint)
          say(`Not reloaded, so the last good code stays: ${messageOf(error)}`);
        complaint = messageOf(error);
        failures = saved ? 1 : failures + 1;
        await this.#waiting?.stop("SIGKILL");
      }
    }
  }

  async stop(): Promise<void> {
    await Promise.all([this.#waiting?.stop("SIGKILL"), this.#running?.stop()]);
  }
}
