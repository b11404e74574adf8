// Writes one feed's changes to EVENTS, and remembers a hash of each message there. Every write is a compare-and-set,
// so a forwarder that has lost its lease cannot lay an old state over a new one.
import { isOlder } from "../../../shared/api/objects.js";
import { type Bus, SIZE_HEADER } from "../../../shared/ports/bus.js";
import {
  contentsOf,
  encodeEnvelope,
  type Envelope,
  type Relations,
  relationsOf,
} from "../../../shared/protocol/envelope.js";
import { isOverlong } from "../../../shared/protocol/subjects.js";
import { lastEnvelope } from "../../../shared/records/cache.js";
import { digestJson } from "../../../shared/util/hash.js";
import { Body, type Change, changeOf } from "../watch/change.js";
import type { State, Stored } from "./narrow.js";
import type { Room } from "./room.js";

/** Lets a forwarder that starts compare without reading any body: "<content> <relations> <flags>". */
const STATE_HEADER = "Sluice-State";
const MAX_FORMER = 8;
const MAX_CONFLICTS = 10;
/** About what NATS stores beside a message's text: its subject, its headers and a frame. */
const OVERHEAD_BYTES = 200;

const FLAGS: Record<State, string> = { live: "", deleted: "d", left: "l", parked: "p" };

/** Such a message is deleted once every consumer has read it. */
const isPassing = (entry: Stored | undefined): boolean =>
  entry?.state === "deleted" || entry?.state === "left";

interface Entry extends Stored {
  seq: number;
  bytes: number;
  relations: string;
  hasFormer: boolean;
}

export interface Update {
  change: Change;
  state: State;
  /** Relations of states that were replaced before they could be published. */
  skipped: Relations[];
  /** Publish it even if EVENTS has it. */
  again: boolean;
  /** When the change came, if it is to be traced. */
  seenAt?: number | undefined;
}

export class EventWriter {
  readonly #entries = new Map<string, Entry>();
  /** Subjects whose message is passing or has former relations, and so waits on the consumers. */
  readonly #unconsumed = new Set<string>();
  #consumed = 0;
  #loaded = 0;
  #newest = 0;
  #live = 0;

  constructor(
    private readonly bus: Bus,
    private readonly room: Pick<Room, "admits" | "take">,
    /** Throws once this forwarder may no longer write. */
    private readonly assertActive: () => void,
  ) {}

  /**
   * Reads what EVENTS has gained since the last call, except on subjects that are being written.
   * Resolves to whether any of it is news to this writer.
   */
  async load(
    filter: string,
    isBeingWritten: (subject: string) => boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    let hasNews = false;
    const from = this.#loaded + 1;
    for await (const batch of this.bus.scan("EVENTS", filter, { signal, headersOnly: true, from })) {
      for (const message of batch) {
        this.#loaded = message.seq;
        const known = this.#entries.get(message.subject)?.seq ?? 0;
        if (message.seq <= known || isBeingWritten(message.subject)) continue;
        hasNews = true;
        const [content = "", relations = "", flags = ""] = message.header(STATE_HEADER).split(" ");
        this.#set(message.subject, {
          seq: message.seq,
          bytes: OVERHEAD_BYTES + Number(message.header(SIZE_HEADER)),
          content,
          relations,
          state: (["deleted", "left", "parked"] as const).find((one) => flags.includes(FLAGS[one])) ?? "live",
          hasFormer: flags.includes("f"),
        });
      }
    }
    return hasNews;
  }

  #set(subject: string, entry: Entry | undefined): void {
    this.#live += Number(entry?.state === "live") - Number(this.#entries.get(subject)?.state === "live");
    this.#newest = Math.max(this.#newest, entry?.seq ?? 0);
    if (entry) this.#entries.set(subject, entry);
    else this.#entries.delete(subject);
    if (isPassing(entry) || entry?.hasFormer) this.#unconsumed.add(subject);
    else this.#unconsumed.delete(subject);
  }

  /** How many live objects. */
  get size(): number {
    return this.#live;
  }

  stored(subject: string): Stored | undefined {
    return this.#entries.get(subject);
  }

  /** Those whose object is thought to exist. */
  *liveSubjects(): Generator<string> {
    for (const [subject, { state }] of this.#entries) if (state !== "deleted") yield subject;
  }

  has({ change, state, skipped }: Update): boolean {
    const entry = this.#entries.get(change.subject);
    // Nobody need hear again that an object has left, unless it came back in between.
    const isRepeat =
      state !== "deleted" && state !== "live" && change.via === "watch" && skipped.length === 0;
    if (isRepeat && entry?.state !== "live") return true;
    return entry?.content === change.body.content && entry.state === state;
  }

  async write(update: Update, trace?: string): Promise<void> {
    const { change, state, skipped, again } = update;
    const { subject, body } = change;
    const { object, holds } = body;
    const [deleted, left] = [state === "deleted", state === "left" || state === "parked"];
    const partial = left || holds !== "whole";
    for (let attempt = 0; again || !this.has(update); attempt++) {
      if (attempt > MAX_CONFLICTS) throw new Error(`something else keeps writing ${subject}`);
      const former = await this.#formerOf(change, skipped);
      const envelope: Envelope = {
        v: 1,
        type: deleted ? "delete" : "upsert",
        via: change.via,
        partial,
        holds: partial && holds !== "least" ? holds : undefined,
        left: left || undefined,
        former,
        trace,
        object,
      };
      const replaced = this.#entries.get(subject)?.bytes ?? 0;
      const text = encodeEnvelope(envelope, body.json, this.bus.maxPayload, (bytes) =>
        this.room.admits(OVERHEAD_BYTES + bytes, replaced, deleted),
      );
      const entry = {
        bytes: OVERHEAD_BYTES + Buffer.byteLength(text),
        content: body.content,
        relations: body.relations,
        state,
        hasFormer: former.length > 0,
      };
      this.assertActive();
      this.room.take(entry.bytes, replaced, deleted);
      const seq = await this.bus.publish(subject, text, {
        expect: this.#entries.get(subject)?.seq ?? 0,
        header: [
          STATE_HEADER,
          `${entry.content} ${entry.relations} -${FLAGS[state]}${entry.hasFormer ? "f" : ""}`,
        ],
      });
      if (seq !== undefined) {
        this.bus.history?.copy(subject, text, seq);
        return this.#set(subject, { seq, ...entry });
      }

      // Another forwarder has written here. Its state stands if it is the newer.
      const theirs = await this.#reload(subject);
      const [their, our] = [theirs?.object.metadata.resourceVersion ?? "", object.metadata.resourceVersion];
      if (isOlder(our, their) || (our === their && theirs?.type === "delete")) return;
    }
  }

  /** Writes a tombstone, with the last state seen, for an object that a list at `version` did not have. */
  async writeTombstone(subject: string, version: string): Promise<void> {
    const known = this.#entries.get(subject)?.seq;
    const envelope = isOverlong(subject) ? undefined : await this.#reload(subject);
    const entry = this.#entries.get(subject);
    if (!entry || entry.state === "deleted") return;
    if (!envelope) return this.#remove(subject, entry);
    if (entry.seq !== known && isOlder(version, envelope.object.metadata.resourceVersion)) return;
    await this.write({
      change: { subject, body: new Body(envelope.object, contentsOf(envelope)), via: "list", deleted: true },
      state: "deleted",
      skipped: [],
      again: false,
    });
  }

  async #reload(subject: string): Promise<Envelope | undefined> {
    const { seq, bytes, envelope } = await lastEnvelope(this.bus, subject);
    const { content = "", relations = "" } = envelope ? changeOf(envelope.object, "list").body : {};
    const entry: Entry = {
      seq,
      bytes: OVERHEAD_BYTES + bytes,
      content,
      relations,
      // In doubt, the message of an object that has left is kept.
      state: envelope?.type === "delete" ? "deleted" : envelope?.left ? "parked" : "live",
      hasFormer: Boolean(envelope?.former.length),
    };
    this.#set(subject, seq === 0 ? undefined : entry);
    return envelope;
  }

  /** A message replaces the one before it, so it inherits whatever a consumer may not have seen of that one. */
  async #formerOf(change: Change, skipped: Relations[]): Promise<Relations[]> {
    const entry = this.#entries.get(change.subject);
    const inherits = entry !== undefined && entry.hasFormer && entry.seq > this.#consumed;
    const moved = entry !== undefined && entry.relations !== change.body.relations;
    if (!inherits && !moved && skipped.length === 0) return [];
    const previous = inherits || moved ? (await lastEnvelope(this.bus, change.subject)).envelope : undefined;
    const all = [
      ...(previous ? [...(inherits ? previous.former : []), relationsOf(previous.object)] : []),
      ...skipped,
    ];
    const distinct = new Map(all.map((relations) => [digestJson(relations), relations]));
    distinct.delete(change.body.relations);
    // The oldest is the one that consumers last saw, so it is kept along with the newest.
    const former = [...distinct.values()];
    return former.toSpliced(1, Math.max(0, former.length - MAX_FORMER));
  }

  /** With the messages of objects that have left. */
  get tombstones(): Pick<Entry, "seq" | "bytes">[] {
    return [...this.#unconsumed].flatMap((subject) => this.#entries.get(subject) ?? []).filter(isPassing);
  }

  /** The newest sequence, if any message waits on the consumers. */
  get newestUnconsumed(): number | undefined {
    return this.#unconsumed.size > 0 ? this.#newest : undefined;
  }

  /**
   * Notes that every consumer has passed `seq`, and returns the tombstones that can be deleted. A tombstone is kept
   * for one more call, so that the work that it caused still finds it.
   */
  consumedUpTo(seq: number): string[] {
    const before = this.#consumed;
    this.#consumed = Math.max(before, seq);
    return [...this.#unconsumed].filter((subject) => {
      const entry = this.#entries.get(subject);
      if (entry && !isPassing(entry) && entry.seq <= seq) this.#unconsumed.delete(subject);
      return entry && isPassing(entry) && entry.seq <= before;
    });
  }

  async clearTombstone(subject: string): Promise<void> {
    const entry = this.#entries.get(subject);
    if (entry && isPassing(entry) && entry.seq <= this.#consumed) await this.#remove(subject, entry);
  }

  async #remove(subject: string, { seq }: Entry): Promise<void> {
    await this.bus.remove("EVENTS", seq);
    this.#set(subject, undefined);
  }
}
