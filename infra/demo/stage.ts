// What the demo plays on: a control plane, NATS with an account for each team, a forwarder and three workers.
import { execFile } from "node:child_process";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Elasticsearch } from "../../functions/elasticsearch/kind.js";
import { Kibana } from "../../functions/kibana/kind.js";
import { connectKube, type KubeClient } from "../../shared/adapters/kube/client.js";
import { loadTarget } from "../../shared/adapters/kube/kubeconfig.js";
import { Transport } from "../../shared/adapters/kube/transport.js";
import { withNatsOnce } from "../../shared/adapters/nats/connect.js";
import { crdOf } from "../../shared/api/crd.js";
import { subjects } from "../../shared/protocol/subjects.js";
import { scratchDir } from "../../shared/util/scratch.js";
import { startControlPlane, writeKubeconfig } from "../local/control-plane.js";
import { Child } from "../local/dev/child.js";
import { applyAll, readManifests } from "../local/dev/manifests.js";
import type { Lifetime } from "../local/lifetime.js";
import { startNats } from "../local/nats.js";
import { demoRights } from "./rights.js";

/** From dist/infra/demo, where this file runs. */
const inRepository = (path: string): string => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const SLUICE = inRepository("dist/infra/cli/main.js");

/** Team B asks for namespace a too. RBAC, not modesty, is what keeps it out. */
const WORKERS = [
  { team: "team-a", account: "a/operator", runs: "elasticsearch", namespaces: "a" },
  { team: "team-b", account: "b/operator", runs: "kibana", namespaces: "a,b" },
  { team: "association", account: "platform/association", runs: "association", namespaces: "a,b" },
];

export interface Stage {
  /** With an administrator's rights. */
  kube: KubeClient;
  /** Applies a file of this folder. */
  apply: (file: string) => Promise<unknown>;
  /** Applies the functions' RBAC. */
  grant: () => Promise<unknown>;
  /** The subjects of all the objects in a team's NATS account. */
  heldBy: (team: string) => Promise<string[]>;
}

export async function setStage({ signal, fail, defer }: Lifetime): Promise<Stage> {
  const dir = await scratchDir(join(tmpdir(), "sluice-demo-"));
  defer(() => dir.remove());
  const plane = await startControlPlane({ dir: dir.path, signal });
  defer(() => plane.stop());
  const kube = await connectKube({ kubeconfig: plane.kubeconfig });
  defer(() => kube.close());
  const apply = async (file: string) =>
    applyAll(kube, await readManifests(inRepository(`infra/demo/${file}`)), signal);
  await applyAll(kube, [Elasticsearch, Kibana].map(crdOf), signal);
  const grant = () => applyAll(kube, demoRights(), signal);
  await apply("rbac.yaml");
  await grant();

  const accounts = [SLUICE, "accounts", inRepository("infra/demo/teams.yaml"), "--out", dir.path];
  await promisify(execFile)(process.execPath, accounts, { signal });
  const configFile = join(dir.path, "accounts.conf");
  const nats = await startNats({ storeDir: join(dir.path, "nats"), configFile, signal });
  defer(() => nats.stop());
  const keyOf = (team: string): string => join(dir.path, "workers", `${team}.nk`);

  const transport = new Transport(await loadTarget({ kubeconfig: plane.kubeconfig }));
  defer(() => transport.close());
  /** Runs `sluice` with a ServiceAccount's token, and none of the user's own settings. */
  async function start(account: string, args: string[], env: NodeJS.ProcessEnv = {}): Promise<void> {
    const KUBECONFIG = join(dir.path, `${account.replace("/", ".")}.kubeconfig`);
    await writeKubeconfig(KUBECONFIG, { ...plane, token: await tokenOf(account, transport) });
    const { HOME, SLUICE_CACHE_DIR, LOG_LEVEL = "silent" } = process.env;
    const common = { HOME, SLUICE_CACHE_DIR, LOG_LEVEL, KUBECONFIG, NATS_URL: nats.url };
    const child = new Child([SLUICE, ...args], { ...common, ...env });
    child.onCrash((how) => fail(new Error(`sluice ${args[0]}, as ${account}, ended with ${how}`)));
    defer(() => child.stop());
  }
  await start("platform/forwarder", ["forward", "--teams", join(dir.path, "forwarder", "teams.yaml")]);
  for (const { team, account, runs, namespaces } of WORKERS) {
    const env = { NATS_NKEY: keyOf(team), WATCH_NAMESPACE: namespaces, ASSOCIATION_RECHECK: "1s" };
    await start(account, ["run", inRepository(`functions/${runs}/index.ts`)], env);
  }

  async function heldBy(team: string): Promise<string[]> {
    const login = { url: nats.url, nkeyFile: keyOf(team) };
    const held = await withNatsOnce(login, "demo", (bus) => bus.subjects("EVENTS", subjects.all("EVENTS")));
    return held.sort();
  }
  return { kube, apply, grant, heldBy };
}

async function tokenOf(account: string, transport: Transport): Promise<string> {
  const { status } = await transport.json<{ status: { token: string } }>({
    action: `get a token for ${account}`,
    method: "POST",
    path: `/api/v1/namespaces/${account.replace("/", "/serviceaccounts/")}/token`,
    contentType: "application/json",
    body: "{}",
  });
  return status.token;
}
