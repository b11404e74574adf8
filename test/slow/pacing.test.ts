// `runsPerSecond`, `every` and a function's own metrics on real servers, in a team's account.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import {
  admin,
  cluster,
  eventually,
  freePort,
  functionFile,
  namespace,
  serviceAccount,
  sluice,
} from "../support/index.js";
import { Widget } from "../support/kinds.js";
import { MONITORED, monitorOf } from "../support/monitor.js";
import { startTeams } from "../support/teams.js";
import { RateChecker } from "../workload/rate.js";

const RATE = 5;
const SOURCE = `
  export default defineFunction({
    name: "quota",
    for: Widget,
    every: "2s",
    runsPerSecond: ${RATE},
    metrics: { quota_calls_total: { type: "counter", help: "Calls.", labels: ["plan"] } },
    reconcile(_, ctx) {
      // All processes of a machine share this clock.
      ctx.log.info({ at: Number(process.hrtime.bigint()) / 1e6 }, "called");
      ctx.metrics.quota_calls_total.inc({ plan: "free" });
    },
  });`;

it("two replicas share one limit, serve a namespace behind a backlog, and say why keys wait", async () => {
  const [crowded, late] = await Promise.all([namespace(), namespace()]);
  const rules = [{ apiGroups: ["test.example.com"], resources: ["*"], verbs: ["get", "list", "watch"] }];
  const account = await serviceAccount(crowded, rules, { clusterWide: true });
  const teams = await startTeams({ team: account });
  const create = (name: string, namespace: string) =>
    admin.apply({ ...Widget, metadata: { name, namespace } });
  await Promise.all(Array.from({ length: 300 }, (_, index) => create(`w${index}`, crowded)));

  const scope = { WATCH_NAMESPACE: `${crowded},${late}` };
  const env = { ...scope, ...teams.env("team") };
  teams.forwarder({ ...scope, KUBECONFIG: cluster.kubeconfig });
  const file = functionFile(SOURCE);
  const workers = [1, 2].map(() => sluice(["run", file], { ...env, ...MONITORED, SLUICE_CONCURRENCY: "2" }));
  const calls = () =>
    workers.flatMap((worker) => worker.logsMatching(/^called$/)).sort((a, b) => a.at - b.at);
  await eventually(() => workers.every((worker) => worker.logsMatching(/^called$/).length > 0));

  // More than the fresh lane takes, so that some are behind the crowded namespace's timers.
  await Promise.all(Array.from({ length: 25 }, (_, index) => create(`late${index}`, late)));
  const lateCalls = () => calls().filter(({ object }) => object.startsWith(`${late}/`));
  await eventually(() => lateCalls().length >= 10);

  const waiting = Array.from({ length: 300 }, (_, index) => `w${299 - index}`).find(
    (name) => !calls().some(({ object }) => object === `${crowded}/${name}`),
  );
  await eventually(async () => {
    const explain = sluice(["explain", `widget/${waiting}`, "-n", crowded], env);
    await explain.exited;
    expect(explain.stdout).toContain(`it waits for its turn: the function has runsPerSecond ${RATE}`);
  });
  const monitor = await monitorOf(workers[0]!);
  await eventually(async () => {
    const metrics = await monitor.metrics();
    for (const series of [
      "sluice_rate_limited_keys{controller=quota}",
      "sluice_rate_limit_wait_seconds_sum{controller=quota}",
      "quota_calls_total{controller=quota,plan=free}",
    ])
      expect(metrics[series]).toBeGreaterThan(0);
  });

  // The other replica goes on with the keys that this one held.
  workers[0]!.signal("SIGSTOP");
  const before = calls().length;
  await eventually(() => calls().length > before + 10);
  workers[0]!.signal("SIGCONT");
  await eventually(() => calls().length > before + 20);
  await eventually(() =>
    workers.some((worker) => worker.logsMatching(({ why }) => why === "timer").length > 0),
  );

  // The freeze may fall between a call's turn and its reading of the clock, so one call is excused.
  const checker = new RateChecker();
  expect(calls().filter(({ at }) => !checker.allows(at, RATE)).length).toBeLessThanOrEqual(1);
});

it("serves a function's metrics under sluice dev, also after a save redefines them, and diffs it", async () => {
  const ns = await namespace();
  await admin.apply({ ...Widget, metadata: { name: "a", namespace: ns } });
  const file = functionFile(SOURCE.replace(`runsPerSecond: ${RATE}`, "runsPerSecond: 100"));
  const address = `127.0.0.1:${await freePort()}`;
  const env = { WATCH_NAMESPACE: ns, SLUICE_METRICS_ADDRESS: address };
  const session = sluice(["dev", file, "--kubeconfig", cluster.kubeconfig], env);
  const serves = (series: RegExp) =>
    eventually(async () => series.test(await (await fetch(`http://${address}/metrics`)).text()), 90_000);
  await serves(/^quota_calls_total\{plan="free",controller="quota"\} [2-9]/m);
  writeFileSync(file, readFileSync(file, "utf8").replaceAll("plan", "tier"));
  await serves(/^quota_calls_total\{tier="free",controller="quota"\}/m);
  expect(await session.stop("SIGINT")).toMatchObject({ code: 0 });

  const diff = sluice(["diff", file, "--json", "-n", ns], { KUBECONFIG: cluster.kubeconfig });
  await diff.exited;
  expect(diff.logs.at(-1)).toMatchObject({ type: "summary", keys: 1, unchanged: 1 });
});
