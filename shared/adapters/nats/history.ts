// The `EventHistory` port on a real NATS server.
import { headers } from "nats";
import type { EventHistory, Extent, HistoryBounds } from "../../ports/history.js";
import { SEQUENCE_HEADER, subjects } from "../../protocol/subjects.js";
import { CODES, type JetStream, tolerating } from "./jetstream.js";
import { allowanceOf } from "./limits.js";
import { hasOurFormat, newMetadata } from "./streams.js";

/** A copy may wait this long to share a write with the next event. HISTORY's times are late by as much. */
const COPY_WITHIN_MS = 20;

export class NatsHistory implements EventHistory {
  constructor(private readonly js: JetStream) {}

  get exists(): boolean {
    return this.js.hasHistory;
  }

  get mayExist(): boolean {
    return this.exists || !this.js.hasEvents;
  }

  /** The stream's own `republish` cannot do this: it passes on the compare-and-set header, which HISTORY would refuse. */
  copy(subject: string, text: string, seq: number): void {
    if (this.exists) this.#send(subjects.inHistory(subject), text, seq, COPY_WITHIN_MS);
  }

  /** A recorder that knows only copies takes any message for one. This sequence never counts as an event that it has read. */
  add(subject: string, text: string): void {
    this.#send(subject, text, Number.MAX_SAFE_INTEGER);
  }

  #send(subject: string, text: string, seq: number, withinMs = 0): void {
    const sent = headers();
    sent.set(SEQUENCE_HEADER, String(seq));
    this.js.wire.send({ subject, text, headers: sent }, withinMs);
  }

  /** A stream handles one connection's messages in order, so the refusal of the barrier comes after the copies. */
  async afterCopies(purge: () => Promise<void>): Promise<void> {
    // A history that does not answer must not keep anything from being purged.
    if (this.exists)
      await this.js.publish(subjects.historyBarrier, "", { expect: Number.MAX_SAFE_INTEGER }).catch(() => {});
    await purge().catch(tolerating(CODES.streamMissing));
  }

  extentOf(stream: "EVENTS" | "HISTORY"): Promise<Extent | undefined> {
    return this.js.api<Extent>(`STREAM.INFO.${stream}`).catch(tolerating(CODES.streamMissing));
  }

  async bound({ ageMs, bytes }: HistoryBounds): Promise<void> {
    const { js } = this;
    const existing = (await this.extentOf("HISTORY"))?.config;
    if (existing && !hasOurFormat(existing))
      throw new Error(`the stream HISTORY on NATS at ${js.address} is not of this Sluice's format`);
    if (ageMs === 0) {
      if (existing) await js.api("STREAM.DELETE.HISTORY");
      return;
    }
    const { replicas, maxBytes } = await allowanceOf(js, "HISTORY", existing?.num_replicas);
    const bounds = { max_age: Math.round(ageMs) * 1e6, max_bytes: Math.min(bytes, maxBytes) };
    if (existing?.max_age === bounds.max_age && existing.max_bytes === bounds.max_bytes) return;
    await js
      .api(`STREAM.${existing ? "UPDATE" : "CREATE"}.HISTORY`, {
        name: "HISTORY",
        description: "Recent events, for sluice record",
        subjects: [subjects.all("HISTORY")],
        storage: "file",
        num_replicas: replicas,
        allow_direct: true,
        metadata: existing?.metadata ?? newMetadata(),
        ...bounds,
      })
      // The forwarder of another scope may have been first.
      .catch(tolerating(CODES.streamExists));
  }
}
