// How full an account is. A full account can store no word of that, so whoever wants to know has to try a write.
import { type Bus, FullError, type Quota } from "../ports/bus.js";
import { streamOf, type StreamName, subjects } from "../protocol/subjects.js";

export const WARN_FROM = 0.8;
/** From here on, the forwarder keeps what is left for leases, work and metadata. */
export const METADATA_FROM = 0.85;
const PROBE = " ".repeat(4096);
const PROBE_TIMEOUT_MS = 2000;

/** From 0 to 1. */
export const fillOf = ({ bytes, limit }: Quota): number => bytes / limit;

export function fullest(quotas: Quota[]): Quota {
  return quotas.reduce((a, b) => (fillOf(b) > fillOf(a) ? b : a), { bytes: 0, limit: Infinity });
}

/** Undefined while there is room enough. */
export function fillWarning(quota: Quota): string | undefined {
  if (fillOf(quota) < WARN_FROM) return undefined;
  const what = quota.stream ? `the stream ${quota.stream}` : "the NATS account";
  const mib = (bytes: number): string => (bytes / 2 ** 20).toFixed(1);
  return (
    `${what} is ${Math.floor(100 * fillOf(quota))}% full, with ${mib(quota.bytes)} of ${mib(quota.limit)} MiB. ` +
    `From ${100 * METADATA_FROM}%, workers read new and changed objects from the API server`
  );
}

/** Writes a small message, and deletes it again. Resolves to the server's refusal if there is no room for it. */
export async function probeRoom(bus: Bus, { stream = "LEASES" }: Quota): Promise<FullError | undefined> {
  const subject = subjects.probe(stream);
  try {
    const seq = await bus.publish(subject, PROBE, { timeoutMs: PROBE_TIMEOUT_MS });
    if (seq !== undefined) await bus.remove(streamOf(subject) as StreamName, seq);
    return undefined;
  } catch (error) {
    if (error instanceof FullError) return error;
    throw error;
  }
}
