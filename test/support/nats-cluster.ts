// Three nats-servers that form one JetStream cluster, as in production.
import { rmSync } from "node:fs";
import type { Nats } from "../../infra/local/nats.js";
import { freePort } from "../../infra/local/server.js";
import { startNats } from "./servers.js";
import { eventually } from "./wait.js";

const ELECTION_MS = 20_000;
const JOIN_MS = 6000;

/**
 * Now and then a start of nats-server 2.10 gives a node that follows the leaders and is never heard by them.
 * Only another start helps. Call this after every start: it resolves once the leader hears all the others.
 */
export async function form(nodes: Nats[]): Promise<void> {
  async function unheard(): Promise<Nats[]> {
    const ask = async ({ monitorUrl }: Nats, path: string): Promise<any> =>
      (await fetch(monitorUrl + path)).json();
    const views = await Promise.all(
      nodes.map(async (node) => ({
        ...(await ask(node, "/jsz")).meta_cluster,
        name: (await ask(node, "/varz")).server_name,
      })),
    );
    const leader = views.find(({ name, leader }) => name === leader);
    const heard = [leader, ...(leader?.replicas?.filter(({ current }) => current) ?? [])].map(
      (one) => one?.name,
    );
    return nodes.filter((_, index) => !heard.includes(views[index].name));
  }
  const fewerThan = (count: number, millis: number) =>
    eventually(async () => (await unheard()).length < count, millis).catch(() => false);

  for (let attempt = 0; attempt < 5; attempt++) {
    if ((await fewerThan(nodes.length, ELECTION_MS)) && (await fewerThan(1, JOIN_MS))) return;
    await Promise.all((await unheard()).map((node) => node.restart()));
  }
  throw new Error("the NATS nodes did not form a cluster");
}

/** Resolves once the nodes have a leader. Each gets `moreConfig`, such as accounts, or its own of a list. */
export async function natsCluster(moreConfig: string | string[] = "") {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`).join(", ");
  // Clients are not told of the other nodes, or they would find a way round a test's proxy.
  const config = (port: number, index: number) => `
    server_name: n${index}
    cluster { name: c${ports[0]}, listen: "127.0.0.1:${port}", routes: [${routes}], no_advertise: true }
    ${typeof moreConfig === "string" ? moreConfig : moreConfig[index]}`;
  const nodes = await Promise.all(
    ports.map(async (port, index) =>
      Object.assign(await startNats({ config: config(port, index), monitor: true }), {
        serverName: `n${index}`,
        config: config(port, index),
      }),
    ),
  );
  await form(nodes);
  return {
    nodes,
    url: nodes.map(({ url }) => url).join(","),
    stop: () => Promise.all(nodes.map((node) => node.stop())),
    /** Starts those that were stopped, by default all. */
    start: (stopped: Nats[] = nodes) =>
      Promise.all(stopped.map((node) => node.start())).then(() => form(nodes)),
    /** Call it while the nodes are stopped. */
    wipe: () => nodes.forEach(({ storeDir }) => rmSync(storeDir, { recursive: true })),
  };
}
