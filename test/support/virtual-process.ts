// A worker or a forwarder on virtual time. All that reaches it goes through its own clock, which can freeze or stop.
import { pino } from "pino";
import { VirtualClock, type VirtualTime } from "../../shared/adapters/memory/clock.js";
import type { MemoryCluster } from "../../shared/adapters/memory/kube/cluster.js";
import { MemoryBus } from "../../shared/adapters/memory/nats/bus.js";
import type { MemoryNats } from "../../shared/adapters/memory/nats/server.js";
import { messageOf } from "../../shared/api/errors.js";
import { Vitals } from "../../shared/telemetry/vitals.js";
import { VirtualWatchdog } from "./virtual-watchdog.js";

/** Each way, to either server. */
const LATENCY_MS = 1;
const REQUESTS = [
  "resource",
  "statusSchema",
  "get",
  "getPast",
  "list",
  "create",
  "apply",
  "patch",
  "delete",
  "evict",
];

/** A call to the API server. */
export interface Request {
  verb: string;
  kind: string;
  /** The kind, reference or manifest that was sent. */
  target: any;
}

export class VirtualProcess {
  running = true;
  /** Its log lines, each with the virtual time as `at`. */
  readonly logs: any[] = [];
  readonly requests: Request[] = [];
  /** Sees each request as it arrives, and refuses it by throwing. A promise holds it up. */
  intercept: (request: Request) => unknown = () => {};
  /** While this is set, watches of the kind deliver nothing. */
  laggingKind: string | undefined;
  readonly drain = new AbortController();
  readonly halt = new AbortController();
  natsLatencyMs = LATENCY_MS;
  /** The bodies that it has published and read back, without those of scans and deliveries. */
  natsBytes = 0;
  /** Is called for each request or ack that it sends to NATS. */
  onNatsSend = (): unknown => undefined;
  #end!: () => void;
  readonly ended = new Promise<void>((resolve) => (this.#end = resolve));
  /** Set by `startWatchdog`. */
  watchdog!: VirtualWatchdog;
  readonly #buses: MemoryBus[] = [];
  #watchdogClock: VirtualClock | undefined;

  constructor(
    readonly name: string,
    readonly clock: VirtualClock,
    private readonly servers: { time: VirtualTime; clock: VirtualClock; cluster: MemoryCluster },
  ) {}

  /** The lines whose `msg` has this text, or matches this pattern. */
  logsMatching(match: string | RegExp): any[] {
    return this.logs.filter(({ msg }) => (typeof match === "string" ? msg.includes(match) : match.test(msg)));
  }

  /** SIGTERM: it drains, and cuts short the runs that outlast `drainMs`. */
  terminate(drainMs = 25_000): void {
    this.clock.after(0, () => this.drain.abort(new Error("SIGTERM")));
    this.clock.after(drainMs, () => this.halt.abort(new Error("SIGTERM")));
  }

  /** SIGKILL. A request that it has already sent still lands. */
  kill(): void {
    this.running = false;
    this.#end();
    this.clock.stop();
    this.#watchdogClock?.stop();
    this.disconnect();
  }

  /** Breaks its connections to NATS. */
  disconnect(): void {
    for (const bus of this.#buses) bus.disconnect();
  }

  reconnect(): void {
    for (const bus of this.#buses) bus.reconnect();
  }

  /** What both `runWorker` and `runForwarder` take. */
  ports() {
    const { clock, logs, servers } = this;
    const write = (line: string) => logs.push({ ...JSON.parse(line), at: servers.clock.elapsed() });
    const log = pino({ base: null, timestamp: false, serializers: { err: messageOf } }, { write });
    return { clock, log, observer: new Vitals(clock) };
  }

  /** Without one, a frozen `clock` is a frozen process. With one, it is a blocked main thread. */
  startWatchdog(account: MemoryNats): VirtualWatchdog {
    const own = (this.#watchdogClock = new VirtualClock(this.servers.time, this.clock.random));
    const threads = { main: this.clock, own, connect: () => this.connect(account, own) };
    return (this.watchdog = new VirtualWatchdog({
      ...threads,
      log: this.ports().log,
      end: () => this.kill(),
    }));
  }

  async connect(account: MemoryNats, clock = this.clock): Promise<MemoryBus> {
    const bus = new MemoryBus(account, clock, {
      toServer: (_, arrive) => void (this.onNatsSend(), this.servers.clock.after(this.natsLatencyMs, arrive)),
      toClient: (_, arrive) => void clock.after(this.natsLatencyMs, arrive),
    });
    const [publish, last] = [bus.publish.bind(bus), bus.last.bind(bus)];
    bus.publish = (subject, text, options) => (
      (this.natsBytes += text.length),
      publish(subject, text, options)
    );
    bus.last = async (stream, filter) => {
      const message = await last(stream, filter);
      this.natsBytes += message?.text.length ?? 0;
      return message;
    };
    this.#buses.push(bus);
    return bus;
  }

  /** Its client of the API server. */
  kube(): any {
    const { cluster } = this.servers;
    const calls = REQUESTS.map((verb) => [
      verb,
      (target, ...rest) => this.#request(verb, target, () => cluster[verb](target, ...rest)),
    ]);
    return {
      ...Object.fromEntries(calls),
      pages: (kind, options) => this.#stream("list", kind, cluster.pages(kind, options)),
      checkVersion: (kind, options) =>
        this.#request("watch", kind, () => cluster.checkVersion(kind, options)),
      watch: (kind, options) => this.#stream("watch", kind, cluster.watch(kind, options)),
    };
  }

  async #request(verb: string, target: any, serve: () => unknown) {
    await this.servers.clock.sleep(LATENCY_MS);
    try {
      const request = { verb, kind: target.kind, target };
      this.requests.push(request);
      await this.intercept(request);
      return await serve();
    } finally {
      await this.clock.sleep(LATENCY_MS);
    }
  }

  async *#stream<T>(verb: string, kind: any, batches: AsyncIterable<T>): AsyncGenerator<T> {
    await this.#request(verb, kind, () => {});
    try {
      for await (const batch of batches) {
        do await this.clock.sleep(LATENCY_MS);
        while (verb === "watch" && this.laggingKind === kind.kind);
        yield batch;
      }
    } finally {
      await this.clock.sleep(LATENCY_MS);
    }
  }
}
