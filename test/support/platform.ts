// What the chart installs, as plain processes: NATS with TLS and the root's accounts, `sluice teams`, and a forwarder.
// Teams are cluster-scoped, so only one test file of a project may use this.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ConnectionOptions } from "nats";
import { Team } from "../../functions/teams/kind.js";
import { crdOf } from "../../shared/api/crd.js";
import { TOKEN_AUDIENCE } from "../../shared/protocol/login.js";
import { tempDir } from "./cleanup.js";
import { accessOf, admin, cluster, kubeconfigFor, namespace, type Rule, serviceAccount } from "./cluster.js";
import { natsCluster } from "./nats-cluster.js";
import { sluice } from "./process.js";
import { bind, rule } from "./rbac.js";
import { startNats } from "./servers.js";
import { ECHO, functionFile, natsClient } from "./system.js";
import { eventually } from "./wait.js";

export { Team };

/** "namespace/name", of what `serviceAccount()` gave. */
export const nameOf = ({ user }: { user: string }) => user.split(":").slice(2).join("/");

export async function tokenOf(account: string, audience = TOKEN_AUDIENCE): Promise<string> {
  const path = `/api/v1/namespaces/${account.replace("/", "/serviceaccounts/")}/token`;
  return (await admin.request("POST", path, { spec: { audiences: [audience] } })).status.token;
}

export async function run(args: string[], env: Record<string, string | undefined>) {
  const command = sluice(args, env);
  return { ...(await command.exited), stdout: command.stdout, stderr: command.stderr };
}

export async function startPlatform({ nodes = 1 } = {}) {
  const ns = await namespace();
  await admin.installCrd(crdOf(Team) as any);
  await admin.create({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { name: "teams", namespace: ns },
  });
  await bind({ user: `system:serviceaccount:${ns}:teams` }, "", [
    rule("kube-sluice.dev", "teams teams/status", "get list watch patch"),
    rule("", "serviceaccounts", "get list watch"),
    rule("authentication.k8s.io", "tokenreviews", "create"),
  ]);
  await bind({ user: `system:serviceaccount:${ns}:teams` }, ns, [
    rule("", "secrets configmaps serviceaccounts serviceaccounts/token", "get create patch"),
    rule("rbac.authorization.k8s.io", "roles", "get create patch"),
  ]);
  const everyone = await bind({ user: `::${ns}:nobody` }, ns, [
    { ...rule("", "configmaps", "get"), resourceNames: ["sluice-nats"] },
  ]);
  await admin.patch(everyone.binding, { subjects: [{ kind: "Group", name: "system:authenticated" }] });

  const asAdmin = { KUBECONFIG: cluster.kubeconfig, SLUICE_NAMESPACE: ns };
  const dirs = Array.from({ length: nodes }, () => tempDir());
  /** What each NATS Pod's init container does. */
  const prepare = () =>
    Promise.all(
      dirs.map(async (dir) => {
        const flags = ["--accounts-dir", join(dir, "accounts"), "--out", dir, "--hosts", "127.0.0.1"];
        const { code, stderr } = await run(["nats-config", ...flags], asAdmin);
        if (code !== 0) throw new Error(stderr);
      }),
    );
  await prepare();
  // The configuration is in a folder beside these, and NATS takes no absolute path for an include.
  const configs = dirs.map(
    (dir) => `jetstream { max_file_store: 1GB }
      tls { cert_file: "${dir}/tls.crt", key_file: "${dir}/tls.key" }
      include "../${dir.split("/").at(-1)}/sluice.conf"`,
  );
  const nats = nodes > 1 ? await natsCluster(configs) : undefined;
  const servers = nats?.nodes ?? [await startNats({ config: configs[0], monitor: true })];
  const NATS_URL = servers.map(({ url }) => url.replace("nats:", "tls:")).join(",");
  const reconciler = await kubeconfigFor(await accessOf(`${ns}/teams`));
  const start = () => ({
    service: sluice(["teams"], { ...asAdmin, NATS_URL, KUBECONFIG: reconciler }),
    forwarder: sluice(["forward"], { ...asAdmin, NATS_URL, SLUICE_TEAM_OBJECTS: "on" }),
  });

  const self = {
    ns,
    cluster: nats,
    servers,
    dirs,
    prepare,
    ...start(),
    /** Starts a new `sluice teams` and a new forwarder, once the test has stopped the old ones. */
    restart: () => void Object.assign(self, start()),
    startService: () => (self.service = sluice(["teams"], { ...asAdmin, NATS_URL, KUBECONFIG: reconciler })),
    asAdmin,

    team: (name: string, members: (string | { user: string })[], storage = "32Mi") =>
      admin.apply({
        ...Team,
        metadata: { name },
        spec: {
          members: members.map((one) =>
            typeof one === "string" ? { namespace: one } : { serviceAccount: nameOf(one) },
          ),
          storage,
        },
      }),

    /** Resolves to the Team once the condition, for its current spec, has that reason. `poke` spares the wait for its timer. */
    reports: (name: string, type: string, reason = type, { poke = false } = {}) =>
      eventually(async () => {
        if (poke)
          await admin.patch(
            { ...Team, name },
            { metadata: { labels: { second: `${Date.now() >> 10}`.slice(-5) } } },
          );
        const team = await admin.get({ ...Team, name });
        const condition = team.status?.conditions?.find((one) => one.type === type);
        if (condition?.reason !== reason || condition.observedGeneration !== team.metadata.generation)
          throw new Error(`the Team ${name} has ${JSON.stringify(team.status)}`);
        return { ...team, message: condition.message };
      }),

    /** A ServiceAccount, with the settings that `sluice manifests --team` gives its Pods. */
    async member(home: string, rules: Rule[] = []) {
      const account = await serviceAccount(home, rules);
      const NATS_TOKEN_FILE = join(tempDir(), "token");
      writeFileSync(NATS_TOKEN_FILE, await tokenOf(nameOf(account)));
      const env = (team: string) => ({
        KUBECONFIG: account.kubeconfig,
        SLUICE_NAMESPACE: ns,
        SLUICE_TEAM: team,
        NATS_TOKEN_FILE,
      });
      return {
        ...account,
        env,
        worker: (team: string, code = ECHO, own = {}) =>
          sluice(["run", functionFile(code)], { ...env(team), WATCH_NAMESPACE: home, ...own }),
        client: (team: string) => self.client(team, readFileSync(NATS_TOKEN_FILE, "utf8")),
      };
    },

    /** A plain NATS client, which does not reconnect. */
    client: (team: string, token: string, options: ConnectionOptions = {}) =>
      natsClient(servers[0]!.url, { ...self.connection(team, token), ...options }),
    connection: (team: string, token: string): ConnectionOptions => ({
      servers: `127.0.0.1:${servers[0]!.port}`,
      user: team,
      pass: token,
      reconnect: false,
      ignoreClusterUpdates: true,
      tls: { caFile: join(dirs[0]!, "ca.crt"), checkServerIdentity: () => undefined } as any,
    }),
  };
  return self;
}

export type Platform = Awaited<ReturnType<typeof startPlatform>>;
