import parse from "parse-duration";

/** Milliseconds, or text such as "500ms", "30s", "10m" or "1h30m". */
export type Duration = number | string;

const WITH_UNITS = /^\s*(\d+(\.\d+)?\s*(ms|s|m|h|d)\s*)+$/;

/** Milliseconds, or undefined if `duration` is not one. Text needs a unit: "10" could mean anything. */
export function toMillis(duration: unknown): number | undefined {
  const millis = typeof duration === "string" && WITH_UNITS.test(duration) ? parse(duration) : duration;
  return typeof millis === "number" && Number.isFinite(millis) && millis >= 0 ? millis : undefined;
}

/** As `toMillis`, but a wait may be negative, as `deadline - now` is once the deadline has passed. */
export function toSignedMillis(wait: unknown): number | undefined {
  const isNegative = typeof wait === "string" ? /^\s*-/.test(wait) : typeof wait === "number" && wait < 0;
  if (!isNegative) return toMillis(wait);
  const size = toMillis(typeof wait === "string" ? wait.replace("-", "") : -(wait as number));
  return size && -size;
}
