// One JetStream stream in memory, which keeps the newest message of each subject.
import type { ConsumerProgress, PublishOptions, StoredMessage } from "../../../ports/bus.js";
import type { Clock } from "../../../ports/clock.js";
import { matcherOf } from "../../../protocol/subjects.js";
import { ACK_WAIT_MS } from "../../../protocol/timings.js";

export interface StreamMessage extends StoredMessage {
  subject: string;
  header: PublishOptions["header"];
  bytes: number;
}

/** As a file store counts it. */
export function sizeOf(subject: string, text: string, { expect, header }: PublishOptions): number {
  const lines = [header, expect === undefined ? undefined : ["Nats-Expected-Last-Subject-Sequence", expect]];
  const headers = lines.map((line) => (line ? `${line.join(": ")}\r\n` : "")).join("");
  return 30 + subject.length + Buffer.byteLength(text) + (headers ? 16 + headers.length : 0);
}

export class MemoryStream {
  readonly consumers = new Map<string, MemoryConsumer>();
  /** Are called once, at the next message. */
  readonly waiters = new Set<() => void>();
  lastSeq = 0;
  bytes = 0;
  readonly #bySubject = new Map<string, StreamMessage>();
  /** Oldest first. */
  readonly #bySeq = new Map<number, StreamMessage>();

  constructor(
    readonly id: string,
    private readonly clock: Clock,
  ) {}

  get size(): number {
    return this.#bySeq.size;
  }

  /** Oldest first. */
  matching(filter: string): StreamMessage[] {
    if (!/[*>]/.test(filter)) return this.#bySubject.has(filter) ? [this.#bySubject.get(filter)!] : [];
    const matches = matcherOf(filter);
    return [...this.#bySeq.values()].filter(({ subject }) => matches(subject));
  }

  publish(subject: string, text: string, options: PublishOptions): number | undefined {
    const { expect, header } = options;
    const replaced = this.#bySubject.get(subject)?.seq ?? 0;
    if (expect !== undefined && expect !== replaced) return undefined;
    this.remove(replaced);
    const bytes = sizeOf(subject, text, options);
    this.bytes += bytes;
    const message = { subject, text, header, bytes, seq: ++this.lastSeq, time: this.clock.now() };
    this.#bySubject.set(subject, message);
    this.#bySeq.set(message.seq, message);
    for (const consumer of this.consumers.values()) consumer.add(message);
    for (const wake of [...this.waiters]) wake();
    return message.seq;
  }

  remove(seq: number): void {
    const message = this.#bySeq.get(seq);
    if (!message) return;
    this.bytes -= message.bytes;
    this.#bySeq.delete(seq);
    this.#bySubject.delete(message.subject);
    for (const consumer of this.consumers.values()) consumer.drop(seq);
  }
}

/** A client's request for messages. */
export interface Pull {
  left: number;
  deliver(message: StreamMessage, behind: number, attempt: number): void;
}

/** A durable consumer: each message goes to one request, and again to another if its ack is overdue. */
export class MemoryConsumer {
  readonly pulls = new Set<Pull>();
  readonly #matches: (subject: string) => boolean;
  readonly #undelivered = new Map<number, StreamMessage>();
  readonly #unacked = new Map<number, { message: StreamMessage; attempt: number; cancel: () => void }>();
  /** Unacknowledged messages that are to be delivered again, before any new one. */
  readonly #overdue = new Set<number>();
  readonly #createdAt: number;
  #deliveries = 0;

  constructor(
    filter: string,
    private readonly clock: Clock,
  ) {
    this.#matches = matcherOf(filter);
    this.#createdAt = clock.now();
  }

  get progress(): ConsumerProgress {
    const open = [...this.#undelivered.keys(), ...this.#unacked.keys()];
    return {
      backlog: open.length,
      floor: Math.min(...open) - 1,
      delivered: this.#deliveries,
      createdAt: this.#createdAt,
    };
  }

  add(message: StreamMessage): void {
    if (!this.#matches(message.subject)) return;
    this.#undelivered.set(message.seq, message);
    this.dispatch();
  }

  /** The message was acknowledged, or has left the stream. */
  drop(seq: number): void {
    this.#undelivered.delete(seq);
    this.#overdue.delete(seq);
    this.#unacked.get(seq)?.cancel();
    this.#unacked.delete(seq);
  }

  isUnacked(seq: number): boolean {
    return this.#unacked.has(seq);
  }

  nak(seq: number): void {
    if (!this.isUnacked(seq)) return;
    this.#overdue.add(seq);
    this.dispatch();
  }

  inProgress(seq: number): void {
    const held = this.#unacked.get(seq);
    if (held) this.#awaitAck(held.message, held.attempt);
  }

  /** Serves the open requests in turn. */
  dispatch(): void {
    for (const pull of this.pulls) {
      const [again] = this.#overdue;
      const [next] = this.#undelivered.values();
      const message = again === undefined ? next : this.#unacked.get(again)?.message;
      if (!message) return;
      this.#undelivered.delete(message.seq);
      this.#overdue.delete(message.seq);
      const attempt = (this.#unacked.get(message.seq)?.attempt ?? 0) + 1;
      this.#awaitAck(message, attempt);
      this.#deliveries++;
      this.pulls.delete(pull);
      if (--pull.left > 0) this.pulls.add(pull);
      pull.deliver(message, this.#undelivered.size, attempt);
    }
  }

  #awaitAck(message: StreamMessage, attempt: number): void {
    this.#unacked.get(message.seq)?.cancel();
    this.#unacked.set(message.seq, {
      message,
      attempt,
      cancel: this.clock.after(ACK_WAIT_MS, () => this.nak(message.seq)),
    });
  }
}
