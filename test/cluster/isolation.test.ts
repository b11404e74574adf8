import { beforeAll, describe, expect, it } from "vitest";
import { echoed, namespacesOf, subscribe, widget } from "../support/echo-teams.js";
import {
  admin,
  apiProxy,
  ConfigMap,
  ECHO,
  eventually,
  functionFile,
  Gadget,
  namespace,
  Secret,
  serviceAccount,
  sluice,
  Widget,
} from "../support/index.js";
import { RUN_ECHO } from "../support/rbac.js";
import { startTeams } from "../support/teams.js";

const STREAMS = ["EVENTS", "WORK", "TIMERS", "LEASES", "READERS", "CONTROL", "HISTORY"];
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

let a, b, teams, proxy, forwarder, inA, inB;
let changes = 0;

// B comes first in the file, which is the stronger place.
beforeAll(async () => {
  [a, b, proxy] = await Promise.all([namespace(), namespace(), apiProxy()]);
  teams = await startTeams({
    b: { ...(await serviceAccount(b, RUN_ECHO)), storage: "16Mi" },
    a: await serviceAccount(a, RUN_ECHO),
  });
  forwarder = teams.forwarder({ KUBECONFIG: proxy.kubeconfig });
  sluice(["run", functionFile(ECHO)], teams.env("a"));
  await Promise.all([widget(a, "w", "first"), widget(b, "w", "first")]);
  await echoed(a, "w", "first");
  [inA, inB] = await Promise.all([teams.client("a"), teams.client("b")]);
  await subscribe(inB.connection, "echo", [Widget, ConfigMap]);
  await bHoldsItsOwn();
});

const bHoldsItsOwn = () =>
  eventually(async () => expect(namespacesOf(await inB.subjects("EVENTS"))).toEqual([b]));

async function aIsServed() {
  await widget(a, "w", `change ${++changes}`);
  await echoed(a, "w", `change ${changes}`);
  expect(forwarder.running).toBe(true);
}

/** Everything of A's namespace that arrives in B's account from now on, but for what B sends. */
async function overhear() {
  const { connection } = await teams.client("b");
  const heard: string[] = [];
  connection.subscribe(">", {
    callback: (_, message) =>
      void (`${message.subject} ${message.string()}`.includes(a) && heard.push(message.subject)),
  });
  await connection.flush();
  return heard;
}

describe("guarantee 6: a team's account holds only what its RBAC allows, and nothing that a team does reaches another", () => {
  it("gives one team's key no way to read or change another's streams", async () => {
    const heard = await overhear();
    await aIsServed();
    expect(heard).toEqual([]);

    const subject = `events.${a}.test_example_com.Widget.w`;
    const [{ name }] = await inA.manager.consumers.list("EVENTS").next();
    await expect(inB.last("EVENTS", subject)).rejects.toThrow("no message found");
    await expect(inB.manager.consumers.info("EVENTS", name)).rejects.toThrow("consumer not found");
    await expect(inB.manager.consumers.delete("EVENTS", name)).rejects.toThrow("consumer not found");
    const reader = await inB.manager.consumers.add("EVENTS", {
      filter_subject: `events.${a}.>`,
      ack_policy: "none",
    });
    expect(reader.num_pending).toBe(0);

    await inB.connection.request(subject, "forged");
    inB.connection.publish("$JS.API.INFO", "", { reply: subject });
    await inB.connection.flush();
    await inB.manager.streams.purge("EVENTS", { filter: `events.${a}.>` });
    expect((await inA.last("EVENTS", subject)).object.spec.text).toBe(`change ${changes}`);
  });

  it("gives nothing for subscriptions beyond a team's rights, or for forged grants", async () => {
    const heard = await overhear();
    const kinds = [Widget, ConfigMap, Secret, Gadget];
    await admin.create({ ...Gadget, metadata: { name: a } });
    const forged = JSON.stringify({
      v: 1,
      grants: kinds.map((kind) => ({ kind, namespaces: ["*", "", a], state: "synced" })),
    });
    for (const by of ["all", "other"])
      await inB.connection.request(`control.grants.greedy_all.${by}`, forged);
    await subscribe(inB.connection, "greedy", kinds);
    await subscribe(inB.connection, "echo", kinds, { namespaces: [a] });

    await eventually(async () => {
      const { grants } = await inB.last("CONTROL", "control.grants.greedy_all.all");
      const granted = grants.filter(({ state }) => state !== "forbidden");
      expect(granted).toEqual(
        [Widget, ConfigMap].map((kind) => ({ kind, namespaces: [b], state: "synced" })),
      );
    });
    await aIsServed();
    expect(heard.filter((subject) => subject.startsWith("events."))).toEqual([]);
    expect(proxy.requests("GET", /\/(secrets|gadgets)$/)).toEqual([]);
  });
});

describe("guarantee 8: one failure stays local", () => {
  it("serves a team again that has deleted its streams, and the others throughout", async () => {
    for (const stream of STREAMS) await inB.manager.streams.delete(stream);
    await aIsServed();
    await bHoldsItsOwn();
  });

  it("survives malformed, huge and countless records in every stream", async () => {
    const bodies = [
      "",
      "null",
      "{",
      '{"v":2}',
      '{"v":1,"grants":7,"holder":{},"key":[]}',
      "[".repeat(200_000),
    ];
    const places = [
      "control.subscription.junk_all",
      "control.grants.junk_all",
      "timers.junk_all.x",
      "leases.forwarder",
      "work.junk_all",
      `events.${b}.test_example_com.Widget`,
    ];
    for (const place of places) {
      for (const [index, body] of bodies.entries()) inB.connection.publish(`${place}.n${index}`, body);
      for (const index of times(1000, String)) inB.connection.publish(`${place}.z${index}`, "junk");
      inB.connection.publish(`${place}.${"m".repeat(4030 - place.length)}`, "junk");
    }
    await inB.connection.request("leases.forwarder.all", "junk");
    await forwarder.waitForLog((line) => line.team === "b" && line.msg === "ignoring some subscriptions");
    await aIsServed();

    await widget(b, "w", "after junk");
    await eventually(async () => {
      expect((await inB.last("EVENTS", `events.${b}.test_example_com.Widget.w`)).object.spec.text).toBe(
        "after junk",
      );
    });
    for (const filter of ["control.subscription.junk_all.*", "control.grants.junk_all.*"])
      await inB.manager.streams.purge("CONTROL", { filter });
  });

  it("serves the others while a team's storage is full, and says which team that is", async () => {
    const fill = async (bytes) => {
      for (let index = 0; ; index++) {
        const answer = await inB.connection.request(`readers.filler.${bytes}.${index}`, "x".repeat(bytes));
        if (answer.json().error) return;
      }
    };
    for (const bytes of [500_000, 5000, 1]) await fill(bytes);
    await subscribe(inB.connection, "echo", [Widget]);
    await forwarder.waitForLog(
      (line) => line.team === "b" && /lease was lost|resource limits/.test(line.msg),
    );
    await aIsServed();

    await inB.manager.streams.purge("READERS");
    await subscribe(inB.connection, "echo", [Widget]);
    await widget(b, "late", "late");
    await eventually(() => inB.last("EVENTS", `events.${b}.test_example_com.Widget.late`));
  });
});
