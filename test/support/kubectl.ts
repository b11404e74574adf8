// The real kubectl, as the shared cluster's administrator.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { findPrograms } from "../../infra/local/install/index.js";
import { tempDir } from "./cleanup.js";
import { cluster } from "./cluster.js";

/** Gives a function that runs it in `namespace`, and rejects if it fails. */
export async function kubectlIn(namespace: string) {
  const { kubectl } = await findPrograms(["kubectl"]);
  const flags = ["--kubeconfig", cluster.kubeconfig, "--cache-dir", tempDir(), "-n", namespace];
  return (...args: string[]) => promisify(execFile)(kubectl, [...args, ...flags]);
}
