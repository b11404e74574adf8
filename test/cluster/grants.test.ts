import { describe, expect, it } from "vitest";
import {
  admin,
  apiProxy,
  ECHO,
  eventually,
  functionFile,
  namespace,
  serviceAccount,
  sluice,
} from "../support/index.js";
import { echoed, namespacesOf, widget } from "../support/echo-teams.js";
import { bind, READ_ECHO, rule, RUN_ECHO } from "../support/rbac.js";
import { startTeams } from "../support/teams.js";

const REQUEUING = ECHO.replace(
  "return { status: { text } }",
  'return { status: { text }, requeueAfter: "1h" }',
);

describe("grants", () => {
  it("follow RoleBindings and Roles, with one watch a kind; a revocation purges, and deletes nothing", async () => {
    const [a, b, later] = await Promise.all([namespace(), namespace(), namespace()]);
    const accounts = { a: await serviceAccount(a, RUN_ECHO), b: await serviceAccount(b, RUN_ECHO) };
    const [teams, proxy] = await Promise.all([startTeams(accounts), apiProxy()]);
    for (const ns of [a, b, later]) await widget(ns, "w", ns);
    teams.forwarder({ KUBECONFIG: proxy.kubeconfig });
    const file = functionFile(REQUEUING);
    const [, , worker] = ["a", "a", "b"].map((team) => sluice(["run", file], teams.env(team)));
    for (const ns of [a, b]) await echoed(ns, "w", ns);
    const inB = await teams.client("b");
    expect(namespacesOf(await inB.subjects("EVENTS"))).toEqual([b]);

    const { role, binding } = await bind(accounts.b, later, RUN_ECHO);
    await echoed(later, "w", later);
    const held = async () => {
      const all = await Promise.all(
        ["EVENTS", "WORK", "TIMERS", "LEASES"].map((stream) => inB.subjects(stream)),
      );
      return all.flat().filter((subject) => subject.includes(later));
    };
    await eventually(async () => expect(await held()).toContainEqual(expect.stringMatching(/^timers/)));

    await admin.patch(role, {
      rules: RUN_ECHO.map((each) => ({ ...each, verbs: each.verbs.filter((verb) => verb !== "watch") })),
    });
    await eventually(async () => expect(await held()).toEqual([]));
    await widget(later, "w", "unseen");
    await widget(b, "w", "seen");
    await echoed(b, "w", "seen");
    expect(await held()).toEqual([]);
    await echoed(later, "w", later);

    await admin.patch(role, { rules: RUN_ECHO });
    await echoed(later, "w", "unseen");
    await admin.delete(binding);
    await eventually(async () => expect(await held()).toEqual([]));
    await worker.waitForLog(
      /lacks \{apiGroups: \["test.example.com"\], resources: \["widgets"\], verbs: \["list", "watch"\]\}/,
    );
    await worker.waitForLog(/^Widget\S* is served in some namespaces only/);
    await eventually(() => expect(proxy.watches("/widgets")).toHaveLength(1));
  });

  it("are reviewed locally when the forwarder has only Roles", async () => {
    const [a, b] = await Promise.all([namespace(), namespace()]);
    const rules = [...READ_ECHO, rule("authorization.k8s.io", "localsubjectaccessreviews", "create")];
    const [own, team] = [await serviceAccount(a, rules), await serviceAccount(a, RUN_ECHO)];
    await bind(own, b, rules);
    const teams = await startTeams({ team });
    for (const ns of [a, b]) await widget(ns, "w", ns);
    const forwarder = teams.forwarder({ KUBECONFIG: own.kubeconfig, WATCH_NAMESPACE: `${a},${b}` });
    sluice(["run", functionFile(ECHO)], teams.env("team"));
    await echoed(a, "w", a);
    await forwarder.waitForLog("not all of RBAC may be watched");
    const { subjects } = await teams.client("team");
    expect(namespacesOf(await subjects("EVENTS"))).toEqual([a]);
  });
});
