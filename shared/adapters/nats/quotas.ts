// How much of its storage an account has used.
import type { Quota } from "../../ports/bus.js";
import { STREAM_NAMES } from "../../protocol/subjects.js";
import type { JetStream } from "./jetstream.js";

interface Limited {
  limits: { max_storage: number };
}

interface StreamInfo {
  config: { name: string; num_replicas: number; max_bytes: number; storage: string };
  state: { bytes: number };
}

const orUnlimited = (limit: number): number => (limit > 0 ? limit : Infinity);

export async function readQuotas(js: JetStream): Promise<Quota[]> {
  const [account, { streams }] = await Promise.all([
    js.api<Limited & { tiers?: Record<string, Limited> }>("INFO"),
    js.api<{ streams: StreamInfo[] | null }>("STREAM.LIST"),
  ]);
  const onDisk = (streams ?? []).filter(({ config }) => config.storage === "file");
  const replicas = onDisk.find(({ config }) => config.name === "EVENTS")?.config.num_replicas ?? 1;
  // A tier limits one copy of the streams that have its number of replicas. Without tiers, every copy counts.
  const tier = account.tiers?.[`R${replicas}`];
  const counted = onDisk.filter(({ config }) => !tier || config.num_replicas === replicas);
  // The account's own total lags by seconds on a cluster.
  const allCopies = counted.reduce((sum, { config, state }) => sum + state.bytes * config.num_replicas, 0);
  const limit = tier ? tier.limits.max_storage : account.limits.max_storage / replicas;
  return [
    { bytes: allCopies / replicas, limit: orUnlimited(limit) },
    ...STREAM_NAMES.flatMap((stream) => {
      const info = onDisk.find(({ config }) => config.name === stream);
      return info ? [{ stream, bytes: info.state.bytes, limit: orUnlimited(info.config.max_bytes) }] : [];
    }),
  ];
}
