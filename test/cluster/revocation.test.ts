import { readFileSync, writeFileSync } from "node:fs";
import { nkeyAuthenticator } from "nats";
import { describe, expect, it } from "vitest";
import { namespacesOf, subscribe, widget } from "../support/echo-teams.js";
import {
  admin,
  apiProxy,
  freePort,
  consistently,
  eventually,
  Gadget,
  looseCrd,
  namespace,
  serviceAccount,
  uniqueName,
  Widget,
} from "../support/index.js";
import { bind, READ_ECHO, rule, RUN_ECHO } from "../support/rbac.js";
import { startTeams } from "../support/teams.js";

/** A team with rights in its own namespace, which has a Widget, and a forwarder behind a proxy. */
async function oneTeam() {
  const [ns, proxy] = await Promise.all([namespace(), apiProxy()]);
  const account = await serviceAccount(ns, RUN_ECHO);
  const teams = await startTeams({ team: account });
  const forwarder = teams.forwarder({ KUBECONFIG: proxy.kubeconfig });
  const client = await teams.client("team");
  await widget(ns, "w", "first");
  await forwarder.waitForLog(/^active$/);
  const held = async () =>
    namespacesOf((await Promise.all(["EVENTS", "HISTORY"].map((name) => client.subjects(name)))).flat());
  const holds = (...namespaces) => eventually(async () => expect(await held()).toEqual(namespaces.sort()));
  return { ns, proxy, account, teams, forwarder, client, held, holds };
}

describe("guarantee 7: not visible is never taken for gone", () => {
  it("takes no failed review for a no", async () => {
    const { ns, proxy, account, client, held, holds } = await oneTeam();
    await subscribe(client.connection, "echo", [Widget]);
    await holds(ns);
    const statuses = [500, 401, 403];
    let status;
    const heal = proxy.intercept((call) => call.path.includes("accessreviews") && call.respond(status));
    for (status of statuses) {
      await admin.patch(account.binding, { metadata: { labels: { status: String(status) } } });
      await eventually(() => proxy.requests("POST", "accessreviews").some((call) => call.status === status));
      await consistently(async () => expect(await held()).toEqual([ns]), 400);
    }
    await admin.delete(account.binding);
    heal();
    await holds();
  });
});

describe("a team's grants", () => {
  it("follow ClusterRoleBindings and bindings of groups, for namespaced and cluster-scoped kinds", async () => {
    const { ns, account, client, held, holds } = await oneTeam();
    const other = await namespace();
    await Promise.all([widget(other, "w", "other"), admin.create({ ...Gadget, metadata: { name: ns } })]);
    await subscribe(client.connection, "echo", [Widget, Gadget]);
    await holds(ns);

    const everything = [rule("test.example.com", "widgets gadgets", "list watch")];
    const everywhere = await bind(account, "", everything);
    await eventually(async () =>
      expect(await held()).toEqual(expect.arrayContaining([ns, other, "_cluster"])),
    );
    await admin.delete(everywhere.binding);
    await holds(ns);

    const { binding } = await bind({ user: "system:serviceaccount:no:one" }, other, everything);
    await admin.patch(binding, { subjects: [{ kind: "Group", name: `system:serviceaccounts:${ns}` }] });
    await holds(ns, other);
    await admin.patch(binding, { subjects: [] });
    await holds(ns);
  });

  it("serve one kind while another's CRD is missing, and that one once it is there", async () => {
    const { ns, account, client, holds } = await oneTeam();
    const group = `${uniqueName()}.example.com`;
    const Late = { apiVersion: `${group}/v1`, kind: "Late" };
    await bind(account, ns, [rule(group, "lates", "list watch")]);
    await subscribe(client.connection, "echo", [Widget, Late]);
    const states = (...expected) =>
      eventually(async () => {
        const { grants } = await client.last("CONTROL", "control.grants.echo_all.all");
        expect(grants.map(({ state }) => state).filter((state) => state !== "forbidden")).toEqual(expected);
      });
    await states("synced", "kind-missing");
    await holds(ns);
    await admin.installCrd(looseCrd(Late));
    await states("synced", "synced");
  });
});

describe("the teams file", () => {
  it("adds and removes teams live, with no new watch or restart; a bad edit changes nothing", async () => {
    const { ns, proxy, account, teams, forwarder, client, holds } = await oneTeam();
    await subscribe(client.connection, "echo", [Widget]);
    await holds(ns);

    const good = readFileSync(teams.file, "utf8");
    writeFileSync(teams.file, `${good}\n  - name: [`);
    await forwarder.waitForLog("the last good teams stay in force");
    await widget(ns, "during", "during");
    await eventually(() => client.last("EVENTS", `events.${ns}.test_example_com.Widget.during`));
    // No NATS reload in this step, since one can fail a request of any team.
    writeFileSync(
      teams.file,
      good.replace(
        "teams:",
        "teams:\n  - { name: away, serviceAccount: no/one, nats: { nkeyFile: ../workers/team.nk, url: '127.0.0.1:" +
          (await freePort()) +
          "' } }",
      ),
    );
    await forwarder.waitForLog((line) => line.team === "away");
    await consistently(() => expect(proxy.watches("/widgets").length).toBeLessThanOrEqual(1));
    expect(
      proxy.requests("GET", "/widgets").filter(({ query }) => query.get("limit") === "500"),
    ).toHaveLength(1);
    expect(forwarder.logsMatching(/^active$/)).toHaveLength(1);

    const added = await serviceAccount(ns, READ_ECHO);
    const join = async () => {
      await teams.update({ team: account, added });
      const own = await teams.client("added");
      await eventually(() => subscribe(own.connection, "audit", [Widget]));
      await eventually(async () => expect(namespacesOf(await own.subjects("EVENTS"))).toEqual([ns]));
    };
    await join();
    await eventually(() => expect(proxy.watches("/widgets")).toHaveLength(1));

    await teams.update({ team: account });
    await forwarder.waitForLog("its account is emptied");
    await expect(teams.client("added")).rejects.toThrow("Authorization Violation");
    const key = readFileSync(`${teams.dir}/forwarder/added.nk`, "utf8").trim();
    const left = await teams.client("added", { authenticator: nkeyAuthenticator(Buffer.from(key)) });
    expect(await left.subjects("EVENTS")).toEqual([]);
    await join();
  });
});
