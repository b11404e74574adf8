// Pull requests to a consumer. The client's own `consume` prefetches, so it is not used.
import { createInbox, type Msg, type Subscription } from "nats";
import { Wakeup } from "../../loops/wakeup.js";
import type { Delivery, Puller } from "../../ports/bus.js";
import type { StreamName } from "../../protocol/subjects.js";
import { systemClock } from "../clock.js";
import type { JetStream } from "./jetstream.js";

const EXPIRES_MS = 1000;
const GRACE_MS = 2000;
const MAX_BYTES = 8 << 20;

export class NatsDelivery implements Delivery {
  readonly seq: number;
  readonly time: number;
  /** Its place among this consumer's deliveries. */
  readonly position: number;
  readonly behind: number;
  readonly #outages: number;

  constructor(
    private readonly js: JetStream,
    private readonly message: Msg,
  ) {
    const tokens = (message.reply ?? "").split(".");
    const [seq = 0, position = 0, nanos = 0, behind = 0] = tokens
      .slice(tokens.length === 9 ? 5 : 7)
      .map(Number);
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
    this.#answer(this.#outages === this.js.outages ? "+ACK" : "-NAK");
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

/** How a request ended: with all it asked for, with no more to give, with no consumer to hear it, or with no word. */
type Ending = "more" | "empty" | "unheard" | "lost";

export class NatsPuller implements Puller {
  readonly #inbox = createInbox();
  readonly #subscription: Subscription;
  #requests = 0;
  #open: { reply: string; left: number; ending: Ending; wakeup: Wakeup } | undefined;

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
          if (open && --open.left === 0) this.#end("more");
        } else if (message.subject === open?.reply) {
          const { code, description = "" } = message.headers ?? {};
          this.#end(
            code === 404 || code === 408
              ? "empty"
              : /MaxBytes|Batch Completed/.test(description)
                ? "more"
                : code === 503
                  ? "unheard"
                  : "lost",
          );
        }
      },
    });
  }

  /** A server forgets the requests of a connection that it has lost. */
  readonly #giveUp = (): void => this.#end("lost");

  #end(ending: Ending): void {
    if (!this.#open) return;
    this.#open.ending = ending;
    this.#open.wakeup.wake();
    this.#open = undefined;
  }

  /** Asks for up to `count` messages, which go to `receive` as they come. With `wait`, waits a while for new ones. */
  async request(count: number, wait: boolean, signal: AbortSignal): Promise<Ending> {
    if (!this.js.connected) return "lost";
    const open = {
      reply: `${this.#inbox}.${++this.#requests}`,
      left: count,
      ending: "lost" as Ending,
      wakeup: new Wakeup(systemClock),
    };
    this.#open = open;
    const limit = wait ? { expires: EXPIRES_MS * 1e6 } : { no_wait: true };
    this.js.wire.send({
      subject: `$JS.API.CONSUMER.MSG.NEXT.${this.stream}.${this.consumer}`,
      text: JSON.stringify({ batch: count, max_bytes: MAX_BYTES, ...limit }),
      reply: open.reply,
    });
    await open.wakeup.sleep(EXPIRES_MS + GRACE_MS, signal);
    return open.ending;
  }

  async pull(count: number, signal: AbortSignal): Promise<boolean> {
    const ending = await this.request(count, true, signal);
    return ending === "more" || ending === "empty";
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
