// A process's network: to NATS, and to the API server. All that reaches the process goes through its clock.
import type { VirtualClock } from "../../shared/adapters/memory/clock.js";
import type { Network } from "../../shared/adapters/memory/nats/connection.js";
import { NotAuthorizedError } from "../../shared/api/errors.js";
import { refOf } from "../../shared/api/objects.js";
import type { Kube } from "../../shared/ports/kube.js";
import type { Process } from "./process.js";
import type { World } from "./world.js";

export type Mishap = `${"lose" | "repeat" | "delay"} ${"request" | "answer" | "delivery" | "ack"}`;

/** What goes wrong on one link, and until when. */
export class Link {
  /** Until then nothing gets through. It is not lost, as TCP sends it again. */
  stalledUntil = 0;
  /** When the last delayed message arrives. */
  lateUntil = 0;
  readonly #mishaps = new Map<Mishap, number>();

  constructor(
    protected readonly world: World,
    protected readonly process: Process,
  ) {}

  /** For a while, this happens to one message in three. */
  suffer(mishap: Mishap, millis: number): void {
    this.#mishaps.set(mishap, this.world.time.now + millis);
  }

  protected strikes(mishap: Mishap): boolean {
    if (this.#mishaps.size === 0 || !this.#mishaps.has(mishap)) return false;
    if (this.#mishaps.get(mishap)! > this.world.time.now) return this.world.random.chance(1 / 3);
    this.#mishaps.delete(mishap);
    return false;
  }

  /** How long a message takes. */
  protected latency(usualMs: number, isDelayed: boolean): number {
    const { time, random } = this.world;
    const delayMs = isDelayed ? random.pick([30, 300, 1500, 6000]) * random.next() : 0;
    if (delayMs > 0)
      this.lateUntil = Math.max(this.lateUntil, Math.max(this.stalledUntil, time.now) + delayMs);
    return Math.max(0, this.stalledUntil - time.now) + usualMs * (0.2 + random.next()) + delayMs;
  }
}

/** One TCP connection, so messages of one direction stay in order. */
export class NatsLink extends Link implements Network {
  #lastArrival = { server: 0, client: 0 };

  toServer(what, arrive): void {
    const asSender = () => this.world.as(this.process, arrive);
    this.#carry("server", what, (millis) => this.world.time.after(millis, asSender));
  }

  toClient(what, arrive, clock = this.process.clock): void {
    this.#carry("client", what, (millis) => clock.after(millis, arrive));
  }

  /** The same link, for a thread with another clock. */
  to(clock: VirtualClock): Network {
    return {
      toServer: (what, arrive) => this.toServer(what, arrive),
      toClient: (what, arrive) => this.toClient(what, arrive, clock),
    };
  }

  #carry(to: "server" | "client", what, send: (millis: number) => void): void {
    if (this.strikes(`lose ${what}` as Mishap)) return;
    const { now } = this.world.time;
    const at = Math.max(
      this.#lastArrival[to] + 0.001,
      now + this.latency(1, this.strikes(`delay ${what}` as Mishap)),
    );
    this.#lastArrival[to] = at;
    send(at - now);
    if (this.strikes(`repeat ${what}` as Mishap)) send(at - now + this.latency(1, true));
  }
}

const NO_ANSWER = "no answer from the API server";

/** Each request travels by itself. One whose caller has given up may still land. */
export class KubeLink extends Link implements Kube {
  resource = (kind) => this.world.cluster.resource(kind);
  statusSchema = () => this.world.cluster.statusSchema();
  get = (ref, signal?) => this.#call(ref.namespace, signal, () => this.world.cluster.get(ref));
  getPast = (ref, version, signal?) =>
    this.#call(ref.namespace, signal, () => this.world.cluster.getPast(ref, version));
  list = (kind, { signal, ...options }: any) =>
    this.#call(options.namespace, signal, () => this.world.cluster.list(kind, options));
  create = (object, { signal, ...options }: any) =>
    this.#call(object.metadata.namespace, signal, () => this.world.cluster.create(object, options), false);
  apply = (object, { signal, ...options }: any) =>
    this.#write(refOf(object), signal, () => this.world.cluster.apply(object, options));
  patch = (ref, patch, { signal, ...options }: any) =>
    this.#write(ref, signal, () => this.world.cluster.patch(ref, patch, options));
  delete = (ref, { signal, ...options }: any) =>
    this.#call(ref.namespace, signal, () => this.world.cluster.delete(ref, options));

  evict = (ref, { signal, ...options }: any) =>
    this.#call(ref.namespace, signal, () => this.world.cluster.evict(ref, options), false);

  checkVersion = (kind, { signal, ...options }: any) =>
    this.#call("", signal, () => this.world.cluster.checkVersion(kind, options), false);

  async *pages(kind, { signal, ...options }: any) {
    // Small pages, so that objects change in the middle of a list.
    const pages = this.world.cluster.pages(kind, { limit: 25, ...options });
    for (
      let next;
      !(next = await this.#call("", signal, () => this.#convert(kind).then(() => pages.next()), false)).done;
    )
      yield next.value;
  }

  async *watch(kind, { onOpen, ...options }: any) {
    const { cluster, checker } = this.world;
    const { restores } = checker;
    await this.#call("", options.signal, () => this.#convert(kind));
    if (restores !== checker.restores) throw new Error(NO_ANSWER);
    onOpen?.();
    const arrival = () => this.process.clock.sleep(this.latency(3, this.strikes("delay answer")));
    try {
      for await (const events of cluster.watch(kind, options)) {
        await this.#convert(kind).finally(arrival);
        if (this.strikes("lose answer")) throw new Error(NO_ANSWER);
        yield events;
      }
    } finally {
      await arrival();
    }
  }

  /** Fails or hangs while the kind is broken. */
  async #convert({ kind }): Promise<void> {
    if (this.world.brokenKind?.kind === kind) await this.world.brokenKind.attempt();
  }

  async #write(ref, signal, serve) {
    const { checker } = this.world;
    if (!signal?.aborted) checker.writeSent(this.process, ref);
    const { restores } = checker;
    const stored = await this.#call(ref.namespace, signal, serve);
    if (restores === checker.restores) checker.writeAnswered(this.process, stored);
    return stored;
  }

  #call(
    namespace: string,
    signal: AbortSignal | undefined,
    serve: () => Promise<any>,
    mayRepeat = true,
  ): Promise<any> {
    const { world, process } = this;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => reject(signal!.reason);
      signal?.addEventListener("abort", abort);
      const reply = (settle) => (value) =>
        process.clock.after(this.latency(3, this.strikes("delay answer")), () => {
          signal?.removeEventListener("abort", abort);
          settle(value);
        });
      const { restores } = world.checker;
      const arrive = (isRepeat: boolean) => {
        if (world.isApiDown || restores !== world.checker.restores || this.strikes("lose request"))
          return reply(reject)(new Error(NO_ANSWER));
        if (process.role === "worker" && namespace && !world.isAllowed(namespace))
          return reply(reject)(new NotAuthorizedError(`the worker is forbidden in ${namespace}`));
        const answer = world.as(process, serve);
        // The client sends a request again if its connection breaks, so the request can land twice.
        if (mayRepeat && !isRepeat && this.strikes("repeat request")) {
          answer.catch(() => {});
          world.time.after(this.latency(10, false), () => arrive(true));
        } else if (this.strikes("lose answer")) {
          answer.catch(() => {});
          reply(reject)(new Error(NO_ANSWER));
        } else {
          answer.then(reply(resolve), reply(reject));
        }
      };
      world.time.after(this.latency(3, this.strikes("delay request")), () => arrive(false));
    });
  }
}
