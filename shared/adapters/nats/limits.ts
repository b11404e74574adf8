// What an account allows its streams. A hosted account often requires a size for each, and has a quota for each
// number of replicas (a tier).
import type { StreamName } from "../../protocol/subjects.js";
import type { JetStream } from "./jetstream.js";

/** Each stream's share of the account's storage. The sum is just under 1, which leaves room for rounding. */
const SHARES: Record<StreamName | "HISTORY", number> = {
  EVENTS: 0.5,
  LEASES: 0.15,
  WORK: 0.1,
  READERS: 0.08,
  TIMERS: 0.04,
  CONTROL: 0.02,
  HISTORY: 0.1,
};

/** What is shared out in an account that requires sizes and has no quota. */
const DEFAULT_QUOTA = 1 << 30;

/** A negative number means no limit. */
interface Limited {
  limits: { max_storage: number; storage_max_stream_bytes: number; max_bytes_required: boolean };
}

interface StreamConfig {
  name: string;
  storage: string;
  num_replicas: number;
  max_bytes: number;
}

export interface Allowance {
  replicas: number;
  /** Whether the account refuses a stream that has no `max_bytes`. */
  needsSize: boolean;
  /** The most that the stream may reserve. Infinite if nothing limits it. */
  maxBytes: number;
}

/** Without `replicas`, a cluster keeps three copies, unless the account has room only for streams of one. */
export async function allowanceOf(
  js: JetStream,
  name: keyof typeof SHARES,
  replicas = js.replicas,
): Promise<Allowance> {
  const account = await js.api<Limited & { tiers?: Record<string, Limited> }>("INFO");
  const hasTier = (copies: number): boolean => Boolean(account.tiers?.[`R${copies}`]?.limits.max_storage);
  replicas ??= js.connection.info?.cluster && (hasTier(3) || !hasTier(1)) ? 3 : 1;
  const tier = account.tiers?.[`R${replicas}`];
  const {
    max_storage,
    storage_max_stream_bytes: cap,
    max_bytes_required: needsSize,
  } = (tier ?? account).limits;

  // A tier's quota counts one copy of each stream of that tier. Any other quota counts all copies of all streams.
  const cost = (copies: number): number => (tier ? Number(copies === replicas) : copies);
  const { streams } = await js.api<{ streams: { config: StreamConfig }[] | null }>("STREAM.LIST");
  const reservedByOthers = (streams ?? [])
    .map(({ config }) => config)
    .filter((config) => !(config.name in SHARES) && config.storage === "file" && config.max_bytes > 0)
    .reduce((sum, config) => sum + config.max_bytes * cost(config.num_replicas), 0);

  const streamLimit = cap > 0 ? cap : Infinity;
  let quota = max_storage > 0 ? max_storage - reservedByOthers : needsSize ? DEFAULT_QUOTA : Infinity;
  // NATS 2.10 holds the whole account to the limit for one stream, and the history must not use that up.
  if (name === "HISTORY") quota = Math.min(quota, streamLimit);
  // NATS would take 0 for no limit.
  const share = Math.max(1, Math.ceil((quota * SHARES[name]) / cost(replicas)));
  return { replicas, needsSize, maxBytes: Math.min(share, streamLimit) };
}
