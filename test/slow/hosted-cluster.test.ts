// Sluice on a NATS cluster whose account has a quota for each number of replicas.
import { beforeAll, expect, it } from "vitest";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { cleanup, ECHO, eventually, privateControlPlane, system } from "../support/index.js";
import { natsCluster } from "../support/nats-cluster.js";
import { tieredAccount } from "../support/nats-operator.js";

const MB = 1 << 20;
const TIER = {
  disk_storage: 100 * MB,
  streams: 7,
  consumer: 20,
  max_ack_pending: 5,
  max_bytes_required: true,
};

let plane: Awaited<ReturnType<typeof privateControlPlane>>;

beforeAll(async () => {
  plane = await privateControlPlane();
});

it.each([
  ["R1 and R3", { R1: { ...TIER, disk_storage: MB }, R3: TIER }, 3],
  ["R3 only", { R3: TIER }, 3],
  ["R1 only", { R1: TIER }, 1],
])("reconciles in an account with the tiers %s", async (_, tiers, replicas) => {
  const { config, credsFile } = tieredAccount(tiers);
  const { url } = await natsCluster(config);
  const sys = await system(
    { KUBECONFIG: plane.kubeconfig, NATS_URL: url, NATS_CREDS: credsFile },
    plane.admin,
  );
  await sys.start(ECHO);
  const widget = await sys.widget("a", { text: "one" });
  await eventually(async () => expect((await plane.admin.get(widget)).status.text).toBe("one"));

  const bus = await connectNats({ url, credsFile }, "test");
  cleanup(() => bus.close());
  await eventually(async () => {
    const { streams } = await bus.api<any>("STREAM.LIST");
    expect(streams.map(({ config }) => config.num_replicas)).toEqual(Array(7).fill(replicas));
    expect(streams.find(({ config }) => config.name === "EVENTS").config.max_bytes).toBe(50 * MB);
  });
});
