// Counts and limits a primary's Events as client-go's recorder does. Its state is in the key's memo, since any replica
// may make the next run. No I/O.
import type { EventInput } from "../api/context.js";
import type { EventLog, Series } from "../protocol/memo.js";
import { digestJson } from "../util/hash.js";
import { TokenBucket } from "../util/token-bucket.js";

/** A token bucket for each type: a burst, and then one Event every five minutes. */
const LIMIT = new TokenBucket(25, 5 * 60_000);
/** From the tenth message of one reason on, the Events are combined into one, until ten minutes pass without any. */
const MAX_SIMILAR = 10;
const SIMILAR_MS = 10 * 60_000;
/** The API server's default. An Event that is not refreshed is deleted after this long. */
const EVENT_TTL_MS = 3_600_000;
const MAX_SERIES = 50;

const topicOf = ({ type, reason }: Required<EventInput>): string => digestJson([type, reason]);

/** Counts `event` in `log`. Gives its series and message, or undefined if it is over the limit of `bucket`. */
export function count(
  log: EventLog,
  event: Required<EventInput>,
  now: number,
  bucket: string = event.type,
): { series: Series; message: string } | undefined {
  const { message } = event;
  const topic = topicOf(event);
  const recent = log.series.filter((one) => one.topic === topic && now - one.at < SIMILAR_MS);
  const hash = digestJson(message);
  const others = recent.filter((one) => one.message !== hash);
  const isCombined = others.length >= MAX_SIMILAR - 1 || others.some((one) => one.message === undefined);
  const id = { topic, message: isCombined ? undefined : hash };
  const series = log.series.find((one) => one.topic === topic && one.message === id.message) ?? {
    ...id,
    count: 0,
    at: now,
  };
  series.count++;
  series.at = now;
  log.series = [...log.series.filter((one) => one !== series), series].slice(-MAX_SERIES);

  const fullAt = LIMIT.tryTake(log.fullAt[bucket] ?? 0, now);
  if (fullAt === undefined) return undefined;
  log.fullAt[bucket] = fullAt;
  return { series, message: isCombined ? `(combined from similar events): ${message}` : message };
}

/** A log in which `event` has happened before. */
export function logWith(
  event: Required<EventInput>,
  earlier: Pick<Series, "name" | "count">,
  at: number,
): EventLog {
  return {
    fullAt: {},
    series: [{ topic: topicOf(event), message: digestJson(event.message), at, ...earlier }],
  };
}

/** A copy of `log`, without the series whose Event has expired. */
export function carriedOver(log: EventLog | undefined, now: number): EventLog {
  const series = log?.series.filter(({ at }) => now - at < EVENT_TTL_MS) ?? [];
  return { fullAt: { ...log?.fullAt }, series: series.map((one) => ({ ...one })) };
}
