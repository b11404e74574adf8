// One NATS account in memory. It is a single node that never loses what it has acknowledged, unless it is wiped.
import { FullError, type PublishOptions, type Quota, type StreamsState } from "../../../ports/bus.js";
import type { Clock } from "../../../ports/clock.js";
import type { ConsumerSpec } from "../../../protocol/consumers.js";
import { STREAM_NAMES, type StreamName, streamOf } from "../../../protocol/subjects.js";
import { MemoryConsumer, MemoryStream, sizeOf } from "./stream.js";

export class MemoryNats {
  readonly controlListeners = new Set<(subject: string) => void>();
  /** Each takes a request, or returns false if it is not for it. */
  readonly responders = new Set<(subject: string, text: string, reply: (text: string) => void) => boolean>();
  /** The most bytes that the account may store. */
  limit = Infinity;
  readonly #streams = new Map<string, MemoryStream>();

  constructor(readonly clock: Clock) {}

  get streamNames(): string[] {
    return [...this.#streams.keys()];
  }

  get bytes(): number {
    let sum = 0;
    for (const stream of this.#streams.values()) sum += stream.bytes;
    return sum;
  }

  get quotas(): Quota[] {
    const streams = STREAM_NAMES.filter((name) => this.#streams.has(name));
    return [
      { bytes: this.bytes, limit: this.limit },
      ...streams.map((stream) => ({ stream, bytes: this.stream(stream).bytes, limit: Infinity })),
    ];
  }

  stream(name: string): MemoryStream {
    const stream = this.#streams.get(name);
    if (!stream) throw new Error("NATS in memory has a stream missing or without a leader");
    return stream;
  }

  consumer({ stream, name }: ConsumerSpec): MemoryConsumer | undefined {
    return this.#streams.get(stream)?.consumers.get(name);
  }

  ensureStreams(): StreamsState {
    for (const name of STREAM_NAMES)
      if (!this.#streams.has(name))
        this.#streams.set(name, new MemoryStream(this.clock.uniqueId(), this.clock));
    const { id, lastSeq, size } = this.stream("CONTROL");
    return {
      identity: STREAM_NAMES.map((name) => this.stream(name).id).join(),
      controlId: id,
      controlVersion: `${id} ${lastSeq} ${size}`,
      events: this.stream("EVENTS").size,
    };
  }

  ensureConsumer(spec: ConsumerSpec): void {
    if (this.consumer(spec)) return;
    const stream = this.stream(spec.stream);
    const consumer = new MemoryConsumer(spec.filter, this.clock);
    for (const message of stream.matching(spec.filter)) consumer.add(message);
    stream.consumers.set(spec.name, consumer);
  }

  publish(subject: string, text: string, options: PublishOptions = {}): number | undefined {
    const name = streamOf(subject);
    if (this.limit < Infinity && this.bytes + sizeOf(subject, text, options) > this.limit)
      throw new FullError("storage is full: NATS in memory refused: resource limits exceeded for account");
    const seq = this.stream(name).publish(subject, text, options);
    if (seq && name === "CONTROL") for (const listener of this.controlListeners) listener(subject);
    return seq;
  }

  /** WORK is a work queue, so an ack deletes its message. */
  ack(spec: ConsumerSpec, seq: number): void {
    const consumer = this.consumer(spec);
    if (!consumer?.isUnacked(seq)) return;
    if (spec.stream === "WORK") this.stream("WORK").remove(seq);
    else consumer.drop(seq);
  }

  /** Deletes one stream, or all of them. */
  wipe(name?: StreamName): void {
    if (name) this.#streams.delete(name);
    else this.#streams.clear();
  }
}
