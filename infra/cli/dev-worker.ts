// The worker process of `sluice dev`. It loads the functions, reports on them, and works once it is told where.
import { once } from "node:events";
import { systemClock } from "../../shared/adapters/clock.js";
import { PausableClock } from "../../shared/adapters/pausable-clock.js";
import { hasAdmission, hookedKinds } from "../../shared/api/admission.js";
import { convertedKinds } from "../../shared/api/conversion.js";
import { crdsOf } from "../../shared/api/crd.js";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import type { KindRef } from "../../shared/api/objects.js";
import { type Loaded, loadFunctions } from "../../shared/loader/load.js";
import { openInspector } from "../local/dev/inspector.js";
import type { Report } from "../local/dev/worker.js";
import { work } from "./run.js";
import { type LogFlags, type ScopeFlags, WORKER_DEFAULTS } from "./settings.js";

export interface WorkerSettings extends ScopeFlags, LogFlags {
  kubeconfig: string;
  natsUrl: string;
  /** Where a debugger can attach. */
  inspectPort: number | undefined;
  inspectWait?: boolean;
}

/** Someone is waiting at the terminal for the reload or the prompt. */
const DRAIN_MS = 2000;

const report = (message: Report): void => void process.send?.(message);

const nameOf = ({ apiVersion, kind }: KindRef): KindRef => ({ apiVersion, kind });

async function load([mode, ...files]: string[]): Promise<Loaded> {
  // The inspector opens later, once the worker before this one has left its port.
  const loaded = await loadFunctions(files, mode === "inspected" ? { sourceMaps: true } : {});
  const fns = [...loaded.functions.map(({ fn }) => fn), ...loaded.standalone];
  const summaries = fns.map((fn) => ({ name: fn.name, for: hookedKinds(fn).map(nameOf) }));
  const hooked = [...fns.filter(hasAdmission).flatMap(hookedKinds), ...convertedKinds(fns)].map(nameOf);
  report({ code: { functions: summaries, hooked, crds: crdsOf(fns), sources: loaded.sources } });
  return loaded;
}

const loaded = await load(process.argv.slice(2)).catch((error: unknown) =>
  report({ error: messageOf(error) }),
);
// After a failed load no settings come, and the process is killed.
const [settings] = (await once(process, "message")) as [WorkerSettings];
// For functions that bring a Kubernetes client of their own.
process.env.KUBECONFIG = settings.kubeconfig;
if (loaded) {
  const { inspectPort, inspectWait = false } = settings;
  if (inspectPort !== undefined) openInspector(inspectPort, { wait: inspectWait });
  const clock = inspectPort === undefined ? systemClock : new PausableClock(systemClock);
  // A run may stand at a breakpoint for any time.
  const flags = { ...WORKER_DEFAULTS, ...settings, drainTimeout: DRAIN_MS, blockTimeout: Infinity };
  await work(loaded, flags, { clock, onAdmitting: () => process.send?.("admitting") }).catch(
    (error: unknown) => {
      if (!(error instanceof UsageError)) throw error;
      process.stderr.write(`sluice: ${error.message}\n`);
      process.exitCode = 2;
    },
  );
}
// A function may have left a timer or a socket open.
process.stdout.write("", () => process.exit());
