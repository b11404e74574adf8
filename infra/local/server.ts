// One server process on loopback, which can be stopped and started again with the same ports and data.
import type { ChildProcess } from "node:child_process";
import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { basename } from "node:path";
import { systemClock } from "../../shared/adapters/clock.js";
import { spawnTied } from "./leftovers.js";

export const LOOPBACK = "127.0.0.1";

const START_TIMEOUT_MS = 90_000;
const KEPT_OUTPUT = 64 * 1024;

export class Server {
  readonly name: string;
  /** The end of what the latest process wrote. */
  output = "";
  /** Called if a server that was ready ends without `stop`. */
  onCrash?: (error: Error) => void;
  #child: ChildProcess | undefined;
  #closed: Promise<void> = Promise.resolve();
  #state: "stopped" | "starting" | "ready" = "stopped";

  constructor(
    private readonly path: string,
    private readonly args: string[],
    /** Must not be fooled by a stranger who took the port first. */
    private readonly isReady: (output: string) => boolean | Promise<boolean>,
  ) {
    this.name = basename(path);
  }

  /** Changes with each start. */
  get pid(): number {
    if (this.#child?.pid === undefined) throw new Error(`${this.name} was never started`);
    return this.#child.pid;
  }

  /** Resolves once the server is ready. If it fails, no process is left. */
  async start(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    if (this.#state !== "stopped") throw new Error(`${this.name} is already running`);
    this.#spawn();
    const deadline = performance.now() + START_TIMEOUT_MS;
    try {
      while (!(await this.isReady(this.output)) || this.#hasEnded()) {
        signal?.throwIfAborted();
        if (this.#hasEnded()) throw this.#failure("ended as it started");
        if (performance.now() > deadline) throw this.#failure("did not become ready");
        await systemClock.sleep(25, signal);
      }
      this.#state = "ready";
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Resolves once the process is gone. The default also ends a frozen one; SIGTERM lets it shut down in order. */
  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.#state = "stopped";
    this.#child?.kill(signal);
    await this.#closed;
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  #spawn(): void {
    this.#state = "starting";
    this.output = "";
    const keep = (text: string): void => void (this.output = (this.output + text).slice(-KEPT_OUTPUT));
    // No other variable: etcd reads ETCD_*, and a proxy variable would divert calls between the servers.
    const env = { GOGC: process.env.GOGC };
    const child = spawnTied(this.path, this.args, { stdio: ["ignore", "pipe", "pipe"], env });
    for (const stream of [child.stdout, child.stderr]) stream?.setEncoding("utf8").on("data", keep);
    child.on("error", (error) => keep(error.message));
    this.#child = child;
    this.#closed = new Promise((resolve) => {
      child.once("close", (code, signal) => {
        if (this.#state === "ready") this.onCrash?.(this.#failure(`ended with ${signal ?? `code ${code}`}`));
        this.#state = "stopped";
        resolve();
      });
    });
  }

  #hasEnded(): boolean {
    return this.#state === "stopped";
  }

  #failure(what: string): Error {
    const lastLines = this.output.trim().split("\n").slice(-5).join("\n");
    return new Error(`${this.name} ${what}. Its last output:\n${lastLines}`);
  }
}

/** Below the range that kernels hand out, so that no connection takes a port while its server is down. */
const PORTS = { first: 12_000, series: 50, inEach: 400 };
let portsTried = randomInt(PORTS.inEach);

/**
 * A port looks free until its server has started. So a process goes through its ports in turn, and processes that
 * were started together have different series.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = PORTS.first + (process.pid % PORTS.series) * PORTS.inEach + (portsTried++ % PORTS.inEach);
    const free = await new Promise<boolean>((resolve, reject) => {
      const probe = createServer();
      probe.once("error", (error: NodeJS.ErrnoException) =>
        error.code === "EADDRINUSE" ? resolve(false) : reject(error),
      );
      probe.listen(port, LOOPBACK, () => probe.close(() => resolve(true)));
    });
    if (free) return port;
  }
}

/** Starts the server that `make` describes. If someone took a port since it was free, asks `make` again. */
export async function launch<S extends Server>(make: () => Promise<S>, signal?: AbortSignal): Promise<S> {
  for (let attempt = 1; ; attempt++) {
    const server = await make();
    try {
      await server.start(signal);
      return server;
    } catch (error) {
      if (attempt === 4 || !server.output.includes("address already in use")) throw error;
    }
  }
}
