// Teams and their logins, on one NATS node. test/slow/teams.test.ts has three nodes, and the root key's replacement.
import { sign } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { connect } from "nats";
import { beforeAll, beforeEach, describe, expect, it } from "vitest";
import { echoed, namespacesOf, widget } from "../support/echo-teams.js";
import {
  admin,
  cluster,
  ECHO,
  eventually,
  namespace,
  serviceAccount,
  sluice,
  tcpProxy,
  tempDir,
  uniqueName,
} from "../support/index.js";
import { nameOf, type Platform, run, startPlatform, Team, tokenOf } from "../support/platform.js";
import { rule, RUN_ECHO } from "../support/rbac.js";

let platform: Platform;
beforeAll(async () => void (platform = await startPlatform()));
// A process that a test starts ends with that test.
beforeEach(() => void (platform.service.running || platform.startService()));

/** A Team with one member, which may run ECHO in a namespace of its own. */
async function oneTeam() {
  const [name, home] = [uniqueName("team"), await namespace()];
  const member = await platform.member(home, RUN_ECHO);
  await platform.team(name, [member]);
  const { status } = await platform.reports(name, "Ready");
  return { name, home, member, account: status.account.id as string };
}

it("a team is fed what any member may watch and no more, and a removed member is out", async () => {
  const [{ name, home, member }, other, second] = await Promise.all([oneTeam(), oneTeam(), namespace()]);
  const colleague = await platform.member(second, RUN_ECHO);
  await platform.team(name, [member, second]);
  const workers = [
    member.worker(name, ECHO, { WATCH_NAMESPACE: "" }),
    colleague.worker(name, ECHO.replace('"echo"', '"second"')),
  ];
  await Promise.all([
    widget(home, "a", "one"),
    widget(second, "a", "two"),
    widget(other.home, "a", "theirs"),
  ]);
  await Promise.all([echoed(home, "a", "one"), echoed(second, "a", "two")]);
  const [own, leaving, theirs] = await Promise.all([
    member.client(name),
    colleague.client(name),
    other.member.client(other.name),
  ]);
  expect(namespacesOf(await own.subjects("EVENTS"))).toEqual([home, second].sort());
  expect(await theirs.subjects("EVENTS")).toEqual([]);

  await platform.team(name, [member]);
  await leaving.connection.closed();
  await workers[1]!.waitForLog(`${nameOf(colleague)} is no member of the Team ${name}`);
  await eventually(async () => expect(namespacesOf(await own.subjects("EVENTS"))).toEqual([home]));
  const { status, message } = await platform.reports(name, "Ready", "MissingRight", { poke: true });
  expect(message).toMatch(/second is not fed Widget.* lacks .*"widgets"/);
  expect(status).toMatchObject({ functions: ["echo", "second"], storageUsed: "1Mi" });
  // The change of members did not interrupt the others.
  expect(platform.forwarder.logsMatching((line) => line.team === name && line.msg === "active")).toHaveLength(
    1,
  );

  await admin.delete({ apiVersion: "v1", kind: "ServiceAccount", namespace: home, name: member.name });
  await own.connection.closed();
});

it("a Team keeps its members and its storage, and another that asks for them is told why not", async () => {
  const [{ name, home, member }, rival] = [await oneTeam(), uniqueName("a-rival")];
  await platform.team(rival, [member, { user: `::${home}:absent` }], "2Gi");
  expect((await platform.reports(rival, "Ready", "StorageExceeded")).message).toMatch(
    /^2Gi does not fit: NATS has 640Mi for teams, and other Teams have 32Mi$/,
  );
  await platform.team(rival, [member, { user: `::${home}:absent` }, { user: `::${platform.ns}:teams` }]);
  expect((await platform.reports(rival, "Ready", "MemberTaken")).message).toContain(
    `${nameOf(member)} is claimed by the Team ${name}; ${platform.ns}/teams is in the platform's own namespace; there is no ServiceAccount ${home}/absent`,
  );
  expect((await run(["status"], member.env(rival))).stderr).toContain(`the Team ${rival} has not accepted`);

  await platform.team(name, [member], "1Ti");
  expect((await platform.reports(name, "Ready", "StorageExceeded")).message).toContain("this one keeps 32Mi");
  const { limits } = await (await member.client(name)).manager.getAccountInfo();
  expect(limits.max_storage).toBe(32 << 20);
});

it.each([
  [{ members: [{}] }, /either serviceAccount/],
  [{ members: [{ namespace: "a", serviceAccount: "a/b" }] }, /either serviceAccount/],
  [{ members: [{ serviceAccount: "reconciler" }] }, /members\[0\]\.serviceAccount/],
  [{ members: [], storage: "lots" }, /spec\.storage/],
])("the API server refuses the Team %j", async (spec, message) => {
  await expect(admin.create({ ...Team, metadata: { name: uniqueName() }, spec })).rejects.toThrow(message);
});

describe("logins", () => {
  /** The token, as the test's API server would have issued it two hours ago. */
  function expired(token: string): string {
    const [header, payload] = token.split(".");
    const claims = JSON.parse(Buffer.from(payload!, "base64url").toString());
    for (const time of ["iat", "nbf", "exp"]) claims[time] -= 7200;
    const text = `${header}.${Buffer.from(JSON.stringify(claims)).toString("base64url")}`;
    const key = readFileSync(join(dirname(cluster.caFile), "../service-accounts.key"));
    return `${text}.${sign("sha256", Buffer.from(text), { key, dsaEncoding: "ieee-p1363" }).toString("base64url")}`;
  }

  it("a refused token is told why", async () => {
    const { name, home, member } = await oneTeam();
    const stranger = await platform.member(home);
    const good = await tokenOf(nameOf(member));
    const cases = [
      [expired(good), name, "the token has expired"],
      [member.token, name, "the token is for another audience"],
      [await tokenOf(nameOf(stranger)), name, `${nameOf(stranger)} is no member of the Team ${name}`],
      [
        await tokenOf(`${platform.ns}/${name}-viewer`, 86_400),
        name,
        "a viewer's token may last 600 s at most",
      ],
      [good, "nobody", "there is no Team nobody"],
      [`${good.slice(0, -8)}AAAAAAAA`, name, "the API server refuses the token"],
      ["x".repeat(8000), name, "the token is not a ServiceAccount token"],
    ];
    for (const [token, team, reason] of cases) {
      const NATS_TOKEN_FILE = join(tempDir({ token: `${token}\n` }), "token");
      const { code, stderr } = await run(["status"], { ...member.env(team!), NATS_TOKEN_FILE });
      expect([code, stderr]).toEqual([1, expect.stringContaining(`NATS refused the login: ${reason}`)]);
      expect(platform.service.output + platform.servers[0]!.output).not.toContain(token!.slice(-60));
    }
    const { user, pass, ...anonymous } = platform.connection(name, "");
    await expect(connect(anonymous)).rejects.toThrow("Authorization Violation");
  });
});

describe("a person with only a kubeconfig", () => {
  it("reads a team once RBAC allows it, and no other team", async () => {
    const [{ name, home, member }, other] = await Promise.all([oneTeam(), oneTeam()]);
    member.worker(name);
    await widget(home, "a", "one");
    await echoed(home, "a", "one");
    const person = await serviceAccount(home, [rule("", "pods", "get")]);
    const env = { KUBECONFIG: person.kubeconfig, SLUICE_NAMESPACE: platform.ns };
    const refused = (team: string) =>
      `you may not read the Team ${team}: that takes a RoleBinding to the Role ${team}-viewer`;
    expect((await run(["status", "--team", name], env)).stderr).toContain(refused(name));

    await admin.create({
      ...person.binding,
      metadata: { name, namespace: platform.ns },
      roleRef: { ...person.binding.roleRef, name: `${name}-viewer` },
    });
    const status = await eventually(async () =>
      JSON.parse((await run(["status", "--team", name, "--json"], env)).stdout),
    );
    expect(status.teams).toMatchObject([
      { name, warnings: [], functions: [{ name: "echo", workersAlive: true }] },
    ]);
    expect((await run(["explain", "widget/a", "-n", home, "--team", name], env)).stdout).toMatch(/echo/);
    expect((await run(["status", "--team", other.name], env)).stderr).toContain(refused(other.name));

    const out = join(tempDir(), "capture.jsonl");
    const link = await tcpProxy(platform.servers[0]!.url);
    const recorder = sluice(["record", "--team", name, "--out", out], { ...env, NATS_URL: link.url });
    await recorder.waitForOutput(/recording to/);
    for (const text of ["two", "three"]) {
      // As NATS does when a viewer's token expires.
      if (text === "three") link.cut();
      await widget(home, "a", text);
      await echoed(home, "a", text);
    }
    expect((await recorder.stop("SIGINT")).code).toBe(0);
    expect(recorder.stderr).toMatch(/wrote .* gaps: 0/);
    const texts = readFileSync(out, "utf8").match(/(?<="spec":\{"text":")\w+/g);
    expect([...new Set(texts)]).toEqual(["one", "two", "three"]);
  });

  it("sends commands only with the second Role, each is logged, and that login can do nothing else", async () => {
    const { name, home, member } = await oneTeam();
    const worker = member.worker(name);
    await widget(home, "a", "one");
    await echoed(home, "a", "one");
    const person = await serviceAccount(home, [rule("", "pods", "get")]);
    const env = { KUBECONFIG: person.kubeconfig, SLUICE_NAMESPACE: platform.ns };
    const give = (role: string) =>
      admin.create({
        ...person.binding,
        metadata: { name: role, namespace: platform.ns },
        roleRef: { ...person.binding.roleRef, name: role },
      });
    await give(`${name}-viewer`);
    const pause = () => run(["pause", "echo", "--team", name], env);
    expect((await pause()).stderr).toContain(`that takes a RoleBinding to the Role ${name}-oncall`);
    await give(`${name}-oncall`);
    await eventually(async () => expect((await pause()).code).toBe(0));
    // Kubernetes tells a user's name from 1.28 on.
    const { by } = await platform.forwarder.waitForLog(
      ({ team, command }) => team === name && command === "pause",
    );
    expect([person.user, undefined]).toContain(by);
    await platform.service.waitForLog(({ team, as }) => team === name && as === "oncall");
    await worker.waitForLog(/paused the function$/);
    const explained = await run(["explain", "widget/a", "-n", home, "--team", name, "--history"], env);
    expect(explained.stdout).toMatch(new RegExp(`paused the function[^]*sluice record --team ${name}`));

    const login = async (role: string) =>
      connect(platform.connection(name, await tokenOf(`${platform.ns}/${name}-${role}`)));
    const [viewer, oncall, own] = await Promise.all([login("viewer"), login("oncall"), member.client(name)]);
    await expect(viewer.request("sluice.resume.echo", "{}", { timeout: 60_000 })).rejects.toThrow("503");
    await expect(oncall.request("leases.kept.forged", "{}", { timeout: 60_000 })).rejects.toThrow("503");
    oncall.publish("sluice.retry.echo", "not JSON", { reply: "leases.kept.reply" });
    expect((await oncall.request("sluice.resume.echo", "{}", { timeout: 60_000 })).json()).toMatchObject({
      changed: true,
    });
    expect(await own.subjects("LEASES", "leases.kept.*")).toEqual([]);
    await Promise.all([viewer.close(), oncall.close()]);
  });

  it("can write nothing, not even by a reply subject", async () => {
    const [{ name, member }, other] = await Promise.all([oneTeam(), oneTeam()]);
    const token = await tokenOf(`${platform.ns}/${name}-viewer`);
    await expect(connect(platform.connection(other.name, token))).rejects.toThrow("Authorization Violation");
    const [own, viewer] = [await member.client(name), await connect(platform.connection(name, token))];
    await own.connection.request("leases.kept.safe", "x");

    const calls = [
      "STREAM.PURGE.LEASES",
      "STREAM.DELETE.LEASES",
      "STREAM.MSG.DELETE.LEASES",
      "CONSUMER.CREATE.LEASES",
    ];
    for (const subject of [
      "leases.kept.forged",
      ...calls.flatMap((call) => [`$JS.API.${call}`, `team.api.${call}`]),
    ]) {
      const answer = await viewer.request(subject, "{}").then(
        (reply) => reply.json<any>().error?.description,
        ({ code }) => code,
      );
      expect([subject, answer]).toEqual([subject, expect.stringMatching(/^503$|not enabled/)]);
    }
    const read = JSON.stringify({ last_by_subj: "leases.kept.safe" });
    for (const call of ["STREAM.MSG.GET", "DIRECT.GET"]) {
      viewer.publish(`team.api.${call}.LEASES`, read, { reply: "leases.kept.reply" });
      viewer.publish(`team.api.${call}.LEASES`, read, { reply: "$JS.API.STREAM.DELETE.LEASES" });
      // Answered after the two before it.
      expect((await viewer.request(`team.api.${call}.LEASES`, read)).string()).toMatch(/^x$|"eA=="/);
    }
    expect(await own.subjects("LEASES", "leases.kept.*")).toEqual(["leases.kept.safe"]);
    await viewer.close();
  });
});

it.each(["by its finalizer", "after its finalizer was removed by hand"])(
  "a deleted Team's members are out and its data is gone, %s, and a new Team of that name finds nothing",
  async (how) => {
    const { name, member, account } = await oneTeam();
    const before = await member.client(name);
    const viewer = await connect(platform.connection(name, await tokenOf(`${platform.ns}/${name}-viewer`)));
    await before.connection.request("leases.left.behind", "x");
    if (how.includes("hand")) await platform.service.stop();
    await admin.delete({ ...Team, name });
    if (how.includes("hand")) await admin.patch({ ...Team, name }, { metadata: { finalizers: null } });
    await eventually(async () => !(await admin.find({ ...Team, name })));
    if (!how.includes("hand")) {
      expect(existsSync(join(platform.servers[0]!.storeDir, "jetstream", account, "streams", "LEASES"))).toBe(
        false,
      );
      expect(existsSync(join(platform.dirs[0]!, "accounts", `${account}.jwt`))).toBe(false);
    }

    await platform.team(name, [member]);
    if (how.includes("hand")) platform.startService();
    await Promise.all([before.connection.closed(), viewer.closed()]);
    await platform.reports(name, "Ready");
    expect(await (await member.client(name)).subjects("LEASES", "leases.left.*")).toEqual([]);
  },
);

it("while the login service is down, a connected worker goes on, and a new one says what is wrong", async () => {
  const { name, home, member } = await oneTeam();
  member.worker(name);
  await widget(home, "a", "one");
  await echoed(home, "a", "one");
  await platform.service.stop("SIGKILL");
  const late = member.worker(name);
  await late.waitForLog("the login service, `sluice teams`, does not answer");
  await widget(home, "a", "two");
  await echoed(home, "a", "two");
  platform.startService();
  await late.waitForLog(/^serving$/);
});
