// The product's Kubernetes client, set up for its own tests.
import { join } from "node:path";
import { KubeClient } from "../../shared/adapters/kube/client.js";
import { loadTarget } from "../../shared/adapters/kube/kubeconfig.js";
import { Transport } from "../../shared/adapters/kube/transport.js";
import { cleanup, tempDir } from "./cleanup.js";

export const ConfigMap = { apiVersion: "v1", kind: "ConfigMap" };
export const write = { manager: "kube-test" };

export async function connect(kubeconfig: string, deadlineMs?: number) {
  const client = new KubeClient(new Transport(await loadTarget({ kubeconfig }), deadlineMs));
  cleanup(() => client.close());
  return client;
}

/** Writes a kubeconfig of one context, with `files` beside it, and returns its path. */
export function kubeconfigWith(cluster: object, user: object, files: Record<string, string> = {}) {
  const kubeconfig = JSON.stringify({
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    clusters: [{ name: "test", cluster }],
    users: [{ name: "test", user }],
  });
  return join(tempDir({ ...files, kubeconfig }), "kubeconfig");
}

export function failureOf(work: Promise<unknown>): Promise<any> {
  return work.then(
    (value) => Promise.reject(new Error(`expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}

export async function collect<T>(source: AsyncIterable<T>, into: T[] = []) {
  for await (const item of source) into.push(item);
  return into;
}
