// HISTORY holds a copy of each recent message of EVENTS, for `sluice record`. Nothing else depends on it: a copy is
// sent once and never waited for, and carries its sequence in EVENTS, so that a reader can tell when one is missing.
import { headers } from "nats";
import { type Bus, CODES, tolerating } from "./jetstream.js";
import type { Delivery } from "./pull.js";
import { hasOurFormat, newMetadata } from "./streams.js";

export interface HistoryBounds {
  /** 0 for no history. */
  ageMs: number;
  bytes: number;
}

const SEQUENCE_HEADER = "Sluice-Sequence";
/** The most of an account's storage that HISTORY takes, all its copies together. */
const SHARE_OF_QUOTA = 0.1;

/** The subject, or filter, in HISTORY for one in EVENTS. */
export const inHistory = (subject: string): string => subject.replace(/^events\./, "history.");

/** The stream's own `republish` cannot do this: it passes on the compare-and-set header, which HISTORY would refuse. */
export function copyToHistory(bus: Bus, subject: string, text: string, seq: number): void {
  if (!bus.hasHistory) return;
  const sent = headers();
  sent.set(SEQUENCE_HEADER, String(seq));
  bus.wire.send({ subject: inHistory(subject), text, headers: sent });
}

/**
 * Resolves once HISTORY has taken every copy sent so far, which a purge could otherwise overtake. A stream handles
 * one connection's messages in order, so the refusal of this one comes after them.
 */
export async function awaitCopies(bus: Bus): Promise<void> {
  if (!bus.hasHistory) return;
  // A history that does not answer must not keep anything from being purged.
  await bus.publish("history.barrier", "", { expect: Number.MAX_SAFE_INTEGER }).catch(() => {});
}

/** Where a message of HISTORY, or of EVENTS itself, is or was in EVENTS. */
export function originOf(message: Delivery): { subject: string; seq: number } {
  return {
    subject: message.subject.replace(/^history\./, "events."),
    seq: Number(message.header(SEQUENCE_HEADER)) || message.seq,
  };
}

export interface Extent {
  created: string;
  /** The server's time. */
  ts: string;
  config: { max_age: number; max_bytes: number; num_replicas: number; metadata?: Record<string, string> };
  state: { first_seq: number; first_ts: string; last_seq: number; bytes: number };
}

/** Undefined if there is no such stream. */
export async function extentOf(bus: Bus, stream: "EVENTS" | "HISTORY"): Promise<Extent | undefined> {
  return bus.api<Extent>(`STREAM.INFO.${stream}`).catch(tolerating(CODES.streamMissing));
}

/** Creates, resizes or deletes HISTORY. */
export async function boundHistory(bus: Bus, { ageMs, bytes }: HistoryBounds): Promise<void> {
  const existing = (await extentOf(bus, "HISTORY"))?.config;
  if (existing && !hasOurFormat(existing))
    throw new Error(`the stream HISTORY on NATS at ${bus.address} is not of this Sluice's format`);
  if (ageMs === 0) {
    if (existing) await bus.api("STREAM.DELETE.HISTORY");
    return;
  }
  const replicas = existing?.num_replicas ?? bus.replicas;
  type Limited = { limits: { max_storage: number } };
  const account = await bus.api<Limited & { tiers?: Record<string, Limited> }>("INFO");
  const quota = (account.tiers?.[`R${replicas}`] ?? account).limits.max_storage;
  const bounds = {
    max_age: Math.round(ageMs) * 1e6,
    max_bytes: Math.min(bytes, quota > 0 ? Math.ceil((quota * SHARE_OF_QUOTA) / replicas) : Infinity),
  };
  if (existing?.max_age === bounds.max_age && existing.max_bytes === bounds.max_bytes) return;
  await bus
    .api(`STREAM.${existing ? "UPDATE" : "CREATE"}.HISTORY`, {
      name: "HISTORY",
      description: "Recent events, for sluice record",
      subjects: ["history.>"],
      storage: "file",
      num_replicas: replicas,
      allow_direct: true,
      metadata: existing?.metadata ?? newMetadata(),
      ...bounds,
    })
    // The forwarder of another scope may have been first.
    .catch(tolerating(CODES.streamExists));
}
