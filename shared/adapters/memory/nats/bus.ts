// The `Bus` port on `MemoryNats`. test/contract/bus.test.ts holds it to what a real server does.
import type {
  Bus,
  ConsumerProgress,
  Delivery,
  Message,
  PublishOptions,
  Puller,
  Quota,
  ScanOptions,
  StoredMessage,
  StreamsState,
} from "../../../ports/bus.js";
import { SIZE_HEADER } from "../../../ports/bus.js";
import type { Clock } from "../../../ports/clock.js";
import type { ConsumerSpec } from "../../../protocol/consumers.js";
import { matcherOf, type StreamName } from "../../../protocol/subjects.js";
import { PULL_EXPIRES_MS, PULL_GRACE_MS } from "../../../protocol/timings.js";
import { MemoryConnection, PERFECT_NETWORK } from "./connection.js";
import type { MemoryNats } from "./server.js";
import type { Pull, StreamMessage } from "./stream.js";

const SCAN_BATCH = 256;
/** How long the server holds a request for messages, and how long the client waits for its answer. */
const PULL_MS = { server: PULL_EXPIRES_MS, client: PULL_EXPIRES_MS + PULL_GRACE_MS };
const SERVER_TIME_FRESH_MS = 5000;

function received({ header, ...message }: StreamMessage, behind: number): Message {
  return { ...message, behind, header: (name) => (header?.[0] === name ? header[1] : "") };
}

function withoutText(message: Message): Message {
  const size = String(Buffer.byteLength(message.text));
  return { ...message, text: "", header: (name) => (name === SIZE_HEADER ? size : message.header(name)) };
}

export class MemoryBus extends MemoryConnection implements Bus {
  readonly id: string;
  readonly address = "memory";
  readonly maxPayload = 1 << 20;
  readonly closed: Promise<void>;
  #markClosed!: () => void;
  #serverTime: { time: number; at: number } | undefined;

  constructor(
    private readonly server: MemoryNats,
    clock: Clock,
    network = PERFECT_NETWORK,
  ) {
    super(clock, network);
    this.id = clock.uniqueId();
    this.closed = new Promise((resolve) => (this.#markClosed = resolve));
  }

  async close(): Promise<void> {
    this.sendAcks();
    await this.request(() => {}, 1000).catch(() => {});
    this.disconnect();
    this.#markClosed();
  }

  ensureStreams(): Promise<StreamsState> {
    return this.request(() => this.server.ensureStreams());
  }

  streamNames(): Promise<string[]> {
    return this.request(() => this.server.streamNames);
  }

  quotas(): Promise<Quota[]> {
    return this.request(() => this.server.quotas);
  }

  publish(subject: string, text: string, options?: PublishOptions): Promise<number | undefined> {
    return this.request(() => this.server.publish(subject, text, options), options?.timeoutMs);
  }

  last(stream: StreamName, filter: string): Promise<StoredMessage | undefined> {
    return this.request(() => this.server.stream(stream).matching(filter).at(-1));
  }

  first(stream: StreamName, filter: string, from: number): Promise<StoredMessage | undefined> {
    return this.request(() =>
      this.server
        .stream(stream)
        .matching(filter)
        .find(({ seq }) => seq >= from),
    );
  }

  ask(subject: string, text: string, timeoutMs: number): Promise<string | undefined> {
    return this.longRequest<string | undefined>((reply) => {
      if (![...this.server.responders].some((take) => take(subject, text, reply))) reply(undefined);
    }, timeoutMs);
  }

  serve(
    filter: string,
    signal: AbortSignal,
    answer: (text: string, subject: string) => Promise<string>,
  ): void {
    if (signal.aborted) return;
    const matches = matcherOf(filter);
    const take = (subject: string, text: string, reply: (text: string) => void): boolean => {
      if (!this.connected || !matches(subject)) return false;
      const send = (answered: string): void => this.toServer("request", () => reply(answered));
      this.toClient("delivery", () => void answer(text, subject).then(send, () => {}));
      return true;
    };
    this.server.responders.add(take);
    signal.addEventListener("abort", () => this.server.responders.delete(take));
  }

  remove(stream: StreamName, seq: number): Promise<void> {
    return this.request(() => this.server.stream(stream).remove(seq));
  }

  purge(name: StreamName, filter: string): Promise<void> {
    return this.request(() => {
      const stream = this.server.stream(name);
      for (const { seq } of stream.matching(filter)) stream.remove(seq);
    });
  }

  subjects(stream: StreamName, filter: string): Promise<string[]> {
    return this.request(() =>
      this.server
        .stream(stream)
        .matching(filter)
        .map(({ subject }) => subject)
        .sort(),
    );
  }

  async *scan(name: StreamName, filter: string, options: ScanOptions): AsyncGenerator<Message[]> {
    const { signal, follow, ticks, headersOnly } = options;
    const { outages } = this;
    const stream = await this.request(() => this.server.stream(name));
    for (let from = options.from ?? 0; ;) {
      const read = (): StreamMessage[] => stream.matching(filter).filter(({ seq }) => seq >= from);
      const found = await this.longRequest<StreamMessage[]>((answer) => {
        if (this.server.stream(name) !== stream || outages !== this.outages)
          throw new Error(`reading ${name} from NATS in memory was interrupted`);
        if (!follow || read().length > 0) return answer(read());
        const wake = (): void => {
          cancel();
          stream.waiters.delete(wake);
          answer(read());
        };
        const cancel = this.server.clock.after(PULL_MS.server, wake);
        stream.waiters.add(wake);
      }, PULL_MS.client);
      signal.throwIfAborted();
      const batch = found
        .slice(0, SCAN_BATCH)
        .map((one, index) => received(one, found.length - index - 1))
        .map((one) => (headersOnly ? withoutText(one) : one));
      if (batch.length > 0 || ticks) yield batch;
      if (!follow && found.length <= SCAN_BATCH) return;
      from = (batch.at(-1)?.seq ?? from - 1) + 1;
    }
  }

  onControlChange(filter: string, signal: AbortSignal, listener: () => void): void {
    if (signal.aborted) return;
    const matches = matcherOf(filter);
    const onWrite = (subject: string): void => {
      if (matches(subject)) this.toClient("delivery", () => signal.aborted || listener());
    };
    this.server.controlListeners.add(onWrite);
    signal.addEventListener("abort", () => this.server.controlListeners.delete(onWrite));
    this.onReconnect(signal, listener);
  }

  async serverTime(): Promise<number> {
    if (!this.#serverTime || this.clock.elapsed() - this.#serverTime.at > SERVER_TIME_FRESH_MS)
      this.#serverTime = {
        time: await this.request(() => this.server.clock.now()),
        at: this.clock.elapsed(),
      };
    return this.#serverTime.time + this.clock.elapsed() - this.#serverTime.at;
  }

  ensureConsumers(consumers: ConsumerSpec[]): Promise<void> {
    return this.request(() => consumers.forEach((spec) => this.server.ensureConsumer(spec)));
  }

  deleteConsumer({ stream, name }: ConsumerSpec): Promise<void> {
    return this.request(() => void this.server.stream(stream).consumers.delete(name));
  }

  progressOf(spec: ConsumerSpec): Promise<ConsumerProgress | undefined> {
    return this.request(() => this.server.stream(spec.stream).consumers.get(spec.name)?.progress);
  }

  /** The model loses no acknowledged message, so no consumer is ever ahead. */
  rewindIfAhead(): Promise<boolean> {
    return this.request(() => false);
  }

  puller(spec: ConsumerSpec, receive: (delivery: Delivery) => void): Puller {
    let endPull: (() => void) | undefined;
    const open = (count: number, answer: (heard: boolean) => void): void => {
      const consumer = this.server.consumer(spec);
      if (!consumer) return answer(false);
      const end = (endPull = (): void => {
        cancel();
        consumer.pulls.delete(pull);
        this.onServerSide.delete(end);
        answer(true);
      });
      const pull: Pull = {
        left: count,
        deliver: (message, behind, attempt) => {
          this.toClient("delivery", () =>
            receive(this.#deliveryOf(spec, received(message, behind), attempt)),
          );
          if (pull.left === 0) end();
        },
      };
      const cancel = this.server.clock.after(PULL_MS.server, end);
      this.onServerSide.add(end);
      consumer.pulls.add(pull);
      consumer.dispatch();
    };
    return {
      pull: (count, signal) =>
        new Promise((resolve) => {
          const end = (heard: unknown): void => {
            signal.removeEventListener("abort", end);
            resolve(heard === true);
          };
          signal.addEventListener("abort", end);
          this.longRequest<boolean>((answer) => open(count, answer), PULL_MS.client).then(end, end);
        }),
      close: () => this.request(() => endPull?.(), 1000).catch(() => {}),
    };
  }

  #deliveryOf(spec: ConsumerSpec, message: Message, attempt: number): Delivery {
    const { server, outages } = this;
    const { seq } = message;
    const nak = (): void => this.toServer("ack", () => server.consumer(spec)?.nak(seq));
    return {
      ...message,
      attempt,
      // As on a real server: after an outage the store may be a new one, where this sequence is another message's.
      ack: () => (outages === this.outages ? this.gatherAck(() => server.ack(spec, seq)) : nak()),
      nak,
      inProgress: () => this.toServer("ack", () => server.consumer(spec)?.inProgress(seq)),
    };
  }
}
