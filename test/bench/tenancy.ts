// Teams for the benchmark: their namespaces, RBAC and NATS accounts, and a forwarder that serves them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connect, nkeyAuthenticator } from "nats";
import { writeKubeconfig } from "../../infra/local/control-plane.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { subscriptionId } from "../../shared/protocol/subscription.js";
import { startAccounts } from "./accounts.js";
import { ConfigMap, Note } from "./stage.js";
import type { Trial } from "./trial.js";

const TEAMS = 20;
const RBAC = "rbac.authorization.k8s.io";
const rule = (group: string, resources: string[], verbs = ["list", "watch"]) => ({
  apiGroups: [group],
  resources,
  verbs,
});
const READ = [rule("bench.example.com", ["notes"]), rule("", ["configmaps"])];

function binding(role: string, account: string, namespace?: string) {
  return {
    apiVersion: `${RBAC}/v1`,
    kind: namespace ? "RoleBinding" : "ClusterRoleBinding",
    metadata: { name: role, namespace },
    roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: role },
    subjects: [{ kind: "ServiceAccount", namespace: "default", name: account }],
  };
}

export interface Arrangement {
  watchesRbac: boolean;
  /** Each team asks for the namespaces with its label, and not for all. */
  scoped: boolean;
}

/** Each namespace belongs to one team and has one Note. A team is bound in all of its own but the first. */
export async function tenancy(trial: Trial, { watchesRbac, scoped }: Arrangement) {
  const { stage, dir, options } = trial;
  const { client } = stage;
  const names = Array.from({ length: TEAMS }, (_, index) => `team-${index}`);
  const role = (name: string, rules: object[]) =>
    client.apply({ apiVersion: `${RBAC}/v1`, kind: "ClusterRole", metadata: { name }, rules });
  await role("team", READ);
  await role("forwarder", [
    ...READ,
    rule("", ["namespaces"]),
    rule("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
    ...(watchesRbac ? [rule(RBAC, ["roles", "rolebindings", "clusterroles", "clusterrolebindings"])] : []),
  ]);
  await client.apply(binding("forwarder", "forwarder"));
  const account = await client.apply({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "forwarder", namespace: "default" },
  });
  const { token } = (await client.request("POST", `${await client.path(account)}/token`, { spec: {} }))
    .status;
  const kubeconfig = join(dir, "kubeconfig");
  await writeKubeconfig(kubeconfig, { ...stage.plane, token });

  const { nats, keyFile, startForwarder } = await startAccounts(trial, names, "32Mi");

  async function prepare(team: string) {
    const count = Math.max(2, Math.round(options.objects / names.length));
    const namespaces = Array.from({ length: count }, (_, index) => `${team}-${index}`);
    const bindingIn = (namespace: string) => binding("team", team, namespace);
    for (const namespace of namespaces) {
      await client.apply({
        apiVersion: "v1",
        kind: "Namespace",
        metadata: { name: namespace, labels: { team } },
      });
      await client.apply({ ...Note, metadata: { name: "note", namespace }, spec: { text: "" } });
      await client.apply(bindingIn(namespace));
    }
    await client.delete(bindingIn(namespaces[0]!));

    const seed = readFileSync(keyFile(team), "utf8").trim();
    const connection = await connect({
      servers: nats.url,
      authenticator: nkeyAuthenticator(Buffer.from(seed)),
    });
    trial.defer(() => connection.close());
    const { streams } = await connection.jetstreamManager();
    const record = {
      v: 1,
      function: team,
      revision: "r",
      scope: scoped ? { selector: `team=${team}` } : {},
      kinds: [Note, ConfigMap],
    };
    return {
      namespaces,
      bindingIn,
      /** Fails until the forwarder has made the streams. */
      subscribe: () =>
        connection.request(subjects.subscription(subscriptionId(record), "r"), JSON.stringify(record)),
      /** How many Notes of `namespace`, or of all, the account holds. */
      async notes(namespace = "*"): Promise<number> {
        const { state } = await streams.info("EVENTS", { subjects_filter: subjects.events(Note, namespace) });
        return Object.keys(state.subjects ?? {}).length;
      },
    };
  }

  return {
    teams: await Promise.all(names.map(prepare)),
    startForwarder: () => startForwarder(kubeconfig),
  };
}
