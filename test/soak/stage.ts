// The system under test: a control plane, three NATS nodes, three workers, a forwarder and its standby.
// Each of Sluice's processes reaches the servers through links of its own, which a fault can break.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeKubeconfig } from "../../infra/local/control-plane.js";
import { proxyTo } from "../support/api-proxy.js";
import { tempDir } from "../support/cleanup.js";
import { natsCluster } from "../support/nats-cluster.js";
import { ROOT, sluice } from "../support/process.js";
import { privateControlPlane } from "../support/servers.js";
import { tcpProxy } from "../support/tcp-proxy.js";
import { LIMITED_ACCOUNT } from "./full-account.js";
import { API_SERVER_ARGS, History } from "./history.js";

export type Stage = Awaited<ReturnType<typeof startStage>>;
export type Member = Stage["workers"][number];

/** The history and the processes' logs go to `dir`. */
export async function startStage(dir: string) {
  const [plane, nats] = await Promise.all([
    privateControlPlane({ apiServerArgs: API_SERVER_ARGS }),
    natsCluster(LIMITED_ACCOUNT),
  ]);
  const history = new History(dir, plane.etcd.url);
  const cache = tempDir();

  /** Before the forwarders alone, so that a kind can be broken for them. */
  const gate = await proxyTo(plane);

  async function member(name: string, apiUrl: string, args: string[], own: Record<string, string> = {}) {
    const apiLink = await tcpProxy(apiUrl);
    const natsLinks = await Promise.all(nats.nodes.map(({ url }) => tcpProxy(url)));
    const KUBECONFIG = join(tempDir(), "kubeconfig");
    await writeKubeconfig(KUBECONFIG, { ...plane, url: apiLink.url });
    const env = {
      KUBECONFIG,
      NATS_URL: natsLinks.map(({ url }) => url).join(),
      SLUICE_CACHE_DIR: cache,
      ...own,
    };
    const self = {
      name,
      apiLink,
      natsLinks,
      process: sluice(args, env),
      saveLog: () => writeFileSync(join(dir, `${name}-${self.process.pid}.log`), self.process.output),
      respawn() {
        self.saveLog();
        self.process = sluice(args, env);
      },
    };
    return self;
  }

  const run = ["run", join(ROOT, "test/soak/function.ts")];
  const workers = await Promise.all(
    [0, 1, 2].map((n) => member(`worker${n}`, plane.url, run, { SOAK_RUNS: history.runsFile })),
  );
  const forwarders = await Promise.all(
    [0, 1].map((n) => member(`forwarder${n}`, gate.url, ["forward", "--watch-timeout=3s"])),
  );
  return { plane, gate, nats, history, workers, forwarders };
}
