// A Prometheus of a test's own, on loopback, and the rules that Sluice ships.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { findPrograms } from "../../infra/local/install/index.js";
import { freePort, launch, LOOPBACK, Server } from "../../infra/local/server.js";
import { cleanup, showOnFailure, tempDir } from "./cleanup.js";
import { ROOT } from "./process.js";

type Labels = Record<string, string>;

export interface AlertRule {
  alert: string;
  expr: string;
  for?: string;
  annotations: Labels;
}

export const MONITORING = join(ROOT, "infra/chart/monitoring");
export const ALERTS: AlertRule[] = parse(
  readFileSync(join(MONITORING, "alerts.yaml"), "utf8"),
).groups.flatMap(({ rules }) => rules);

/** The labels that the PodMonitors give their targets. */
export const FORWARDER = { job: "sluice-forwarder" };
export const WORKER = { job: "sluice-worker" };

export const targetLabels = (podMonitor: any): Labels =>
  Object.fromEntries(
    podMonitor.spec.podMetricsEndpoints[0].relabelings.map((one) => [one.targetLabel, one.replacement]),
  );

/** Asked for together, so that one install brings both. */
export const findPrometheus = () => findPrograms(["prometheus", "promtool"]);

/** `targets` has the labels of each host:port. Prometheus begins to scrape about 5 s after its start. */
export async function startPrometheus(targets: Record<string, Labels>, rules: AlertRule[], seconds = 1) {
  const { prometheus } = await findPrometheus();
  const every = `${seconds}s`;
  const static_configs = Object.entries(targets).map(([address, labels]) => ({ targets: [address], labels }));
  const dir = tempDir({
    "rules.yaml": stringify({ groups: [{ name: "sluice", rules }] }),
    "prometheus.yaml": stringify({
      global: { scrape_interval: every, scrape_timeout: every, evaluation_interval: "1s" },
      rule_files: ["rules.yaml"],
      scrape_configs: [{ job_name: "test", static_configs }],
    }),
  });
  const server = await launch(async () => {
    const address = `${LOOPBACK}:${await freePort()}`;
    const args = [
      `--config.file=${join(dir, "prometheus.yaml")}`,
      `--storage.tsdb.path=${join(dir, "data")}`,
      `--web.listen-address=${address}`,
    ];
    const isReady = (output: string) => output.includes("Server is ready to receive");
    return Object.assign(new Server(prometheus, args, isReady), { address });
  });
  cleanup(() => server.stop());
  showOnFailure("prometheus", () => server.output.slice(-1000));

  async function get(path: string): Promise<any> {
    const answer: any = await (await fetch(`http://${server.address}/api/v1/${path}`)).json();
    if (answer.status !== "success") throw new Error(`${decodeURIComponent(path)}: ${answer.error}`);
    return answer.data;
  }
  return {
    /** The labels of each series that the query finds now. */
    query: async (query: string): Promise<Labels[]> =>
      (await get(`query?query=${encodeURIComponent(query)}`)).result.map(({ metric }) => metric),
    /** Each rule, with its `health` and its pending and firing `alerts`. */
    rules: async (): Promise<any[]> => (await get("rules")).groups[0].rules,
  };
}
