// A run can end its own process, and then no memo records its failure. So a key's lease record counts the runs in a row
// that were never heard of again, and a key with too many is backed off, whichever process meets it next.
import { z } from "zod";

export const Crashes = z.object({
  count: z.number(),
  /** That of the worker that last tried the key. */
  subscription: z.string().optional(),
  /** Set if the dying worker knew that this key's run was to blame. */
  cause: z.string().optional(),
  /** When the last of them was, by NATS's clock. Set once the primary's owner has been told; until then, the record's time. */
  at: z.number().optional(),
});
export type Crashes = z.infer<typeof Crashes>;

/** Without a cause, one crash proves nothing, since every key that was running on a dead worker has one. */
const BLAMED_FROM = 2;

/** Longer at each step than the kubelet keeps a container down, so that one key never has two replicas down at once. */
const BACKOFF_MS = { first: 15_000, max: 1_800_000 };
/** A change may be the cure, and so divides the wait by this. */
const SOONER_IF_CHANGED = 4;

export function isBlamed(crashes: Crashes | undefined): crashes is Crashes {
  return crashes !== undefined && (crashes.count >= BLAMED_FROM || crashes.cause !== undefined);
}

/** How long after its last crash a blamed key may run again. */
export function crashBackoffMs({ count, cause }: Crashes, hasChanged: boolean): number {
  const earlierWaits = count - (cause ? 1 : BLAMED_FROM);
  const full = Math.min(BACKOFF_MS.max, BACKOFF_MS.first * 2 ** earlierWaits);
  return hasChanged ? Math.max(BACKOFF_MS.first, full / SOONER_IF_CHANGED) : full;
}

export function describeCrashes({ count, cause }: Crashes): string {
  return (
    cause ?? `its worker died or was cut off during each of its last ${count} runs, as from too little memory`
  );
}
