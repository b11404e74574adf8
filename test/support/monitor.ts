// Reads a process's probes and metrics, as Kubernetes and Prometheus would.
import type { Process } from "./process.js";
import { eventually } from "./wait.js";

export const MONITORED = { SLUICE_METRICS_ADDRESS: "127.0.0.1:0" };

/** `process` must have been started with `MONITORED`. */
export async function monitorOf(process: Process) {
  const { address } = await process.waitForLog("metrics and probes are up");
  async function get(path: string) {
    const response = await fetch(`http://${address}${path}`);
    return { status: response.status, body: await response.text() };
  }
  return {
    address,
    get,
    /** Waits until `path` answers with `status`, and a body that matches. */
    answers: (path: string, status: number, body = /^/) =>
      eventually(async () => {
        const got = await get(path);
        if (got.status !== status || !body.test(got.body))
          throw new Error(`${path}: ${got.status} ${got.body}`);
        return got;
      }),
    /** Values by series, written as `name{a=x,b=y}` with its labels in order and without the empty ones. */
    async metrics(): Promise<Record<string, number>> {
      const samples = (await get("/metrics")).body.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm);
      return Object.fromEntries(
        [...samples].map(([, name, text = "", value]) => {
          const labels = [...text.matchAll(/(\w+)="([^"]*)"/g)].flatMap(([, key, is]) =>
            is ? `${key}=${is}` : [],
          );
          return [labels.length > 0 ? `${name}{${labels.sort()}}` : name, Number(value)];
        }),
      );
    },
  };
}
