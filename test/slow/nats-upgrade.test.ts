// A rollout takes a cluster from nats-server 2.10 to 2.15, one node at a time, while Sluice runs on it.
import { expect, it, vi } from "vitest";
import { connectBus } from "../support/bus.js";
import { ECHO, eventually, privateControlPlane, startNats, system } from "../support/index.js";
import { form, natsCluster } from "../support/nats-cluster.js";

it("2.15 opens the stores that 2.10 wrote, and Sluice carries on from them", async () => {
  const { admin, kubeconfig } = await privateControlPlane();
  vi.stubEnv("TEST_NATS_VERSION", "2.10");
  const { nodes, url } = await natsCluster();
  const sys = await system({ KUBECONFIG: kubeconfig, NATS_URL: url }, admin);
  async function reconciles(name: string, text: string) {
    const widget = await sys.widget(name, { text });
    await eventually(async () => expect((await admin.get(widget)).status.text).toBe(text), 60_000);
  }
  await sys.start(ECHO);
  await reconciles("untouched", "first");
  const bus = await connectBus(url);
  const state = async () => ({
    identity: (await bus.ensureStreams()).identity,
    event: await bus.last("EVENTS", "events.*.*.ConfigMap.untouched"),
  });
  const before = await eventually(async () => {
    const found = await state();
    return found.event && found;
  });
  expect(bus.connection.info?.version).toMatch(/^2\.10\./);

  vi.stubEnv("TEST_NATS_VERSION", "2.15");
  for (const [index, node] of nodes.entries()) {
    const { port, storeDir, config } = node;
    await node.stop("SIGTERM");
    nodes[index] = Object.assign(await startNats({ port, storeDir, config, monitor: true }), {
      serverName: node.serverName,
      config,
    });
    await form(nodes);
    await eventually(async () => (await fetch(`${nodes[index]!.monitorUrl}/healthz`)).ok, 60_000);
    await reconciles("changed", `after ${node.serverName}`);
  }
  expect(await eventually(state)).toEqual(before);
  expect(bus.connection.info?.version).toMatch(/^2\.15\./);
}, 300_000);
