// The options that say when a function's keys run, beside changes.
import { type Duration, toMillis } from "./duration.js";
import { options, satisfying } from "./options.js";

export interface Backoff {
  /** The wait after the first failure, which doubles with each further one. Defaults to 5 ms. */
  first?: Duration;
  /** The longest wait. Defaults to 1000 s, or to `every` if that is shorter. */
  max?: Duration;
}

/** Less than one run a day. */
const MIN_RATE = 0.00001;

const millis = satisfying<Duration>('a duration above zero, such as "30s" or "10m"', (value) =>
  Boolean(toMillis(value)),
).transform((value) => toMillis(value)!);

export const pacingOptions = {
  every: millis.optional(),
  backoff: options({ first: millis.optional(), max: millis.optional() })
    .refine(({ first = 0, max = Infinity }) => first <= max, {
      path: ["max"],
      error: "must not be less than first",
    })
    .optional(),
  runsPerSecond: satisfying<number>(
    `a number from ${MIN_RATE} up, such as 10 or 0.5`,
    (value) => typeof value === "number" && Number.isFinite(value) && value >= MIN_RATE,
  ).optional(),
};
