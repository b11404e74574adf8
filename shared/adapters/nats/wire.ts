// Requests and replies on one connection. The client's own `request` builds an Error for every answer, and writes
// to the socket after every message; at several requests a run, those two were most of a worker's time.
import { createInbox, type Msg, type MsgHdrs, type NatsConnection } from "nats";
import { ACKS_EVERY_MS } from "../../protocol/timings.js";
import { Rate } from "../../util/rate.js";
import { systemClock } from "../clock.js";

const CHECK_EVERY_MS = 100;
/** Above this rate, messages wait a moment for company: each write wakes the server, and each answer this process. */
const BUSY = { perSecond: 600, lingerMs: 4 };
/** So many acks go out at once, since a server may limit how many are pending. */
const MAX_GATHERED_ACKS = 64;

interface Outgoing {
  subject: string;
  text: string;
  reply?: string;
  headers?: MsgHdrs;
}

/** Why a request has no answer. */
export type Silence = "timeout" | "disconnected" | Error;

export class Wire {
  readonly #inbox = createInbox();
  readonly #pending = new Map<string, { deadline: number; settle: (answer: Msg | Silence) => void }>();
  #queue: Outgoing[] = [];
  #cancelFlush: (() => void) | undefined;
  #flushAt = Infinity;
  #acks: string[] = [];
  #cancelAcks: (() => void) | undefined;
  #requests = 0;
  #checkedAt = 0;
  readonly #rate = new Rate();
  #checker: NodeJS.Timeout | undefined;

  constructor(private readonly connection: NatsConnection) {
    connection.subscribe(`${this.#inbox}.*`, {
      callback: (error, message) => (error ? this.failAll(error) : this.#settle(message.subject, message)),
    });
  }

  /**
   * Goes out with all else that is sent in this turn of the event loop. With `withinMs`, it may wait that long for the
   * next message. Messages keep their order, and may be lost.
   */
  send(message: Outgoing, withinMs = 0): void {
    const now = performance.now();
    const isBusy = this.#rate.add(1, now) > BUSY.perSecond;
    const waitMs = Math.max(withinMs, isBusy ? BUSY.lingerMs : 0);
    this.#queue.push(message);
    if (now + waitMs >= this.#flushAt) return;
    this.#cancelFlush?.();
    this.#flushAt = now + waitMs;
    this.#cancelFlush = systemClock.after(waitMs, this.#write);
  }

  /** An ack that is lost has its message delivered again. */
  ack(subject: string): void {
    if (this.#acks.push(subject) >= MAX_GATHERED_ACKS) this.#sendAcks();
    else this.#cancelAcks ??= systemClock.after(systemClock.untilTick(ACKS_EVERY_MS), this.#sendAcks);
  }

  readonly #sendAcks = (): void => {
    for (const subject of this.#takeAcks()) this.send({ subject, text: "+ACK" });
  };

  #takeAcks(): string[] {
    this.#cancelAcks?.();
    this.#cancelAcks = undefined;
    return this.#acks.splice(0);
  }

  request(
    subject: string,
    text: string,
    headers: MsgHdrs | undefined,
    timeoutMs: number,
  ): Promise<Msg | Silence> {
    const reply = `${this.#inbox}.${(++this.#requests).toString(36)}`;
    this.send({ subject, text, reply, headers });
    if (!this.#checker) this.#checkedAt = performance.now();
    this.#checker ??= setInterval(this.#check, CHECK_EVERY_MS);
    return new Promise((settle) =>
      this.#pending.set(reply, { deadline: performance.now() + timeoutMs, settle }),
    );
  }

  /** Sends all that is waiting. */
  flush(): void {
    this.#sendAcks();
    this.#write();
  }

  readonly #write = (): void => {
    const queue = this.#queue;
    this.#cancelFlush?.();
    this.#queue = [];
    this.#flushAt = Infinity;
    for (const { subject, text, reply, headers } of queue) {
      try {
        this.connection.publish(subject, Buffer.from(text), { reply, headers });
      } catch (error) {
        this.#settle(reply ?? "", error as Error);
      }
    }
  };

  failAll(why: Silence): void {
    // After an outage the store may be a new one, where an ack's sequence is another message's.
    if (why === "disconnected") this.#takeAcks();
    for (const reply of this.#pending.keys()) this.#settle(reply, why);
  }

  #settle(reply: string, answer: Msg | Silence): void {
    this.#pending.get(reply)?.settle(answer);
    this.#pending.delete(reply);
  }

  readonly #check = (): void => {
    const now = performance.now();
    // While this thread was blocked, it neither sent requests nor read answers. That time does not count.
    const blockedMs = Math.max(0, now - this.#checkedAt - 2 * CHECK_EVERY_MS);
    this.#checkedAt = now;
    for (const [reply, request] of this.#pending)
      if (now > (request.deadline += blockedMs)) this.#settle(reply, "timeout");
    if (this.#pending.size > 0) return;
    clearInterval(this.#checker);
    this.#checker = undefined;
  };
}
