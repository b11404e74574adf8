// `--since`: the objects as they were at an earlier time. HISTORY holds what each event led to and not what it
// replaced, so an object whose state from then has left it is taken as it was next seen, and a gap says so.
import { objectId, refOf } from "../../shared/api/objects.js";
import type { Bus } from "../../shared/ports/bus.js";
import type { Extent } from "../../shared/ports/history.js";
import { parseSubject, subjects } from "../../shared/protocol/subjects.js";
import type { Journal, Sighting } from "./journal.js";
import { originOf } from "./place.js";

const MAX_MESSAGE_BYTES = 1 << 20;
const NAMES_SHOWN = 3;
/** A creationTimestamp is rounded down to this. */
const SECOND = 1000;

/** The time from which HISTORY has dropped nothing. */
export function horizonOf({ created, ts, config, state }: Extent): number {
  const isFull =
    state.first_seq > 1 && state.bytes + Math.min(MAX_MESSAGE_BYTES, config.max_bytes / 2) > config.max_bytes;
  return Math.max(
    // Each node of a cluster has its own time of creation, which can be later than its first message.
    Math.min(Date.parse(created), state.bytes > 0 ? Date.parse(state.first_ts) : Infinity),
    Date.parse(ts) - config.max_age / 1e6,
    isFull ? Date.parse(state.first_ts) : 0,
  );
}

/** Writes the snapshot. Gives the first sequence after `at`, in each stream that has one. */
export async function snapshotAsOf(
  bus: Required<Bus>,
  journal: Journal,
  at: number,
  signal: AbortSignal,
): Promise<{ EVENTS: number; HISTORY: number }> {
  const [before, after] = [new Map<string, Sighting>(), new Map<string, Sighting>()];
  const first = { EVENTS: Infinity, HISTORY: Infinity };
  for (const stream of ["EVENTS", "HISTORY"] as const) {
    for await (const batch of bus.scan(stream, subjects.all(stream), { signal })) {
      for (const message of batch) {
        const isLater = message.time > at;
        if (isLater && stream === "HISTORY") first.HISTORY = Math.min(first.HISTORY, message.seq);
        if (parseSubject.isRuns(message.subject)) continue;
        const { subject, seq } = originOf(message);
        if (isLater) first.EVENTS = Math.min(first.EVENTS, seq);
        const nearest = isLater ? after : before;
        const best = nearest.get(subject)?.seq;
        if (best !== undefined && (isLater ? best <= seq : best >= seq)) continue;
        const sighting = journal.sighting(message);
        if (sighting) nearest.set(subject, sighting);
      }
    }
  }
  for (const sighting of before.values()) journal.snapshot(sighting, at);
  const guessed = [...after.values()].filter(
    ({ subject, envelope }) =>
      !before.has(subject) && Date.parse(envelope.object.metadata.creationTimestamp ?? "") + SECOND <= at,
  );
  for (const { envelope, ...place } of guessed) {
    const { object } = envelope;
    const isEvent = envelope.via === "watch" || envelope.type === "delete";
    if (isEvent) delete object.metadata.deletionTimestamp;
    journal.snapshot(
      { ...place, envelope: { ...envelope, type: "upsert", left: undefined, object } },
      at,
      isEvent,
    );
  }
  if (guessed.length > 0) {
    const names = guessed.slice(0, NAMES_SHOWN).map(({ envelope }) => objectId(refOf(envelope.object)));
    const more = guessed.length > NAMES_SHOWN ? ` and ${guessed.length - NAMES_SHOWN} more` : "";
    journal.gap(
      `the history lacks the earlier state of ${names.join(", ")}${more}, so the snapshot has the next one seen`,
      at,
    );
  }
  return first;
}
