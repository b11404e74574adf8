import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { type Subscription, subscriptionId } from "../../shared/protocol/subscription.js";
import { writeGrants, writeSubscription } from "../../shared/records/control.js";
import { eventually, natsClient, sluice, startNats, system, tempDir, Widget } from "../support/index.js";

async function status(url: string, ...args: string[]) {
  const command = sluice(["status", ...args], { NATS_URL: url });
  const { code } = await command.exited;
  return { code, stdout: command.stdout, stderr: command.stderr };
}
const report = async (url: string) => JSON.parse((await status(url, "--json")).stdout);
const STEERING = /[^\P{C}\n]/u;

const PICKY = `
export default defineFunction({
  name: "picky",
  for: Widget,
  reconcile({ spec }) {
    if (spec.text) throw new TerminalError(spec.text);
  },
});`;

describe("sluice status", () => {
  it("follows a function's grants, failing keys, backlog and processes", async () => {
    const { nats, ns, ...sys } = await system();
    const forwarder = sys.forwarder();
    const worker = sys.worker(PICKY, { WATCH_NAMESPACE: `${ns},elsewhere` });
    await sys.widget("good");
    await sys.widget("bad.one", { text: "no \u001b[2J\u202e way" });
    await eventually(() => sys.runs().length >= 2);
    await sys.idle();

    const key = { namespace: ns, name: "bad.one", terminal: true };
    expect(await report(nats.url)).toMatchObject({
      v: 1,
      teams: [
        {
          forwarderAlive: true,
          warnings: [],
          functions: [
            {
              name: "picky",
              workersAlive: true,
              backlog: 0,
              grants: [
                { state: "unserved", namespaces: ["elsewhere"] },
                { state: "synced", namespaces: [ns] },
              ],
              failing: { count: 1, keys: [key] },
            },
          ],
        },
      ],
    });
    const { code, stdout } = await status(nats.url);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^picky +elsewhere,\S+ +alive +1 unserved, 1 synced +0 +1$/m);
    expect(stdout).toMatch(/in elsewhere\n +served by no forwarder/);
    expect(stdout).toContain(`failing: ${ns}/bad.one (not retried)`);
    expect(stdout).not.toMatch(STEERING);

    await sys.widget("bad.one", { text: "" });
    await eventually(async () => (await report(nats.url)).teams[0].functions[0].failing.count === 0);
    await worker.stop();
    await sys.widget("waiting");
    await eventually(async () =>
      expect((await report(nats.url)).teams[0].functions).toMatchObject([
        { workersAlive: false, backlog: 1 },
      ]),
    );
    await forwarder.stop();
    expect((await report(nats.url)).teams).toMatchObject([
      {
        forwarderAlive: false,
        functions: [{ grants: [{ state: "unserved", namespaces: ["elsewhere", ns] }] }],
      },
    ]);
  });

  it("stays short and harmless with 1,000 namespaces, many failing keys and junk", async () => {
    const nats = await startNats();
    const namespaces = Array.from({ length: 1000 }, (_, index) => `ns-${index}`);
    const subscription: Subscription = {
      v: 1,
      function: "f",
      revision: "r",
      scope: { namespaces },
      kinds: [Widget],
    };
    const id = subscriptionId(subscription);
    const { connection } = await natsClient(nats.url);
    await withNatsOnce({ url: nats.url }, "test", async (bus) => {
      await bus.ensureStreams();
      await writeSubscription(bus, subscription);
      const grants = namespaces.map((name) => ({
        kind: Widget,
        namespaces: [name],
        state: "forbidden" as const,
        reason: `needs list in ${name}\u001b]0;x\u0007\u009b\u202e`,
      }));
      await writeGrants(bus, { subscription: id, forwarder: "all", grants });
      const last = { at: 0, why: "change", outcome: "failed", error: "x".repeat(3000) };
      const value = {
        v: 1,
        subscription: id,
        revision: "r",
        objects: [],
        events: [],
        failures: 3,
        paced: 0,
        last,
      };
      await Promise.all(
        namespaces.map((namespace) =>
          bus.publish(subjects.key("f", { namespace, name: "a:b" }), JSON.stringify({ v: 1, value })),
        ),
      );
      await bus.publish("leases.key.f.x.y", "junk");
      await bus.publish("control.subscription.x.y", "junk");
    });
    const renewal = setInterval(
      () => connection.publish(subjects.forwarder("all"), '{"v":1,"holder":"x"}'),
      50,
    );
    const [table, json] = await Promise.all([status(nats.url), status(nats.url, "--json")]);
    clearInterval(renewal);

    expect(table.stdout.split("\n").length).toBeLessThan(35);
    expect(table.stdout).toMatch(/and 996 more +none +forbidden +0 +1000\n/);
    expect(table.stdout).toContain("needs list in ns-0");
    expect(table.stdout).toContain("ns-0/a:b (3 in a row)");
    expect(table.stdout).toContain("Warning: control.subscription.x.y is not a subscription");
    expect(table.stdout + json.stdout).not.toMatch(STEERING);
    const [{ grants, failing }] = JSON.parse(json.stdout).teams[0].functions;
    expect([grants.length, failing.count, failing.keys.length]).toEqual([1000, 1000, 100]);
  });

  it("creates no stream, and lets no unreachable team hide another", async () => {
    const [up, down] = await Promise.all([startNats(), startNats()]);
    await down.stop();
    const alone = await status(down.url.replace("//", "//user:hunter2@"));
    expect(alone).toEqual({
      code: 1,
      stdout: "",
      stderr: `sluice: cannot connect to NATS at 127.0.0.1:${down.port}: connection refused\n`,
    });

    const teams = [
      { name: "a", serviceAccount: "a/sa", nats: { url: down.url } },
      { name: "b", serviceAccount: "b/sa" },
    ];
    const file = join(tempDir({ "teams.json": JSON.stringify({ teams }) }), "teams.json");
    const { code, stdout } = await status(up.url, "--teams", file);
    expect(code).toBe(1);
    expect(stdout).toMatch(/^Team a\. Unknown: cannot connect.*\n\nTeam b\. No forwarder is active/);
    expect(await (await natsClient(up.url)).manager.streams.names().next()).toEqual([]);
  });
});
