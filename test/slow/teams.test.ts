// Teams on three NATS nodes. test/cluster/teams.test.ts has the rest.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { echoed, widget } from "../support/echo-teams.js";
import { admin, eventually, namespace, Secret, uniqueName } from "../support/index.js";
import { type Platform, run, startPlatform, Team } from "../support/platform.js";
import { RUN_ECHO } from "../support/rbac.js";

let platform: Platform;
beforeAll(async () => void (platform = await startPlatform({ nodes: 3 })));

async function servedTeam() {
  const [name, home] = [uniqueName("team"), await namespace()];
  const member = await platform.member(home, RUN_ECHO);
  await platform.team(name, [member]);
  const { status } = await platform.reports(name, "Ready");
  const client = await member.client(name);
  await client.connection.request("leases.left.behind", "x");
  return { name, home, member, client, account: status.account.id as string };
}

it("a node that was down while Teams were deleted keeps nothing of them, and harms no new Team of that name", async () => {
  const [gone, again] = await Promise.all([servedTeam(), servedTeam()]);
  expect((await gone.client.manager.getAccountInfo()).limits.max_storage).toBe(3 * (32 << 20));
  const node = platform.servers[2]!;
  const streamsOf = ({ account }: { account: string }) => {
    const folder = join(node.storeDir, "jetstream", account, "streams");
    return existsSync(folder) ? readdirSync(folder) : [];
  };
  await eventually(() => expect(streamsOf(gone)).toContain("LEASES"));
  await node.stop("SIGTERM");
  for (const { name } of [gone, again]) await admin.delete({ ...Team, name });
  await eventually(async () => (await admin.list(Team)).length === 0, 60_000);
  await gone.client.connection.closed();

  await platform.cluster!.start([node]);
  await platform.team(again.name, [again.member]);
  await platform.reports(again.name, "Ready");
  const fresh = await again.member.client(again.name);
  await fresh.connection.request("leases.left.since", "y");

  await platform.service.waitForLog((line) => line.team === gone.name && /^destroyed/.test(line.msg), 60_000);
  expect(streamsOf(gone)).toEqual([]);
  for (const dir of platform.dirs)
    expect(existsSync(join(dir, "accounts", `${gone.account}.jwt`))).toBe(false);
  expect(await fresh.subjects("LEASES", "leases.left.*")).toEqual(["leases.left.since"]);
  // On a cluster, a refused client must not go from node to node for ever.
  const NATS_URL = platform.servers[2]!.url.replace("nats:", "tls:");
  expect((await run(["status"], { ...gone.member.env(gone.name), NATS_URL })).stderr).toContain(
    "there is no Team",
  );
  const NATS_CA = join(platform.dirs[0]!, "ca.crt");
  expect((await run(["status"], { NATS_URL, NATS_CA })).stderr).toContain("does not accept the credentials");
}, 180_000);

it("after the root key is replaced, the data is there, and a running worker goes on by itself", async () => {
  const { name, home, member } = await servedTeam();
  member.worker(name);
  await widget(home, "a", "one");
  await echoed(home, "a", "one");
  const root = { ...Secret, namespace: platform.ns, name: "sluice-root" };
  const before = await admin.get(root);

  await admin.delete(root);
  await Promise.all([platform.service.stop(), platform.forwarder.stop(), platform.cluster!.stop()]);
  await widget(home, "a", "two");
  await platform.prepare();
  await platform.cluster!.start();
  platform.restart();

  await echoed(home, "a", "two", 90_000);
  expect((await admin.get(root)).data.seed).not.toBe(before.data.seed);
  expect(await (await member.client(name)).subjects("LEASES", "leases.left.*")).toEqual([
    "leases.left.behind",
  ]);
}, 180_000);
