// Where a recorder is in the streams.
import type { Message } from "../../shared/ports/bus.js";
import { SEQUENCE_HEADER, subjects } from "../../shared/protocol/subjects.js";

/** Where a message of HISTORY, or of EVENTS itself, is or was in EVENTS. */
export function originOf(message: Message): { subject: string; seq: number } {
  return {
    subject: subjects.inEvents(message.subject),
    seq: Number(message.header(SEQUENCE_HEADER)) || message.seq,
  };
}

/** How far a recorder has come. */
export class Place {
  readonly #early = new Set<number>();

  constructor(
    readonly store: string,
    /** The last sequence read, of the stream that is followed. */
    public read: number,
    /** Every sequence of EVENTS up to this is accounted for. Two forwarders' copies can arrive out of order. */
    public through: number,
    /** By subject, the states that were read from EVENTS before their turn. */
    readonly ahead = new Map<string, number>(),
  ) {}

  saw(seq: number): void {
    if (seq > this.through) this.#early.add(seq);
    while (this.#early.delete(this.through + 1)) this.through++;
  }
}
