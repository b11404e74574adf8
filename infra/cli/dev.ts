// `sluice dev`: servers, forwarder and worker in one terminal, with reload on save. It leaves nothing behind.
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import type { WebhookSettings } from "../../shared/admission/place.js";
import { hasCode, KindMissingError, messageOf, UsageError } from "../../shared/api/errors.js";
import { type KubeObject, type Manifest, objectId, refOf, sameKind } from "../../shared/api/objects.js";
import type { KubeApi } from "../../shared/ports/kube.js";
import { stringifyExact } from "../../shared/util/exact-json.js";
import { scratchDir } from "../../shared/util/scratch.js";
import { oneLine } from "../../shared/util/terminal.js";
import { Child } from "../local/dev/child.js";
import { existingCluster, LOCAL_PROGRAMS, localCluster } from "../local/dev/cluster.js";
import { applyCrds } from "../local/dev/crds.js";
import { inspectorPort, patientNatsConfig } from "../local/dev/inspector.js";
import { applyAll, awaitingHooks, readManifests } from "../local/dev/manifests.js";
import { shellLine } from "../local/dev/shell.js";
import { type Code, ReloadingWorker } from "../local/dev/worker.js";
import { findPrograms } from "../local/install/index.js";
import { onPath } from "../local/install/programs.js";
import type { Lifetime } from "../local/lifetime.js";
import { startNats } from "../local/nats.js";
import type { WorkerSettings } from "./dev-worker.js";
import { type LogFlags, type ScopeFlags, scopeOf } from "./settings.js";

export interface DevOptions
  extends ScopeFlags, LogFlags, Pick<WebhookSettings, "webhookUrl" | "webhookAddress"> {
  /** Files and folders to apply once the CRDs exist. */
  apply?: string[];
  /** An existing cluster, in place of a local one. */
  kubeconfig?: string;
  inspect?: boolean;
  /** These two imply `inspect`. */
  inspectWait?: boolean;
  inspectPort?: number;
}

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const STOPPED = new Error("stopped");

const script = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
const say = (line: string): void => void process.stderr.write(`${line}\n`);

/** Resolves after a stop signal, once all that it started is gone. */
export async function dev(files: string[], options: DevOptions): Promise<void> {
  const controller = new AbortController();
  const { signal } = controller;
  const undos: (() => Promise<void>)[] = [];
  for (const name of STOP_SIGNALS) process.on(name, () => controller.abort(STOPPED));
  // After SIGHUP there is no terminal to write to.
  process.stderr.on("error", () => {});
  try {
    await serve(files, options, {
      signal,
      fail: (error) => controller.abort(error),
      defer: (undo) => undos.unshift(undo),
    });
    signal.throwIfAborted();
  } catch (error) {
    if (signal.reason !== STOPPED) throw signal.reason ?? error;
  } finally {
    controller.abort(STOPPED);
    for (const undo of undos) await undo();
  }
}

async function serve(files: string[], options: DevOptions, { signal, fail, defer }: Lifetime): Promise<void> {
  // What the user gave is checked before anything slow begins.
  if (options.kubeconfig === "") throw new UsageError("--kubeconfig needs the path of a file");
  const existing = options.kubeconfig && resolve(options.kubeconfig);
  if (existing) await (await connectKube({ kubeconfig: existing })).close();
  const manifests = (await Promise.all((options.apply ?? []).map(readManifests))).flat();
  const isInspected = Boolean(options.inspect ?? options.inspectWait) || options.inspectPort !== undefined;
  const inspectPort = isInspected ? await inspectorPort(options.inspectPort) : undefined;
  const worker = new ReloadingWorker({ script: script("dev-worker.js"), files, isInspected, say, signal });
  defer(() => worker.stop());
  const code = await worker.load();

  const { kubectl } = await findPrograms(["nats-server", "kubectl", ...(existing ? [] : LOCAL_PROGRAMS)], {
    signal,
  });
  say(existing ? "Starting NATS ..." : "Starting NATS and a local Kubernetes, where Pods never start ...");
  const dir = await scratchDir(join(tmpdir(), "sluice-dev-"));
  defer(() => dir.remove());
  const configFile = isInspected ? await patientNatsConfig(dir.path) : undefined;
  const nats = await startNats({ storeDir: join(dir.path, "nats"), configFile, signal });
  defer(() => nats.stop());
  nats.onCrash = fail;
  const cluster = existing
    ? existingCluster(existing)
    : await localCluster({ dir: dir.path, signal, say, onCrash: fail });
  defer(() => cluster.stop());
  const kube = await connectKube({ kubeconfig: cluster.kubeconfig });
  defer(() => kube.close());
  if (existing) say(`Using the cluster at ${kube.server}. What is applied there stays.`);

  const installed = new Set<string>();
  /** Resolves to whether any of the CRDs is new. */
  const install = async ({ crds }: Code): Promise<boolean> => {
    const before = installed.size;
    for (const crd of await applyCrds(kube, crds, options, signal)) installed.add(crd.metadata.name);
    return installed.size > before;
  };
  await install(code).catch(blameUser);
  const applied: KubeObject[] = [];
  const apply = async (objects: Manifest[]): Promise<void> => {
    for (const object of await applyAll(kube, objects, signal).catch(blameUser)) {
      applied.push(object);
      say(`Applied ${objectId(refOf(object))}.`);
    }
  };
  const judged = awaitingHooks(manifests, code.hooked);
  await apply(manifests.filter((one) => !judged.includes(one)));
  await cluster.kindsAdded();

  const settings: WorkerSettings = {
    ...options,
    kubeconfig: cluster.kubeconfig,
    natsUrl: nats.url,
    inspectPort,
  };
  const forwarder = new Child([script("main.js"), "forward"], forwarderEnv(settings));
  forwarder.onCrash((how) => fail(new Error(`the forwarder ended with ${how}`)));
  // The worker drains first, while the servers still answer.
  defer(() => worker.stop().then(() => forwarder.stop()));
  await worker.activate(settings);
  if (!(await worker.admitting(code))) throw new Error("the webhooks could not be registered");
  await apply(judged);

  const kinds = code.functions.flatMap((fn) => fn.for);
  const resources = new Set(kinds.map(({ kind }) => kind.toLowerCase()));
  const command = onPath("kubectl", process.env).find(existsSync) === kubectl ? "kubectl" : kubectl;
  say(
    `Running ${code.functions.map(({ name }) => name).join(", ")}. Save to reload, Ctrl-C to stop. In another terminal:`,
  );
  const get = shellLine([command, "--kubeconfig", cluster.kubeconfig, "get", [...resources].join(","), "-A"]);
  // One write, so that a log line cannot come between them.
  say(
    `\n  ${get}\n  NATS_URL=${shellLine([nats.url, "node", script("main.js"), "status"])}\n\n` +
      "In place of `status`, try `explain KIND/NAME` or `record --out FILE`.\n",
  );
  void showStatus(
    kube,
    applied.filter((object) => kinds.some((kind) => sameKind(kind, object))),
    signal,
  );

  await worker.follow(settings, async (next) => {
    if (await install(next)) await cluster.kindsAdded();
  });
}

/** The user's own variables for NATS and for a context belong to another installation. */
function forwarderEnv(settings: WorkerSettings): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !/^(NATS_|KUBE_CONTEXT$)/.test(name)),
    ),
    KUBECONFIG: settings.kubeconfig,
    NATS_URL: settings.natsUrl,
    WATCH_NAMESPACE: scopeOf(settings).namespaces?.join(","),
    WATCH_NAMESPACE_SELECTOR: scopeOf(settings).selector,
    LOG_LEVEL: settings.logLevel,
    LOG_FORMAT: settings.logFormat,
    // The port is the worker's.
    SLUICE_METRICS_ADDRESS: "",
  };
}

/** An object that the API server finds fault with is the user's to mend. */
function blameUser(error: unknown): never {
  const isTheirs =
    error instanceof KindMissingError ||
    hasCode(error, 400, 404, 422, 500) ||
    (hasCode(error, 403) && error.message.includes("admission webhook"));
  throw isTheirs ? new UsageError(messageOf(error), { cause: error }) : error;
}

/** Prints the first status that each object gets. A function need not write one, so it looks only for a while. */
async function showStatus(api: KubeApi, objects: KubeObject[], signal: AbortSignal): Promise<void> {
  const waiting = new Set(objects.map(refOf));
  for (let looks = 0; looks < 120 && waiting.size > 0 && !signal.aborted; looks++) {
    await systemClock.sleep(500, signal);
    for (const ref of waiting) {
      const object = await api.get(ref, signal).catch(() => undefined);
      if (!object?.status) continue;
      waiting.delete(ref);
      say(oneLine(`${objectId(ref)} has the status ${stringifyExact(object.status)}`));
    }
  }
}
