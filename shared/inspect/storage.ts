// What `status` and `explain` say of the room in an account.
import type { Bus } from "../ports/bus.js";
import { fillOf, fillWarning, fullest, probeRoom } from "../records/storage.js";

const PROBE_FROM = 0.95;

export interface StorageView {
  /** The server's own words, if it has no room for a small message. */
  refusal: string | undefined;
  warnings: string[];
}

/** With no forwarder the cause may be the server's own limit, which no quota shows. */
export async function readStorage(bus: Bus, forwarderAlive: boolean): Promise<StorageView> {
  // A login that may only read still gets the rest of the report.
  const quota = fullest(await bus.quotas().catch(() => []));
  const mayBeFull = fillOf(quota) >= PROBE_FROM || !forwarderAlive;
  const refusal = mayBeFull ? (await probeRoom(bus, quota).catch(() => undefined))?.message : undefined;
  const warning = refusal
    ? `${refusal}. Work goes on once objects are deleted, or the limit is raised`
    : fillWarning(quota);
  return { refusal, warnings: warning ? [warning] : [] };
}
