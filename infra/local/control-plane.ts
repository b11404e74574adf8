// A Kubernetes control plane on loopback: etcd, kube-apiserver and, on request, the garbage collector.
// It has no nodes, so Pods never start.
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { get } from "node:https";
import { join } from "node:path";
import { findPrograms } from "./install/index.js";
import { freePort, launch, LOOPBACK, Server } from "./server.js";

/** How to reach an API server. */
export interface Access {
  url: string;
  caFile: string;
  token: string;
}

export interface ControlPlane extends Access {
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
  etcd: Server & { url: string; dataDir: string };
  apiServer: Server & { port: number };
  /**
   * Starts cascading deletes and the deletion of namespaces. Call it once the CRDs exist: the collector looks
   * for new kinds only every 30 s.
   */
  startGarbageCollector(): Promise<Server>;
  stop(): Promise<void>;
}

export interface ControlPlaneOptions {
  /** An empty folder for data and credentials. */
  dir: string;
  apiServerArgs?: string[];
  signal?: AbortSignal;
}

export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { dir, signal } = options;
  const paths = await findPrograms(["etcd", "kube-apiserver"], { signal });
  const etcd = await startEtcd(paths.etcd, options);
  const servers: Server[] = [etcd];
  const stop = async (): Promise<void> => void (await Promise.all(servers.map((server) => server.stop())));
  try {
    const apiServer = await startApiServer(paths["kube-apiserver"], etcd.url, options);
    servers.push(apiServer);
    const kubeconfig = join(dir, "kubeconfig");
    await writeKubeconfig(kubeconfig, apiServer.access);
    const startGarbageCollector = async (): Promise<Server> => {
      const collector = await startCollector(kubeconfig, signal);
      servers.push(collector);
      return collector;
    };
    return { ...apiServer.access, kubeconfig, etcd, apiServer, startGarbageCollector, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export async function writeKubeconfig(path: string, { url, caFile, token }: Access): Promise<void> {
  const name = "sluice-local";
  const ca = await readFile(caFile, "base64");
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server: url, "certificate-authority-data": ca } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  await writeFile(path, JSON.stringify(config, null, 2), { mode: 0o600 });
}

function startEtcd(path: string, { dir, signal }: ControlPlaneOptions): Promise<ControlPlane["etcd"]> {
  const dataDir = join(dir, "etcd");
  return launch(async () => {
    const url = `http://${LOOPBACK}:${await freePort()}`;
    const peer = `http://${LOOPBACK}:${await freePort()}`;
    const args = [
      `--data-dir=${dataDir}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      "--unsafe-no-fsync",
    ];
    const server = new Server(path, args, (output) => output.includes("ready to serve client requests"));
    return Object.assign(server, { url, dataDir });
  }, signal);
}

async function startApiServer(
  path: string,
  etcdUrl: string,
  { dir, apiServerArgs = [], signal }: ControlPlaneOptions,
): Promise<Server & { port: number; access: Access }> {
  const token = randomBytes(24).toString("hex");
  const tokenFile = join(dir, "tokens.csv");
  const keyFile = join(dir, "service-accounts.key");
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  await writeFile(tokenFile, `${token},admin,admin,system:masters\n`, { mode: 0o600 });
  await writeFile(keyFile, privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  return launch(async () => {
    const port = await freePort();
    const access = { url: `https://${LOOPBACK}:${port}`, caFile: join(dir, "certs", "apiserver.crt"), token };
    const args = [
      `--etcd-servers=${etcdUrl}`,
      `--cert-dir=${join(dir, "certs")}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--secure-port=${port}`,
      "--endpoint-reconciler-type=none",
      `--token-auth-file=${tokenFile}`,
      "--authorization-mode=RBAC",
      `--service-account-key-file=${keyFile}`,
      `--service-account-signing-key-file=${keyFile}`,
      "--service-account-issuer=https://kubernetes.default.svc",
      "--service-cluster-ip-range=10.96.0.0/16",
      "--disable-admission-plugins=ServiceAccount",
      ...apiServerArgs,
    ];
    // The namespace "default" is made in the background, and can come after /readyz.
    const isReady = async (): Promise<boolean> =>
      (await answers(access, "/readyz")) && answers(access, "/api/v1/namespaces/default");
    return Object.assign(new Server(path, args, isReady), { port, access });
  }, signal);
}

async function answers({ url, caFile, token }: Access, path: string): Promise<boolean> {
  const ca = await readFile(caFile).catch(() => undefined);
  if (!ca) return false;
  return new Promise((resolve) => {
    const headers = { authorization: `Bearer ${token}` };
    get(url + path, { ca, headers, agent: false, signal: AbortSignal.timeout(2000) }, (response) =>
      resolve(response.resume().statusCode === 200),
    ).on("error", () => resolve(false));
  });
}

async function startCollector(kubeconfig: string, signal?: AbortSignal): Promise<Server> {
  const paths = await findPrograms(["kube-controller-manager"], { signal });
  const args = [
    `--kubeconfig=${kubeconfig}`,
    "--secure-port=0",
    "--leader-elect=false",
    // The older names, which every version knows.
    "--controllers=garbagecollector,namespace",
    "--kube-api-qps=200",
    "--kube-api-burst=400",
  ];
  // It serves no port to ask. What is deleted before it has synced is still collected afterwards.
  const collector = new Server(paths["kube-controller-manager"], args, (output) =>
    /garbage.?collector/i.test(output),
  );
  await collector.start(signal);
  return collector;
}
