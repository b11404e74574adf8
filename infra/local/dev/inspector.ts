// Node's inspector, for `sluice dev --inspect`. Whoever reaches it can run any code, so it listens only on loopback.
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import * as inspector from "node:inspector";
import { createServer } from "node:net";
import { join } from "node:path";
import { reasonOf, UsageError } from "../../../shared/api/errors.js";
import { freePort, LOOPBACK } from "../server.js";

/** Where editors and Chrome look by default. */
const DEFAULT_PORT = 9229;

/** The port that every worker of this session will use. Node itself would only warn of one that is taken. */
export async function inspectorPort(wanted = DEFAULT_PORT): Promise<number> {
  if (wanted === 0) return freePort();
  const probe = createServer().listen(wanted, LOOPBACK);
  try {
    await once(probe, "listening");
  } catch (cause) {
    const reason = reasonOf(cause, { EADDRINUSE: "it is in use" });
    throw new UsageError(`cannot inspect on port ${wanted}: ${reason}; set --inspect-port`, { cause });
  }
  await once(probe.close(), "close");
  return wanted;
}

/** Node prints the address to attach to. With `wait`, this blocks until a debugger has attached. */
export function openInspector(port: number, { wait }: { wait: boolean }): void {
  // NODE_OPTIONS, or an editor that attaches by itself, may have opened it elsewhere.
  inspector.close();
  inspector.open(port, LOOPBACK);
  // Otherwise the process would not end until the debugger has left.
  process.on("exit", () => inspector.close());
  if (!wait) return;
  process.stderr.write("The worker waits for a debugger.\n");
  inspector.waitForDebugger();
}

/** Writes a file for a nats-server that keeps a client which neither answers pings nor reads. Resolves to its path. */
export async function patientNatsConfig(dir: string): Promise<string> {
  const path = join(dir, "nats.conf");
  await writeFile(path, 'ping_max: 1000000\nwrite_deadline: "8760h"\n');
  return path;
}
