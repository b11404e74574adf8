// Requests to JetStream on one connection, and the operations of the `Store` port that take a single request.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { Events, headers, type Msg, type NatsConnection } from "nats";
import { messageOf } from "../../api/errors.js";
import { FullError, type PublishOptions, type StoredMessage } from "../../ports/bus.js";
import type { StreamName } from "../../protocol/subjects.js";
import { scoped } from "../../util/signals.js";
import { systemClock } from "../clock.js";
import { Wire } from "./wire.js";

/** JetStream refused a request. */
export class JetStreamError extends Error {
  constructor(
    message: string,
    readonly code: number,
  ) {
    super(message);
  }
}

export function isRefusal(error: unknown, ...codes: number[]): boolean {
  return error instanceof JetStreamError && codes.includes(error.code);
}

/** For `catch`: a refusal with one of `codes` gives undefined, and any other error is thrown on. */
export function tolerating(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRefusal(error, ...codes)) throw error;
  };
}

export const CODES = {
  consumerMissing: 10014,
  tooManyConsumers: 10026,
  noSuchTier: 10120,
  ackPendingTooHigh: 10121,
  messageMissing: 10037,
  sequenceMissing: 10043,
  deleteFailed: 10057,
  streamExists: 10058,
  streamMissing: 10059,
  wrongSequence: 10071,
  /** A cluster of NATS 2.11 or later says this if another write to the subject is under way. */
  writeUnderWay: 10164,
  accountFull: 10002,
  serverFull: 10023,
  storeFailed: 10077,
  jetStreamOff: 10076,
  accountWithoutJetStream: 10039,
};

function isForLackOfRoom(error: unknown): boolean {
  const isStreamFull =
    isRefusal(error, CODES.storeFailed) && /maximum (bytes|messages) exceeded/.test(messageOf(error));
  return isStreamFull || isRefusal(error, CODES.accountFull, CODES.serverFull);
}

const NO_JETSTREAM =
  "has no JetStream for this account: start nats-server with --jetstream, and enable it for the account";
const NO_RESPONDERS = 503;
const TIMEOUT_MS = 5000;
const CLOCK_FRESH_MS = 5000;

export class JetStream extends EventEmitter<{ reconnect: []; disconnect: [] }> {
  readonly id = randomUUID();
  readonly wire: Wire;
  protected readonly apiPrefix: string = "$JS.API";
  #connected = true;
  #serverClock: { offset: number; at: number } | undefined;
  /** Whether reads may skip the stream's leader. A follower can be behind, so only streams of one copy allow it. */
  directReads = false;
  /** Whether the account had the stream HISTORY, when last looked at. */
  hasHistory = false;
  /** Whether EVENTS held any message at that time. */
  hasEvents = false;
  /** The streams' identity at that time. */
  streamsId = "";
  /** When each consumer was last seen to exist. Whatever could mean that one is gone clears them all. */
  readonly knownConsumers = new Map<string, number>();
  /** How many times the connection has been lost. */
  outages = 0;

  constructor(
    readonly connection: NatsConnection,
    readonly address: string,
    readonly replicas: number | undefined,
  ) {
    super();
    this.setMaxListeners(0);
    this.wire = new Wire(connection);
    void this.#followStatus();
  }

  async #followStatus(): Promise<void> {
    for await (const { type } of this.connection.status()) {
      if (type !== Events.Disconnect && type !== Events.Reconnect) continue;
      this.#connected = type === Events.Reconnect;
      this.#serverClock = undefined;
      this.knownConsumers.clear();
      if (!this.#connected) {
        this.outages++;
        this.wire.failAll("disconnected");
      }
      this.emit(this.#connected ? "reconnect" : "disconnect");
    }
  }

  get connected(): boolean {
    return this.#connected && !this.connection.isClosed();
  }

  get closed(): Promise<unknown> {
    return this.connection.closed();
  }

  get maxPayload(): number {
    return this.connection.info?.max_payload ?? 1 << 20;
  }

  get #lost(): string {
    return `lost the connection to NATS at ${this.address}`;
  }

  /** Undefined if nobody serves the subject. */
  async #send(subject: string, text: string, options: PublishOptions): Promise<Msg | undefined> {
    if (!this.connected) throw new Error(this.#lost);
    const sent = options.header || options.expect !== undefined ? headers() : undefined;
    if (options.header) sent?.set(...options.header);
    if (options.expect !== undefined)
      sent?.set("Nats-Expected-Last-Subject-Sequence", String(options.expect));
    const answer = await this.wire.request(subject, text, sent, options.timeoutMs ?? TIMEOUT_MS);
    if (answer === "disconnected") throw new Error(this.#lost);
    if (answer === "timeout") throw new Error(`NATS at ${this.address} did not answer in time`);
    if (answer instanceof Error)
      throw new Error(`NATS at ${this.address} failed: ${messageOf(answer)}`, { cause: answer });
    return answer.data.length > 0 || answer.headers?.code !== NO_RESPONDERS ? answer : undefined;
  }

  async ask(subject: string, text: string, timeoutMs: number): Promise<string | undefined> {
    return (await this.#send(subject, text, { timeoutMs }))?.string();
  }

  async #request(subject: string, text: string, options: PublishOptions = {}): Promise<Msg> {
    const answer = await this.#send(subject, text, options);
    if (answer) return answer;
    const why = this.connection.info?.jetstream ? "has a stream missing or without a leader" : NO_JETSTREAM;
    throw new Error(`NATS at ${this.address} ${why}`);
  }

  #answer<T>(reply: Msg): T {
    const answer = reply.json<T & { error?: { err_code: number; description: string } }>();
    if (!answer.error) return answer;
    const { err_code: code, description } = answer.error;
    const off = code === CODES.jetStreamOff || code === CODES.accountWithoutJetStream;
    throw new JetStreamError(
      `NATS at ${this.address} ${off ? NO_JETSTREAM : `refused: ${description}`}`,
      code,
    );
  }

  /** One call of the JetStream API, such as "STREAM.INFO.EVENTS". */
  async api<T>(call: string, body?: object, timeoutMs?: number): Promise<T> {
    const text = body ? JSON.stringify(body) : "";
    return this.#answer<T>(await this.#request(`${this.apiPrefix}.${call}`, text, { timeoutMs }));
  }

  async publish(subject: string, text: string, options?: PublishOptions): Promise<number | undefined> {
    try {
      return this.#answer<{ seq: number }>(await this.#request(subject, text, options)).seq;
    } catch (error) {
      if (isRefusal(error, CODES.wrongSequence, CODES.writeUnderWay)) return undefined;
      if (isForLackOfRoom(error)) throw new FullError(`storage is full: ${messageOf(error)}`);
      throw error;
    }
  }

  async last(stream: StreamName, subject: string): Promise<StoredMessage | undefined> {
    if (this.directReads) {
      const reply = await this.#request(`${this.apiPrefix}.DIRECT.GET.${stream}.${subject}`, "");
      const got = reply.headers;
      if (got?.code === 404) return undefined;
      if (!got || got.hasError) throw new Error(`NATS at ${this.address} refused: ${got?.description}`);
      return {
        seq: Number(got.last("Nats-Sequence")),
        time: Date.parse(got.last("Nats-Time-Stamp")),
        text: reply.string(),
      };
    }
    return this.#fromLeader(stream, { last_by_subj: subject });
  }

  first(stream: StreamName, filter: string, from: number): Promise<StoredMessage | undefined> {
    return this.#fromLeader(stream, { next_by_subj: filter, seq: from });
  }

  async #fromLeader(stream: StreamName, which: object): Promise<StoredMessage | undefined> {
    const found = await this.api<{ message: { seq: number; time: string; data?: string } }>(
      `STREAM.MSG.GET.${stream}`,
      which,
    ).catch(tolerating(CODES.messageMissing));
    if (!found) return undefined;
    const { seq, time, data = "" } = found.message;
    return { seq, time: Date.parse(time), text: Buffer.from(data, "base64").toString() };
  }

  async remove(stream: StreamName, seq: number): Promise<void> {
    await this.api(`STREAM.MSG.DELETE.${stream}`, { seq, no_erase: true }).catch(
      tolerating(CODES.sequenceMissing, CODES.deleteFailed, CODES.messageMissing),
    );
  }

  async purge(stream: StreamName, filter: string): Promise<void> {
    await this.api(`STREAM.PURGE.${stream}`, { filter });
  }

  async subjects(stream: StreamName, filter: string, limit = Infinity): Promise<string[]> {
    let found: string[] = [];
    for (;;) {
      const { state, total } = await this.api<{ state: { subjects?: object }; total?: number }>(
        `STREAM.INFO.${stream}`,
        { subjects_filter: filter, offset: found.length },
      );
      const page = Object.keys(state.subjects ?? {});
      found = found.concat(page);
      if (page.length === 0 || found.length >= Math.min(total ?? 0, limit)) return found;
    }
  }

  async serverTime(): Promise<number> {
    if (!this.#serverClock || performance.now() - this.#serverClock.at > CLOCK_FRESH_MS) {
      const { ts } = await this.api<{ ts: string }>("STREAM.INFO.LEASES");
      this.#serverClock = { offset: Date.parse(ts) - performance.now(), at: performance.now() };
    }
    return performance.now() + this.#serverClock.offset;
  }

  /** Resolves once the server has all that was sent, or after a second of silence. */
  async flush(): Promise<void> {
    this.wire.flush();
    if (!this.connected) return;
    await scoped([], ({ signal }) =>
      Promise.race([this.connection.flush().catch(() => {}), systemClock.sleep(1000, signal)]),
    );
  }

  async close(): Promise<void> {
    await this.flush();
    await this.connection.close();
    this.wire.failAll("disconnected");
  }
}
