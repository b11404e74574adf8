// A forwarder or a worker, as a child process of `sluice dev` that writes to the same terminal.
import type { ChildProcess } from "node:child_process";
import { spawnTied } from "../leftovers.js";

/** A function stuck in a loop never hears SIGTERM. */
const KILL_AFTER_MS = 5000;

export class Child {
  readonly process: ChildProcess;
  /** Resolves to how it ended: "code 1", "SIGKILL". */
  readonly ended: Promise<string>;
  #stopping = false;

  constructor(args: string[], env: NodeJS.ProcessEnv, { ipc = false } = {}) {
    const channel = ipc ? (["ipc"] as const) : [];
    this.process = spawnTied(process.execPath, args, {
      env,
      stdio: ["ignore", "inherit", "inherit", ...channel],
    });
    this.ended = new Promise((resolve) => {
      this.process.once("close", (code, signal) => resolve(signal ?? `code ${code}`));
      this.process.on("error", (error) => resolve(error.message));
    });
  }

  /** Calls `listener` if the process ends without `stop`. */
  onCrash(listener: (how: string) => void): void {
    void this.ended.then((how) => this.#stopping || listener(how));
  }

  /** Asks the process to end, and waits for as long as that takes. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    this.#stopping = true;
    this.process.kill(signal);
    await this.ended;
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    const timer = setTimeout(() => this.process.kill("SIGKILL"), KILL_AFTER_MS);
    await this.signal(signal);
    clearTimeout(timer);
  }
}
