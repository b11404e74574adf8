// A whole Sluice for one test: a NATS server, a namespace, and as many forwarders and workers as it starts.
import { join } from "node:path";
import { connect, type ConnectionOptions } from "nats";
import { Modules } from "../../shared/loader/modules.js";
import { assertDrained, assertIdle } from "./barrier.js";
import { cleanup, tempDir } from "./cleanup.js";
import { admin, cluster, namespace } from "./cluster.js";
import { ConfigMap, Gadget, Secret, Widget } from "./kinds.js";
import { type Process, sluice } from "./process.js";
import { startNats } from "./servers.js";
import { eventually } from "./wait.js";

export { ConfigMap, Secret };

type Env = Record<string, string | undefined>;

/** Writes a function file. `source` can use the package's exports, `sleep`, and the four kinds of these tests. */
export function functionFile(source: string): string {
  const kinds = Object.entries({ Widget, Gadget, ConfigMap, Secret });
  const prelude = [
    `import { ApiError, childName, defineFunction, defineKind, NotAuthorizedError, TerminalError, z } from "kube-sluice";`,
    `import { setTimeout as sleep } from "node:timers/promises";`,
    ...kinds.map(([name, kind]) => `const ${name} = ${JSON.stringify(kind)};`),
  ];
  const file = join(tempDir({ "function.ts": [...prelude, source].join("\n") }), "function.ts");
  // This fills the loader's cache. A worker that had to compile the file would take twice the CPU to start.
  new Modules().read(file);
  return file;
}

/** Copies a Widget's `spec.text` into a ConfigMap of the same name, and into its status. */
export const ECHO = `
export default defineFunction({
  name: "echo",
  for: Widget,
  owns: [ConfigMap],
  async reconcile({ metadata: { name }, spec: { text } }, ctx) {
    await ctx.apply({ ...ConfigMap, metadata: { name }, data: { text } });
    return { status: { text } };
  },
});`;

/** Processes watch only the test's namespace, with the shared administrator's rights, unless `env` says otherwise. */
export async function system(env: Env = {}, client = admin) {
  const [nats, ns] = await Promise.all([startNats(), namespace(client)]);
  const shared = { KUBECONFIG: cluster?.kubeconfig, NATS_URL: nats.url, WATCH_NAMESPACE: ns, ...env };
  const workers: Process[] = [];
  async function barrier(assert: (own: Awaited<ReturnType<typeof natsClient>>) => Promise<void>) {
    const own = await natsClient(nats.url);
    await eventually(() => assert(own).then(() => true));
    await own.connection.close();
  }
  const self = {
    nats,
    ns,
    workers,
    forwarder: (own: Env = {}) => sluice(["forward"], { ...shared, ...own }),
    /** `code` is a function file, or the source of one. */
    worker(code: string, own: Env = {}) {
      const worker = sluice(["run", code.includes("\n") ? functionFile(code) : code], { ...shared, ...own });
      workers.push(worker);
      return worker;
    },
    /** A forwarder and a worker, once the one forwards to the other. */
    async start(code: string, own: Env = {}) {
      const [forwarder, worker] = [self.forwarder(own), self.worker(code, own)];
      await forwarder.waitForLog(/^forwarding$/);
      return { forwarder, worker };
    },
    widget: (name: string, spec: object = {}, metadata: object = {}) =>
      client.apply({ ...Widget, metadata: { name, namespace: ns, ...metadata }, spec }),
    /** Every worker's log lines of finished runs, of one object if it is named. */
    runs: (name?: string) =>
      workers.flatMap((worker) =>
        worker.logsMatching(
          (line) =>
            /^(reconciled|finalized|failed)/.test(line.msg) &&
            (!name || line.object === name || line.object?.endsWith(`/${name}`)),
        ),
      ),
    /** Resolves once every change so far, and all that it led to, has been forwarded and handled. Timers may be pending. */
    async idle() {
      for (const worker of workers) if (worker.running) await worker.waitForLog(/^serving$/);
      await barrier((own) => assertIdle(own, client, ns));
    },
    /** As `idle`, for only what has reached NATS: for when no forwarder runs, or its watch is held back. */
    drained: () => barrier(assertDrained),
  };
  return self;
}

/** A plain NATS client, as anyone could use to look into the streams. */
export async function natsClient(url: string, options: ConnectionOptions = {}) {
  const { host, username: user, password: pass } = new URL(url);
  const connection = await connect({
    servers: host,
    ...(user && { user, pass }),
    maxReconnectAttempts: -1,
    ...options,
  });
  cleanup(() => connection.close());
  const manager = await connection.jetstreamManager();
  const subjects = async (stream: string, filter = ">") =>
    Object.keys((await manager.streams.info(stream, { subjects_filter: filter })).state.subjects ?? {});
  const last = async (stream: string, subject: string) =>
    (await manager.streams.getMessage(stream, { last_by_subj: subject })).json<any>();
  return { connection, manager, subjects, last };
}
