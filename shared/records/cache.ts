// Reading EVENTS, which holds the newest state of every watched object, and so is the informer cache of all workers.
import type { KindRef, KubeObject } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import type { Cache, Cached } from "../ports/cache.js";
import { decodeEnvelope, type Envelope } from "../protocol/envelope.js";
import { subjects } from "../protocol/subjects.js";

export async function lastEnvelope(
  bus: Bus,
  subject: string,
): Promise<{ seq: number; bytes: number; envelope?: Envelope }> {
  const message = await bus.last("EVENTS", subject);
  return {
    seq: message?.seq ?? 0,
    bytes: Buffer.byteLength(message?.text ?? ""),
    envelope: message && decodeEnvelope(message.text),
  };
}

export function cachedOf({ object, type, partial }: Envelope): Cached {
  return { object, deleted: type === "delete", partial };
}

export function eventCache(bus: Bus): Cache {
  return {
    async get(ref) {
      const { envelope } = await lastEnvelope(bus, subjects.event(ref));
      return envelope && cachedOf(envelope);
    },
  };
}

/** All objects of a kind, in batches. */
export async function* cachedObjects(
  bus: Bus,
  kind: KindRef,
  signal: AbortSignal,
  namespace = "*",
): AsyncGenerator<KubeObject[]> {
  for await (const batch of bus.scan("EVENTS", subjects.events(kind, namespace), { signal })) {
    yield batch
      .map(({ text }) => decodeEnvelope(text))
      .flatMap((one) => (one?.type === "upsert" ? [one.object] : []));
  }
}
