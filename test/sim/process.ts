// One simulated process: the real `runWorker` or `runForwarder`, on a clock and links of its own.
import { pino } from "pino";
import { runForwarder } from "../../functions/forward.js";
import { VirtualClock } from "../../shared/adapters/memory/clock.js";
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import { messageOf } from "../../shared/api/errors.js";
import { defineFunction, type SluiceFunction } from "../../shared/api/function.js";
import { subscriptionOf } from "../../shared/protocol/subscription.js";
import { Vitals } from "../../shared/telemetry/vitals.js";
import { runWorker, type WorkerOptions } from "../../shared/worker/worker.js";
import { VirtualWatchdog } from "../support/virtual-watchdog.js";
import { type Harm, shop } from "../workload/function.js";
import { KubeLink, NatsLink } from "./links.js";
import { ALL } from "./trace.js";
import type { World } from "./world.js";

const HOUR_MS = 3_600_000;
const DRAIN_MS = 3000;
const START_MS = 1000;
const TEAM = { name: "team", nats: { url: "" } };

export class Process {
  readonly clock: VirtualClock;
  /** The clock of a worker's second thread. */
  readonly watchdogClock: VirtualClock;
  watchdog: VirtualWatchdog | undefined;
  isDead = false;
  /** How often its predecessors have crashed. */
  restarts = 0;
  readonly nats: NatsLink;
  readonly kube: KubeLink;
  readonly #buses: MemoryBus[] = [];
  /** How many faults keep it from connecting to NATS. */
  #cutOff = 0;
  readonly #drain = new AbortController();
  readonly #halt = new AbortController();
  #ended!: Promise<void>;

  constructor(
    private readonly world: World,
    readonly role: "worker" | "forwarder",
    readonly name: string,
  ) {
    this.clock = new VirtualClock(world.time, world.random.next);
    this.watchdogClock = new VirtualClock(world.time, world.random.next);
    this.clock.skewMs = world.random.pick([0, 0, 60_000, -HOUR_MS, HOUR_MS]);
    this.nats = new NatsLink(world, this);
    this.kube = new KubeLink(world, this);
  }

  /** Serves the workload's function, in the world's current revision. */
  startWorker(): this {
    const { checker, revision, random, pacing } = this.world;
    const definition = shop({
      revision,
      pacing,
      isNarrowed: this.world.narrowed.includes(revision),
      random: random.next,
      sleep: (millis, signal) => this.clock.sleep(millis, signal),
      begin: (handler, widget) => checker.runBegins(this, handler, widget),
      harm: ({ metadata: { namespace, name }, spec }) => this.#harm(`${namespace}/${name}`, spec.harm),
      read: (widget, object) => checker.read(this, widget.metadata.name, object),
    });
    this.watchdog = new VirtualWatchdog({
      main: this.clock,
      own: this.watchdogClock,
      connect: () => this.#connect(this.watchdogClock),
      log: this.#ports().log,
      end: () => this.#crash(),
    });
    return this.serve([defineFunction(definition as any)], revision, { watchdog: this.watchdog });
  }

  #harm(object: string, harm: Harm): Promise<unknown> {
    if (harm === "exit") return this.watchdog!.exit(object);
    if (harm === "loop") return this.watchdog!.block(object, Infinity);
    this.#crash();
    return new Promise(() => {});
  }

  /** Ends the process, which then starts again as under a kubelet: at once, and after 10 s, 20 s and so on. */
  #crash(): void {
    const { world } = this;
    world.trace.add(this.name, "ends", ALL);
    this.kill();
    const delayMs = START_MS + (this.restarts === 0 ? 0 : Math.min(300_000, 5000 * 2 ** this.restarts));
    world.clock.after(delayMs, () => {
      if (world.workers.includes(this)) world.start("worker", this).restarts = this.restarts + 1;
    });
  }

  serve(functions: SluiceFunction[], revision: string, options: Partial<WorkerOptions> = {}): this {
    return this.#run(
      runWorker({
        ...this.#ports(),
        api: this.kube,
        functions: functions.map((fn) => ({ fn, subscription: subscriptionOf(fn, revision, {}) })),
        concurrency: 8,
        // No resync comes in a world's life, so none can be what repairs the cluster.
        resyncMs: 10 * HOUR_MS,
        drain: this.#drain.signal,
        halt: this.#halt.signal,
        ...options,
      }),
    );
  }

  startForwarder(): this {
    return this.#run(
      runForwarder({
        ...this.#ports(),
        kube: this.kube,
        signal: this.#drain.signal,
        nats: TEAM.nats,
        teamSources: [
          async (report) => {
            for (const { signal } = this.#drain; !signal.aborted; await this.clock.sleep(500, signal))
              report([
                { ...TEAM, members: [...this.world.members].map((name) => ({ namespace: "home", name })) },
              ]);
          },
        ],
        scope: {},
        watchTimeoutSeconds: 60,
        retireAfterMs: HOUR_MS,
        history: { ageMs: 0, bytes: 0 },
      }),
    );
  }

  /** SIGKILL. What it has already sent to the API server may still land. */
  kill(): void {
    this.isDead = true;
    for (const clock of [this.clock, this.watchdogClock]) clock.stop();
    for (const bus of this.#buses) bus.disconnect();
  }

  /** SIGTERM, and SIGKILL after a grace period. */
  async stop(): Promise<void> {
    this.clock.after(0, () => this.#drain.abort(new Error("SIGTERM")));
    this.clock.after(DRAIN_MS, () => this.#halt.abort(new Error("SIGTERM")));
    await Promise.race([this.#ended, this.world.clock.sleep(2 * DRAIN_MS)]);
    this.kill();
  }

  /** Breaks its connection to NATS until `healed` resolves. */
  async disconnectUntil(healed: Promise<unknown>): Promise<void> {
    this.#cutOff++;
    for (const bus of this.#buses) bus.disconnect();
    await healed;
    if (--this.#cutOff === 0) for (const bus of this.#buses) bus.reconnect();
  }

  async #connect(clock: VirtualClock): Promise<MemoryBus> {
    if (this.#cutOff > 0) throw new Error("cannot connect to NATS");
    const bus = new MemoryBus(this.world.nats, clock, this.nats.to(clock));
    this.#buses.push(bus);
    return bus;
  }

  #ports() {
    const { world, clock } = this;
    const options = { level: "debug", base: null, timestamp: false, serializers: { err: messageOf } };
    return {
      clock,
      observer: new Vitals(clock),
      log: pino(options, { write: (line) => world.logged(this, line) }),
      connect: () => this.#connect(clock),
    };
  }

  #run(main: Promise<void>): this {
    const crashed = (why: string) =>
      this.world.violate({ guarantee: 8, key: "", text: `${this.name} ended by itself: ${why}` });
    this.#ended = main.then(
      () => void (this.#drain.signal.aborted || crashed("it returned")),
      (error) => crashed(error.stack),
    );
    return this;
  }
}
