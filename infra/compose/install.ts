// Compose's second step: `install.js KUBECONFIG` applies the CRD and RBAC, once the API server is ready.
import { Website } from "../../functions/website/index.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { loadTarget } from "../../shared/adapters/kube/kubeconfig.js";
import { Transport } from "../../shared/adapters/kube/transport.js";
import { crdOf } from "../../shared/api/crd.js";
import { supervise } from "../../shared/loops/supervise.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { scoped } from "../../shared/util/signals.js";
import { applyAll, readManifests } from "../local/dev/manifests.js";
import { composeFile } from "./files.js";

/** `up` waits for this step, and must not wait for ever on a control plane that cannot start. */
const patience = AbortSignal.timeout(180_000);

const objects = [crdOf(Website), ...(await readManifests(composeFile("rbac.yaml")))];
const settings = { kubeconfig: process.argv[2] };
const kube = await connectKube(settings);
const transport = new Transport(await loadTarget(settings));
const log = await createLogger({ level: "info" });

await scoped([patience], (trying) =>
  supervise({ clock: systemClock, log, signal: trying.signal, maxDelayMs: 500 }, async (healthy) => {
    // It takes writes before it is ready, and the garbage collector waits only 10 s for that.
    await transport.send({ action: "see the API server ready", path: "/readyz", signal: trying.signal });
    await applyAll(kube, objects, trying.signal);
    healthy();
    trying.abort();
  }),
);
if (patience.aborted) {
  log.error("gave up: see the logs of the services kubernetes and etcd");
  process.exitCode = 1;
}
await Promise.all([kube.close(), transport.close()]);
