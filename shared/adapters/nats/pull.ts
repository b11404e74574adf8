// Pulling from consumers. The client's own `consume` prefetches, and a prefetched message is one that an idle
// replica cannot run, so this asks for exactly as many as the caller has room for.
import { createInbox, type Msg, type Subscription } from "nats";
import { Bell } from "../../loops/supervise.js";
import type { Bus, Stored, StreamName } from "./jetstream.js";

const EXPIRES_MS = 1000;
const GRACE_MS = 2000;
const MAX_BYTES = 8 << 20;

export class Delivery implements Stored {
  readonly seq: number;
  readonly time: number;
  /** Its place among this consumer's deliveries. */
  readonly position: number;
  /** How many messages were waiting behind it. */
  readonly behind: number;
  readonly #outages: number;

  constructor(
    private readonly bus: Bus,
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
    this.#outages = bus.outages;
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

  /** After an outage the store may be a new one, where this sequence is another message's. So it is given back. */
  ack(): void {
    this.#answer(this.#outages === this.bus.outages ? "+ACK" : "-NAK");
  }

  /** Hands it to another replica at once. */
  giveBack(): void {
    this.#answer("-NAK");
  }

  /** Puts off its redelivery. */
  keep(): void {
    this.#answer("+WPI");
  }

  #answer(text: string): void {
    this.bus.wire.send({ subject: this.message.reply ?? "", text });
  }
}

/** How a request ended: with all it asked for, with no more to give, with no consumer to hear it, or with no word. */
type Ending = "more" | "empty" | "unheard" | "lost";

export class Puller {
  readonly #inbox = createInbox();
  readonly #subscription: Subscription;
  #requests = 0;
  #open: { reply: string; left: number; ending: Ending; bell: Bell } | undefined;

  constructor(
    private readonly bus: Bus,
    private readonly stream: StreamName,
    private readonly consumer: string,
    receive: (delivery: Delivery) => void,
  ) {
    bus.on("disconnect", this.#giveUp);
    this.#subscription = bus.connection.subscribe(`${this.#inbox}.*`, {
      callback: (error, message) => {
        if (error) return;
        const open = this.#open;
        if (message.reply) {
          receive(new Delivery(bus, message));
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
    this.#open.bell.ring();
    this.#open = undefined;
  }

  /** Asks for up to `count` messages, which go to `receive` as they come. With `wait`, waits a while for new ones. */
  async request(count: number, wait: boolean, signal: AbortSignal): Promise<Ending> {
    if (!this.bus.connected) return "lost";
    const open = {
      reply: `${this.#inbox}.${++this.#requests}`,
      left: count,
      ending: "lost" as Ending,
      bell: new Bell(),
    };
    this.#open = open;
    const limit = wait ? { expires: EXPIRES_MS * 1e6 } : { no_wait: true };
    this.bus.wire.send({
      subject: `$JS.API.CONSUMER.MSG.NEXT.${this.stream}.${this.consumer}`,
      text: JSON.stringify({ batch: count, max_bytes: MAX_BYTES, ...limit }),
      reply: open.reply,
    });
    await open.bell.wait(EXPIRES_MS + GRACE_MS, signal);
    return open.ending;
  }

  /** Messages already on their way still reach `receive`. */
  async close(): Promise<void> {
    this.bus.off("disconnect", this.#giveUp);
    if (this.bus.connected) {
      this.bus.wire.flush();
      this.#subscription.drain().catch(() => {});
      await this.bus.flush();
    } else {
      this.#subscription.unsubscribe();
    }
  }
}

interface Intake {
  /** The most messages to hold at once. */
  capacity: number;
  signal: AbortSignal;
  /** Must call `vacate` once the message no longer counts against `capacity`. More calls do nothing. */
  receive: (delivery: Delivery, vacate: () => void) => void;
  /** Called whenever the consumer has answered. */
  contact?: () => void;
}

/** Pulls from a durable consumer until `signal` aborts. A missing consumer is waited for. */
export async function consume(bus: Bus, stream: StreamName, consumer: string, intake: Intake): Promise<void> {
  const { capacity, signal } = intake;
  const room = new Bell();
  let held = 0;
  const puller = new Puller(bus, stream, consumer, (delivery) => {
    if (signal.aborted) return delivery.giveBack();
    let counted = true;
    held++;
    intake.receive(delivery, () => {
      if (counted) held--;
      counted = false;
      room.ring();
    });
  });
  while (!signal.aborted) {
    if (held >= capacity) {
      await room.wait(EXPIRES_MS, signal);
      // Lets the other acks of this turn come in, so that one request asks for all of their places.
      await new Promise(setImmediate);
      intake.contact?.();
    } else if (["lost", "unheard"].includes(await puller.request(capacity - held, true, signal))) {
      await new Bell().wait(100, signal);
    } else {
      intake.contact?.();
    }
  }
  await puller.close();
}
