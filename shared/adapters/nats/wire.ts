// Requests and replies on one connection. The client's own `request` builds an Error for every answer, and writes
// to the socket after every message; at several requests a run, those two were most of a worker's time.
import { createInbox, type Msg, type MsgHdrs, type NatsConnection } from "nats";
import { Rate } from "../../util/rate.js";

const CHECK_EVERY_MS = 100;
/** Above this rate, messages wait a moment for company: each write wakes the server, and each answer this process. */
const BUSY = { perSecond: 600, lingerMs: 4 };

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
  #requests = 0;
  #checkedAt = 0;
  readonly #rate = new Rate();
  #checker: NodeJS.Timeout | undefined;

  constructor(private readonly connection: NatsConnection) {
    connection.subscribe(`${this.#inbox}.*`, {
      callback: (error, message) => (error ? this.failAll(error) : this.#settle(message.subject, message)),
    });
  }

  /** Goes out with all else that is sent in this turn of the event loop. It may be lost. */
  send(message: Outgoing): void {
    const isBusy = this.#rate.add(1, performance.now()) > BUSY.perSecond;
    if (this.#queue.push(message) > 1) return;
    if (isBusy) setTimeout(this.flush, BUSY.lingerMs);
    else setImmediate(this.flush);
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

  readonly flush = (): void => {
    const queue = this.#queue;
    this.#queue = [];
    for (const { subject, text, reply, headers } of queue) {
      try {
        this.connection.publish(subject, Buffer.from(text), { reply, headers });
      } catch (error) {
        this.#settle(reply ?? "", error as Error);
      }
    }
  };

  failAll(why: Silence): void {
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
