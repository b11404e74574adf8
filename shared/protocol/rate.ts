// A function's limit of runs a second is a schedule that all replicas share. A replica books the next free turns by
// compare-and-set, and sleeps until they come. So nobody polls.
import { z } from "zod";
import { parseAs } from "../util/json.js";

/** A turn that is not used within this long is lost. Otherwise a replica that was frozen would crowd later turns. */
export const TURN_VALID_MS = 500;

/** The latest booking. Its turns begin at `after`, or when NATS stored it, if that is later. */
const Booking = z.object({
  v: z.literal(1),
  /** By NATS's clock, when the bookings before it end. */
  after: z.number(),
  turns: z.number().nonnegative(),
  intervalMs: z.number().positive(),
});
export type Booking = z.infer<typeof Booking>;

export const decodeBooking = (text: string): Booking | undefined => parseAs(Booking, text);

/** When the next turn is free. `storedAt` and the result are by NATS's clock. */
export function endOf({ after, turns, intervalMs }: Booking, storedAt: number): number {
  return Math.max(after, storedAt) + turns * intervalMs;
}
