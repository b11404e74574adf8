// One contender's turn at one scenario: new objects, and new processes.
import assert from "node:assert/strict";
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { spawnTied } from "../../infra/local/leftovers.js";
import type { Server } from "../../infra/local/server.js";
import { type Contender, CONTENDERS } from "./contenders/index.js";
import { type Judge, startJudge, type Subject } from "./judge.js";
import type { Stage } from "./stage.js";
import { cpuSeconds, pssMiB, quiet, rssMiB, sum } from "./usage.js";

/** By label, which ends in its unit. A label that starts with "- " is a part of the figure above it. */
export type Figures = Record<string, number>;

export interface Scenario {
  name: string;
  contenders: Contender[];
  /** Its size, where that is not the usual one. Options override it. */
  objects?: number;
  rounds?: number;
  /** It compares contenders by the API server's speed, so the first of them must not meet a cold one. */
  needsWarmUp?: boolean;
  /** Left out of a run that names no scenario. */
  onlyByName?: boolean;
  /** How many controllers run side by side, in a scenario that has several. */
  controllers?: number;
  /** Stores objects that all trials share. It resolves to a function that removes them. */
  furnish?(stage: Stage, options: TrialOptions): Promise<() => Promise<void>>;
  measure(trial: Trial): Promise<Figures>;
}

/** One that needs no server. */
export interface OfflineScenario extends Omit<Scenario, "measure"> {
  offline(dir: string, objects: number, contender: Contender): Promise<Figures>;
}

/** One whose set-up is too slow to repeat. All rounds take their turns in one trial. */
export interface SharedScenario extends Omit<Scenario, "measure"> {
  setUp(trial: Trial, contenders: Contender[]): Promise<(contender: Contender) => Promise<Figures>>;
}

export type AnyScenario = Scenario | OfflineScenario | SharedScenario;

export interface TrialOptions {
  objects: number;
  controllers?: number;
  /** A folder for the CPU profiles of Node processes. */
  profile?: string;
}

/**
 * A figure for all of a contender's processes and, if they have several roles, one for each role. Processes that are
 * named "worker#1" and "worker#2" have the same role.
 */
function withParts(what: string, unit: string, parts: [string, number][]): Figures {
  const roles: Figures = {};
  for (const [name, value] of parts) {
    const label = `- ${name.split("#")[0]} ${what} (${unit})`;
    roles[label] = (roles[label] ?? 0) + value;
  }
  return { [`${what} (${unit})`]: sum(Object.values(roles)), ...(Object.keys(roles).length > 1 && roles) };
}

export class Trial {
  readonly #pids = new Map<string, number>();
  readonly #kills = new Map<string, (signal: NodeJS.Signals) => Promise<void>>();
  /** The processes that are meant to end by themselves. */
  readonly #mayEnd = new Set<string>();
  readonly #stops: (() => unknown)[] = [];
  #fail!: (error: Error) => void;
  readonly #failure = new Promise<never>((_, reject) => (this.#fail = reject));

  private constructor(
    readonly stage: Stage,
    readonly contender: Contender,
    readonly dir: string,
    readonly options: TrialOptions,
    private readonly label: string,
  ) {}

  static async run<T>(
    stage: Stage,
    scenario: { name: string; measure(trial: Trial): Promise<T> },
    contender: Contender,
    root: string,
    options: TrialOptions,
  ) {
    await stage.clear();
    const dir = await mkdtemp(join(root, "trial-"));
    const trial = new Trial(stage, contender, dir, options, scenario.name);
    const seconds = 600 + options.objects / 10;
    const timer = setTimeout(() => trial.#fail(new Error(`not done after ${seconds} s`)), seconds * 1000);
    let figures;
    try {
      figures = await Promise.race([scenario.measure(trial), trial.#failure]);
    } finally {
      clearTimeout(timer);
      for (const stop of trial.#stops.reverse()) await stop();
    }
    await rm(dir, { recursive: true });
    return figures;
  }

  /** Starts a Node process of the contender's. It logs to a file, so that reading its log costs no time. */
  spawn(name: string, args: string[], env: Record<string, string> = {}): ChildProcess {
    const { profile } = this.options;
    const profiling = profile
      ? ["--cpu-prof", `--cpu-prof-dir=${profile}`, `--cpu-prof-name=${this.label}-${name}.cpuprofile`]
      : [];
    return this.spawnProgram(name, process.execPath, [...profiling, ...args], env);
  }

  /** As `spawn`, for any program. */
  spawnProgram(
    name: string,
    program: string,
    args: string[],
    env: Record<string, string> = {},
  ): ChildProcess {
    const logFile = join(this.dir, `${name}.log`);
    const log = openSync(logFile, "a");
    const { PATH, HOME, XDG_CACHE_HOME, SLUICE_CACHE_DIR } = process.env;
    const child = spawnTied(program, args, {
      stdio: ["pipe", log, log],
      env: { PATH, HOME, XDG_CACHE_HOME, SLUICE_CACHE_DIR, KUBECONFIG: this.stage.plane.kubeconfig, ...env },
    });
    closeSync(log);
    const ended = once(child, "exit").then(([code]) => {
      if (!child.killed && !(code === 0 && this.#mayEnd.has(name)))
        this.#fail(
          new Error(`${name} ended. Its last output:\n${readFileSync(logFile, "utf8").slice(-2000)}`),
        );
    });
    this.#kills.set(name, (signal) => (child.kill(signal), ended));
    this.#pids.set(name, child.pid!);
    this.#stops.push(() => (child.kill(this.options.profile ? "SIGTERM" : "SIGKILL"), ended));
    return child;
  }

  /** Spawns a Node process, and waits until it has ended by itself. */
  async runToEnd(name: string, args: string[], env: Record<string, string>): Promise<void> {
    this.#mayEnd.add(name);
    await once(this.spawn(name, args, env), "exit");
    this.#pids.delete(name);
  }

  /** Ends a process that `spawn` started, and waits until it is gone. */
  kill(name: string, signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.#pids.delete(name);
    return this.#kills.get(name)!(signal);
  }

  /** The lines that a Sluice process has logged so far with this message. */
  logged(name: string, message: string): any[] {
    const lines = readFileSync(join(this.dir, `${name}.log`), "utf8")
      .split("\n")
      .slice(0, -1);
    return lines.filter((line) => line.includes(`"msg":"${message}`)).map((line) => JSON.parse(line));
  }

  /** Runs `stop` when the trial ends. */
  defer(stop: () => unknown): void {
    this.#stops.push(stop);
  }

  /** Resolves once the servers and all of the trial's processes are at rest, as `quiet` defines that. */
  rest(cores?: number): Promise<void> {
    return quiet([...this.stage.pids, ...this.#pids.values()], cores);
  }

  async judge(subject?: Subject): Promise<Judge> {
    const judge = await startJudge(this.stage, this.#fail, subject);
    this.defer(judge.stop);
    return judge;
  }

  /** Counts a running server among the contender's processes, and stops it with them. */
  adopt(server: Server): void {
    server.onCrash = this.#fail;
    this.#pids.set(this.#pids.has(server.name) ? `${server.name}#${server.pid}` : server.name, server.pid);
    this.#stops.push(() => server.stop());
  }

  /** Creates the Notes and readies the contender. `converge` starts it, and resolves to each Note's wait in ms. */
  async prepare() {
    assert(this.contender in CONTENDERS, `the ${this.contender} does another job`);
    const notes = await this.stage.populate(this.options.objects);
    const controller = await CONTENDERS[this.contender as keyof typeof CONTENDERS](this);
    const judge = await this.judge();
    const converge = async (): Promise<number[]> => {
      const seen = Promise.all(notes.map((note) => judge.sees(note, note.spec.text)));
      const start = performance.now();
      controller.start();
      controller.tell?.(notes);
      return (await seen).map((at) => at - start);
    };
    return { notes, controller, judge, converge };
  }

  /** Reads one figure of each of the contender's processes. */
  #each(read: (pid: number, name: string) => number): [string, number][] {
    return [...this.#pids].map(([name, pid]) => [name, read(pid, name)]);
  }

  /** The contender's memory, with each page that processes share counted once. */
  pss(): Figures {
    return withParts("PSS", "MiB", this.#each(pssMiB));
  }

  /** Waits for `millis`, and resolves to the CPU that the contender used meanwhile. */
  async loadOver(millis: number): Promise<Figures> {
    const [before, since] = [new Map(this.#each(cpuSeconds)), performance.now()];
    await sleep(millis);
    const seconds = (performance.now() - since) / 1000;
    const load = this.#each((pid, name) => (100 * (cpuSeconds(pid) - before.get(name)!)) / seconds);
    return withParts("CPU", "% of a core", load);
  }

  /** Runs `work` between two moments of rest, so that what a contender puts off is charged to it too. */
  async costOf<T>(work: () => Promise<T>, rss: "now" | "peak", coresAtRest?: number): Promise<[T, Figures]> {
    const serverCpu = () => sum(this.stage.pids.map(cpuSeconds));

    await this.rest(coresAtRest);
    const requestsBefore = await this.stage.requests();
    const [cpuBefore, serverBefore] = [new Map(this.#each(cpuSeconds)), serverCpu()];
    const result = await work();
    await this.rest(coresAtRest);
    const cpu = this.#each((pid, name) => cpuSeconds(pid) - (cpuBefore.get(name) ?? 0));
    const memory = this.#each((pid) => rssMiB(pid, rss));
    const server = serverCpu() - serverBefore;
    const requests = await this.stage.requests();
    const figures = {
      ...withParts("CPU", "s", cpu),
      ...withParts(rss === "peak" ? "peak RSS" : "RSS", "MiB", memory),
      "API server and etcd CPU (s)": server,
      "API writes": requests.writes - requestsBefore.writes,
      "API reads": requests.reads - requestsBefore.reads,
    };
    return [result, figures];
  }
}
