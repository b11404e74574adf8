// What a drill breaks: NATS, a forwarder and a worker, as real processes in the place of Pods.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cluster, freePort, functionFile, namespace, type Process, sluice } from "../support/index.js";
import { admin, startNats, tempDir, Widget } from "../support/index.js";

export type Env = Record<string, string>;

/** A process that keeps its address across restarts, as a Pod's container does. */
async function pod(name: string, args: string[], env: Env) {
  const address = `127.0.0.1:${await freePort()}`;
  const self = {
    name,
    address,
    env,
    process: undefined as unknown as Process,
    start: () => void (self.process = sluice(args, { ...env, SLUICE_METRICS_ADDRESS: address })),
    async restart() {
      await self.process.stop("SIGKILL");
      self.start();
    },
  };
  return self;
}

export type Pod = Awaited<ReturnType<typeof pod>>;

/** It misbehaves as a Widget's spec says, for as long as the file `fault` exists. */
const source = (fault: string) => `import { existsSync } from "node:fs";
  const isFaulty = () => existsSync(${JSON.stringify(fault)});
  export default defineFunction({
    name: "drill",
    for: Widget,
    setup() {
      if (process.env.SETUP_FAILS && isFaulty()) throw new Error("the database is away");
    },
    async reconcile({ spec }) {
      if (!isFaulty()) return;
      if (spec.throws) throw new Error("the database is away");
      if (spec.terminal) throw new TerminalError("the licence has expired");
      if (spec.exits) process.exit(1);
      await sleep(spec.sleepMs ?? 0);
    },
  });`;

/** Its Pods are not started yet. */
export async function stage() {
  const dir = tempDir();
  const [configFile, storeDir, fault] = ["nats.conf", "store", "fault"].map((name) => join(dir, name));
  const account = { storage: "16Mi", workerMayNot: "nothing" };
  const writeConfig = () =>
    writeFileSync(
      configFile,
      `jetstream { store_dir: "${storeDir}" }
      no_auth_user: anyone
      accounts { drill { jetstream { max_file: ${account.storage} }, users: [
        { user: anyone, password: anyone }
        { user: worker, password: worker, permissions: { publish: { deny: "${account.workerMayNot}" } } }
      ] } }`,
    );
  writeConfig();
  const [nats, ns] = await Promise.all([startNats({ configFile, storeDir, jetstream: false }), namespace()]);
  const env = { KUBECONFIG: cluster.kubeconfig, NATS_URL: nats.url, WATCH_NAMESPACE: ns };
  return {
    nats,
    ns,
    forwarder: await pod("forwarder-1", ["forward"], { ...env }),
    standby: await pod("forwarder-2", ["forward"], { ...env }),
    worker: await pod("drill-1", ["run", functionFile(source(fault))], {
      ...env,
      NATS_URL: nats.url.replace("//", "//worker:worker@"),
    }),
    changeAccount(change: Partial<typeof account>) {
      Object.assign(account, change);
      writeConfig();
      process.kill(nats.pid, "SIGHUP");
    },
    breakFunction: () => writeFileSync(fault, ""),
    mendFunction: () => rmSync(fault),
    widget: (name: string, spec: object = {}, metadata: object = {}) =>
      admin.apply({ ...Widget, metadata: { name, namespace: ns, ...metadata }, spec }),
  };
}

export type Stage = Awaited<ReturnType<typeof stage>>;
