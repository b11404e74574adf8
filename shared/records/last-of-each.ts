// Reads many subjects with no consumer, which on a NATS cluster is slow to create.
import type { Bus } from "../ports/bus.js";
import { isOverlong, type StreamName } from "../protocol/subjects.js";

/** The first batch is small, since the messages' size is not yet known. */
const BATCH = { first: 16, max: 256, bytes: 4 << 20 };

/** The texts of those of `subjects` that hold a message, in batches. */
export async function* lastOfEach(
  bus: Bus,
  stream: StreamName,
  subjects: string[],
): AsyncGenerator<string[]> {
  for (let from = 0, size = BATCH.first; from < subjects.length;) {
    const batch = subjects.slice(from, (from += size)).filter((subject) => !isOverlong(subject));
    const messages = await Promise.all(batch.map((subject) => bus.last(stream, subject)));
    const texts = messages.flatMap((message) => message?.text ?? []);
    const largest = texts.reduce((bytes, text) => Math.max(bytes, text.length), 1);
    size = Math.min(BATCH.max, Math.ceil(BATCH.bytes / largest));
    yield texts;
  }
}
