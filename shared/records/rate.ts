// Books turns in a function's shared schedule; see protocol/rate.ts.
import type { Bus, StoredMessage } from "../ports/bus.js";
import { encodeMessage } from "../protocol/messages.js";
import { decodeBooking, endOf, TURN_VALID_MS } from "../protocol/rate.js";
import { subjects } from "../protocol/subjects.js";

/** Turns are booked no further ahead than this, so a replica that dies takes few of them along. */
const AHEAD_MS = { min: 1000, max: 2000 };

/** When one run may call its function, by this process's `clock.elapsed`. */
export interface Turn {
  from: number;
  until: number;
}

/** Resolves to no turns if another replica has booked meanwhile, and to a wait if it is too early to book. */
export async function bookTurns(
  bus: Bus,
  fn: string,
  intervalMs: number,
  turns: number,
): Promise<Turn[] | { waitMs: number }> {
  const subject = subjects.rate(fn);
  const last = await bus.last("LEASES", subject);
  const after = last ? freeAt(last, intervalMs) : 0;
  const aheadMs = after - (await bus.serverTime());
  // The replica that comes back first gets the turn, so that is left to chance.
  if (aheadMs > AHEAD_MS.max)
    return { waitMs: aheadMs - AHEAD_MS.min - bus.clock.random() * (AHEAD_MS.max - AHEAD_MS.min) };
  const sentAt = bus.clock.elapsed();
  const seq = await bus.publish(subject, encodeMessage({ after, turns, intervalMs }), {
    expect: last?.seq ?? 0,
  });
  // This booking, or a later one, was stamped between `sentAt` and `readAt`. That places NATS's clock on this one.
  const stamped = seq === undefined ? undefined : await bus.last("LEASES", subject);
  const readAt = bus.clock.elapsed();
  if (!stamped) return [];
  if (readAt - sentAt > TURN_VALID_MS)
    throw new Error(
      `runsPerSecond needs two answers from NATS within ${TURN_VALID_MS} ms, and they took longer`,
    );
  return Array.from({ length: turns }, (_, index) => {
    const waitMs = Math.max(0, after - stamped.time) + index * intervalMs;
    return { from: readAt + waitMs, until: sentAt + waitMs + TURN_VALID_MS };
  });
}

/** Code with a higher limit does not wait out what was booked under a lower one. */
function freeAt({ text, time }: StoredMessage, intervalMs: number): number {
  const booking = decodeBooking(text);
  return booking ? time + (endOf(booking, time) - time) * Math.min(1, intervalMs / booking.intervalMs) : 0;
}

/** The limit in runs a second, if runs are having to wait for it. */
export async function limitReached(bus: Bus, fn: string): Promise<number | undefined> {
  const last = await bus.last("LEASES", subjects.rate(fn));
  const booking = last && decodeBooking(last.text);
  if (!booking) return undefined;
  const aheadMs = endOf(booking, last.time) - (await bus.serverTime());
  const hadToWait = booking.after > last.time;
  return aheadMs > (hadToWait ? -TURN_VALID_MS : AHEAD_MS.min) ? 1000 / booking.intervalMs : undefined;
}
