const LAST_DATE = 8.64e15;

/** ISO 8601, for any number that a record may hold. */
export function isoTime(millis: number): string {
  return new Date(Math.max(0, Math.min(millis, LAST_DATE))).toISOString();
}
