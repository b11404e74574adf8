export type { Call } from "./api-proxy.js";
export { cleanup, showOnFailure, tempDir, uniqueName } from "./cleanup.js";
export { Client } from "./client.js";
export {
  admin,
  apiProxy,
  cluster,
  kubeconfigFor,
  namespace,
  needsGarbageCollector,
  serviceAccount,
} from "./cluster.js";
export { Gadget, looseCrd, Widget } from "./kinds.js";
export { node, type Process, ROOT, sluice } from "./process.js";
export { privateControlPlane, startNats } from "./servers.js";
export { tcpProxy } from "./tcp-proxy.js";
export { consistently, eventually } from "./wait.js";
export { freePort } from "../../infra/local/server.js";
export { ConfigMap, ECHO, functionFile, natsClient, Secret, system } from "./system.js";
export { gates, laggingWatch } from "./pacing.js";
export { eventsOf } from "./events.js";
