import { connect } from "node:net";
import { expect, it } from "vitest";
import {
  admin,
  apiProxy,
  cleanup,
  Client,
  cluster,
  consistently,
  eventually,
  Gadget,
  namespace,
  needsGarbageCollector,
  serviceAccount,
  startNats,
  tcpProxy,
  uniqueName,
  Widget,
} from "../support/index.js";

const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };

it("collects the children of a deleted custom resource", async (test) => {
  needsGarbageCollector(test);
  const owner = await admin.create({ ...Gadget, metadata: { name: uniqueName() } });
  const ownerReferences = [{ ...Gadget, name: owner.metadata.name, uid: owner.metadata.uid }];
  const child = await admin.apply({
    ...Widget,
    metadata: { name: "a", namespace: await namespace(), ownerReferences },
  });
  await admin.delete(owner);
  await eventually(async () => expect(await admin.find(child)).toBeUndefined());
});

it("holds a service account to its rules", async () => {
  const ns = await namespace();
  const { token } = await serviceAccount(ns, [
    { apiGroups: [""], resources: ["configmaps"], verbs: ["list"] },
  ]);
  const client = new Client({ ...cluster, token });
  expect(await client.list(ConfigMap, ns)).toEqual([]);
  await expect(client.list(Widget, ns)).rejects.toMatchObject({ code: 403 });
});

it("restarts a frozen nats-server on the same ports", async () => {
  const nats = await startNats({ monitor: true, config: "server_name: frozen" });
  process.kill(nats.pid, "SIGSTOP");
  await nats.restart();
  expect(await (await fetch(`${nats.monitorUrl}/varz`)).json()).toMatchObject({
    server_name: "frozen",
    host: "127.0.0.1",
    port: nats.port,
    jetstream: { config: {} },
  });
});

it("never takes a stranger on its port for the server that it started", async () => {
  const { port } = await startNats();
  await expect(startNats({ port })).rejects.toThrow(
    /nats-server ended as it started[^]*address already in use/,
  );
});

it("lets a test record, answer and rewrite what passes its proxies", async () => {
  const proxy = await apiProxy();
  const link = await tcpProxy(proxy.url);
  const client = new Client({ ...cluster, url: link.url });
  const ns = await namespace();
  await client.create({ ...Widget, metadata: { name: "a", namespace: ns } });
  expect(proxy.writes("/widgets")).toMatchObject([{ method: "POST", status: 201 }]);

  const remove = proxy.intercept((call) => call.respond(429));
  await expect(client.list(Widget, ns)).rejects.toMatchObject({ code: 429 });
  remove();

  proxy.intercept((call) => {
    call.mapEvent = ({ type }) => {
      call.send({ was: type });
      call.end();
    };
  });
  const path = await client.path({ ...Widget, namespace: ns });
  expect(await client.request("GET", `${path}?watch=true`)).toEqual({ was: "ADDED" });
  expect(link.accepts).toBe(1);

  link.refuse();
  await expect(client.list(Widget, ns)).rejects.toThrow();
});

it("passes nothing, and closes nothing, through a black hole", async () => {
  const link = await tcpProxy((await startNats()).url);
  const socket = connect(link.port, "127.0.0.1");
  cleanup(() => socket.destroy());
  let heard = "";
  socket.on("data", (data) => (heard += data)).write("PING\r\n");
  await eventually(() => heard.includes("PONG"));
  link.blackHole();
  socket.write("PING\r\n");
  await consistently(() => heard.match(/PONG/g)!.length === 1 && !socket.closed, 300);
  link.cut();
  await eventually(() => socket.closed);
});
