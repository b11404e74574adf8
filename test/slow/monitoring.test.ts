// The alerts and the dashboard, against promtool and a real Prometheus. `npm run runbook` makes each alert fire.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { spawnSync } from "node:child_process";
import { beforeAll, expect, it } from "vitest";
import { defineFunction } from "../../shared/index.js";
import { ECHO, eventually, ROOT, system, Widget } from "../support/index.js";
import { generate, only } from "../support/manifests.js";
import { MONITORED, monitorOf } from "../support/monitor.js";
import { ALERTS, findPrometheus, FORWARDER, MONITORING } from "../support/prometheus.js";
import { startPrometheus, targetLabels } from "../support/prometheus.js";

let promtool: string;
beforeAll(async () => void ({ promtool } = await findPrometheus()), 600_000);

it("has rules that pass promtool's tests", () => {
  const args = ["test", "rules", join(ROOT, "test/runbook/alerts.test.yaml")];
  const { status, stdout, stderr } = spawnSync(promtool, args, { encoding: "utf8" });
  expect(status, stdout + stderr).toBe(0);
});

/** As Grafana sends them, with "All" chosen. */
function dashboardQueries(): { panels: string[]; variables: string[] } {
  const text = readFileSync(join(MONITORING, "dashboard.json"), "utf8");
  const { panels, templating } = JSON.parse(
    text.replace(/\$(team|controller)\b/g, ".*").replaceAll("$__rate_interval", "5m"),
  );
  return {
    panels: panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr)),
    variables: templating.list.flatMap(({ query }) => /^label_values\((.*), \w+\)$/.exec(query)?.[1] ?? []),
  };
}

it("finds the series of every query in real processes, and a healthy system raises no alert", async () => {
  const sys = await system(MONITORED);
  const { forwarder, worker } = await sys.start(ECHO);
  await sys.widget("a", { text: "a" });
  const [ofForwarder, ofWorker] = await Promise.all([forwarder, worker].map(monitorOf));
  const fn = defineFunction({ name: "echo", for: Widget, reconcile() {} });
  const podMonitor = only(generate([fn], { team: "shop", podMonitor: true }), "PodMonitor");
  const targets = { [ofForwarder.address]: FORWARDER, [ofWorker.address]: targetLabels(podMonitor) };
  const prometheus = await startPrometheus(targets, ALERTS, 3);

  // An alert's whole query finds nothing while all is well, so each of its selectors is asked for.
  const { panels, variables } = dashboardQueries();
  const selectors = [...ALERTS.map(({ expr }) => expr), ...panels].flatMap((query) =>
    query.match(/\w+\{.*?\}/g)!,
  );
  for (const query of new Set([...selectors, ...panels, ...variables]))
    await eventually(async () => expect(await prometheus.query(query), query).not.toEqual([]), 90_000);

  // The worker's own empty `team` gives way to the PodMonitor's.
  await eventually(async () =>
    expect(await prometheus.query('sluice_nats_up{job="sluice-worker", exported_team=""}')).toMatchObject([
      { team: "shop" },
    ]),
  );
  // This system does lack a standby. The alerts that count failures over minutes would remember a slow start.
  await eventually(async () => {
    const rules = await prometheus.rules();
    expect(rules.map(({ health }) => health)).toEqual(ALERTS.map(() => "ok"));
    const raised = rules.filter(({ alerts, query }) => alerts.length > 0 && !query.includes("["));
    expect(raised.map(({ name }) => name)).toEqual(["SluiceNoStandby"]);
  }, 90_000);
}, 300_000);
