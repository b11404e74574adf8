// Pull requests to a consumer. The client's own `consume` prefetches, so it is not used.
import { isDeepStrictEqual } from "node:util";
import { createInbox, type Msg, type Subscription } from "nats";
import { Wakeup } from "../../loops/wakeup.js";
import type { Delivery, Puller } from "../../ports/bus.js";
import type { StreamName } from "../../protocol/subjects.js";
import { PULL_EXPIRES_MS, PULL_GRACE_MS } from "../../protocol/timings.js";
import { systemClock } from "../clock.js";
import type { JetStream } from "./jetstream.js";

const MAX_BYTES = 8 << 20;

export class NatsDelivery implements Delivery {
  readonly seq: number;
  readonly time: number;
  /** Its place among this consumer's deliveries. */
  readonly position: number;
  readonly behind: number;
  readonly attempt: number;
  readonly #outages: number;

  constructor(
    private readonly js: JetStream,
    private readonly message: Msg,
  ) {
    const tokens = (message.reply ?? "").split(".");
    const [attempt = 1, seq = 0, position = 0, nanos = 0, behind = 0] = tokens
      .slice(tokens.length === 9 ? 4 : 6)
      .map(Number);
    this.attempt = attempt;
    this.seq = seq;
    this.position = position;
    this.time = nanos / 1e6;
    this.behind = behind;
    this.#outages = js.outages;
  }

  get subject(): string {
    return this.message.subject;
  }

  get text(): string {
    return this.message.string();
  }

  header(name: string): string {
    return this.message.headers?.get(name) ?? "";
  }

  /** After an outage the store may be a new one, where this sequence is another message's. So it gets a nak. */
  ack(): void {
    if (this.#outages === this.js.outages) this.js.wire.ack(this.message.reply ?? "");
    else this.nak();
  }

  nak(): void {
    this.#answer("-NAK");
  }

  inProgress(): void {
    this.#answer("+WPI");
  }

  #answer(text: string): void {
    this.js.wire.send({ subject: this.message.reply ?? "", text });
  }
}

/** What a consumer allows one request. It takes these from the server's limits, or from an operator's edit. */
interface RequestLimits {
  max_batch?: number;
  /** In nanoseconds. */
  max_expires?: number;
  max_bytes?: number;
}

/** How a request ended: with all it asked for, with no more to give, with no consumer to hear it, or with no word. */
type Ending = "more" | "empty" | "unheard" | "lost";

interface OpenRequest {
  reply: string;
  /** How many more messages it may get. */
  left: number;
  /** The server's word on why it gets no more. */
  status?: { code?: number; description: string };
  wakeup: Wakeup;
}

export class NatsPuller implements Puller {
  readonly #inbox = createInbox();
  readonly #subscription: Subscription;
  #requests = 0;
  #open: OpenRequest | undefined;
  #limits: RequestLimits = {};
  /** The next message alone is over the limit on bytes, so it must be asked for without one. */
  #nextIsLarge = false;
  #wasHeard = true;

  constructor(
    private readonly js: JetStream,
    private readonly stream: StreamName,
    private readonly consumer: string,
    receive: (delivery: NatsDelivery) => void,
  ) {
    js.on("disconnect", this.#giveUp);
    this.#subscription = js.connection.subscribe(`${this.#inbox}.*`, {
      callback: (error, message) => {
        if (error) return;
        const open = this.#open;
        if (message.reply) {
          receive(new NatsDelivery(js, message));
          if (open && --open.left === 0) this.#end();
        } else if (message.subject === open?.reply) {
          const { code, description = "" } = message.headers ?? {};
          open.status = { code, description };
          this.#end();
        }
      },
    });
  }

  /** A server forgets the requests of a connection that it has lost. */
  readonly #giveUp = (): void => this.#end();

  #end(): void {
    this.#open?.wakeup.wake();
    this.#open = undefined;
  }

  /** Asks for up to `count` messages, which go to `receive` as they come. It waits up to `waitMs` for new ones. */
  async request(count: number, waitMs: number, signal: AbortSignal): Promise<Ending> {
    if (!this.js.connected) return "lost";
    const { max_batch = Infinity, max_expires = Infinity, max_bytes = Infinity } = this.#limits;
    const batch = this.#nextIsLarge ? 1 : Math.min(count, max_batch);
    const open: OpenRequest = {
      reply: `${this.#inbox}.${++this.#requests}`,
      left: batch,
      wakeup: new Wakeup(systemClock),
    };
    this.#open = open;
    this.js.wire.send({
      subject: `$JS.API.CONSUMER.MSG.NEXT.${this.stream}.${this.consumer}`,
      text: JSON.stringify({
        batch,
        ...(!this.#nextIsLarge && { max_bytes: Math.min(MAX_BYTES, max_bytes) }),
        ...(waitMs > 0 ? { expires: Math.min(waitMs * 1e6, max_expires) } : { no_wait: true }),
      }),
      reply: open.reply,
    });
    await open.wakeup.sleep(PULL_EXPIRES_MS + PULL_GRACE_MS, signal);

    const { code, description = "" } = open.status ?? {};
    const outOfBytes = description.includes("Exceeds MaxBytes");
    this.#nextIsLarge = outOfBytes && open.left === batch;
    if (open.left === 0 || outOfBytes || description.includes("Batch Completed")) return "more";
    if (code === 404 || code === 408) return "empty";
    if (code === 503) return "unheard";
    if (description.startsWith("Exceeded MaxRequest") && (await this.#learnLimits())) return "more";
    if (code === 400 || /^Exceeded|push based/.test(description))
      throw new Error(`NATS at ${this.js.address} refused a pull from ${this.stream}: ${description}`);
    return "lost";
  }

  /** Resolves to whether the consumer's limits differ from those known so far. */
  async #learnLimits(): Promise<boolean> {
    const info = await this.js.api<{ config: RequestLimits }>(
      `CONSUMER.INFO.${this.stream}.${this.consumer}`,
    );
    const { max_batch, max_expires, max_bytes } = info.config;
    const before = this.#limits;
    this.#limits = { max_batch, max_expires, max_bytes };
    return !isDeepStrictEqual(before, this.#limits);
  }

  async pull(count: number, signal: AbortSignal): Promise<boolean> {
    // After a silence, a prompt answer keeps the probes from failing.
    const waitMs = systemClock.untilTick(this.#wasHeard ? PULL_EXPIRES_MS : PULL_EXPIRES_MS / 2);
    const ending = await this.request(count, waitMs, signal);
    this.#wasHeard = ending === "more" || ending === "empty";
    if (!this.#wasHeard) this.js.knownConsumers.clear();
    return this.#wasHeard;
  }

  async close(): Promise<void> {
    this.js.off("disconnect", this.#giveUp);
    if (this.js.connected) {
      this.js.wire.flush();
      this.#subscription.drain().catch(() => {});
      await this.js.flush();
    } else {
      this.#subscription.unsubscribe();
    }
  }
}
