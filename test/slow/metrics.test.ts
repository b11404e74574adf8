// What a forwarder and a worker tell Prometheus, and that nothing listens or loads unless asked to.
import { expect, it } from "vitest";
import { cluster, eventually, functionFile, gates, namespace, serviceAccount } from "../support/index.js";
import { consistently, ECHO, freePort, sluice, startNats, system } from "../support/index.js";
import { MONITORED, monitorOf } from "../support/monitor.js";
import { startTeams } from "../support/teams.js";

const WIDGET = "kind=Widget.test.example.com";

it("counts runs by result, shows a full queue, and stays ready until it drains", async () => {
  const [sys, gate] = [await system({ ...MONITORED, SLUICE_CONCURRENCY: "1" }), gates()];
  const { worker } = await sys.start(`${gate.source}
    let failures = 0;
    export default defineFunction({ name: "f", for: Widget, async reconcile({ spec }, ctx) {
      if (spec.gate) await gate(ctx, spec.gate);
      if (spec.flaky && failures++ < 2) throw new Error("not yet");
      if (spec.terminal) throw new TerminalError("never");
      if (spec.later) return { requeueAfter: "1h" };
    } });`);
  const monitor = await monitorOf(worker);
  expect(await monitor.metrics()).toMatchObject({
    "controller_runtime_reconcile_total{controller=f,result=error}": 0,
    "controller_runtime_max_concurrent_reconciles{controller=f}": 1,
  });

  await sys.widget("a-slow-one", { gate: "first" });
  await worker.waitForLog("at gate first");
  for (const what of ["flaky", "terminal", "later"]) await sys.widget(`a-${what}-one`, { [what]: true });
  await eventually(async () => {
    const metrics = await monitor.metrics();
    const depth = metrics["workqueue_depth{controller=f,name=f}"];
    expect(metrics["controller_runtime_active_workers{controller=f}"]).toBe(1);
    expect(depth).toBeGreaterThanOrEqual(3);
    // The key that is running is in one or the other.
    expect(depth + metrics["sluice_event_backlog{controller=f}"]).toBe(4);
  });
  // Longer than a consumer may be silent.
  await monitor.answers("/readyz", 200);
  await consistently(async () => (await monitor.get("/readyz")).body === "ok\n", 5500);
  const busy = await monitor.metrics();
  expect(busy["workqueue_longest_running_processor_seconds{controller=f,name=f}"]).toBeGreaterThan(5);

  gate.open("first");
  await eventually(async () =>
    expect(await monitor.metrics()).toMatchObject({
      "controller_runtime_reconcile_total{controller=f,result=success}": 2,
      "controller_runtime_reconcile_total{controller=f,result=error}": 3,
      "controller_runtime_reconcile_total{controller=f,result=requeue_after}": 1,
      "controller_runtime_reconcile_errors_total{controller=f}": 3,
      "controller_runtime_terminal_reconcile_errors_total{controller=f}": 1,
      "controller_runtime_reconcile_time_seconds_count{controller=f}": 6,
      "controller_runtime_active_workers{controller=f}": 0,
      "workqueue_retries_total{controller=f,name=f}": 3,
      "workqueue_queue_duration_seconds_count{controller=f,name=f}": 6,
      "workqueue_depth{controller=f,name=f}": 0,
      "sluice_event_backlog{controller=f}": 0,
      "sluice_grants{controller=f,state=synced}": 1,
    }),
  );
  const done = await monitor.metrics();
  expect(done["workqueue_queue_duration_seconds_sum{controller=f,name=f}"]).toBeGreaterThan(3 * 5);
  expect(Object.keys(done).join()).not.toMatch(new RegExp(`-one|${sys.ns}`));

  await sys.widget("a-slow-one", { gate: "second" });
  await worker.waitForLog("at gate second");
  worker.signal("SIGTERM");
  await monitor.answers("/readyz", 503, /\[unready\] draining/);
  await monitor.answers("/healthz", 200);
  gate.open("second");
  expect(await worker.exited).toMatchObject({ code: 0 });
});

it("shows a forbidden namespace, a missing CRD and a broken team, and is ready, as is a standby", async () => {
  const [open, closed] = await Promise.all([namespace(), namespace()]);
  const rules = [{ apiGroups: ["test.example.com"], resources: ["*"], verbs: ["get", "list", "watch"] }];
  const away = `nats://who:what@127.0.0.1:${await freePort()}`;
  const teams = await startTeams({
    good: await serviceAccount(open, rules),
    broken: { serviceAccount: "nobody/nobody", nats: { url: away } },
  });
  const env = { ...MONITORED, KUBECONFIG: cluster.kubeconfig, WATCH_NAMESPACE: `${open},${closed}` };
  const active = teams.forwarder(env);
  const file = functionFile(`export default defineFunction({ name: "f", for: Widget, reconcile() {},
    owns: [{ apiVersion: "test.example.com/v1", kind: "Absent" }] });`);
  const worker = sluice(["run", file], { ...env, ...teams.env("good") });
  await active.waitForLog(/^active$/);
  const [first, second, third] = await Promise.all([active, teams.forwarder(env), worker].map(monitorOf));

  for (const monitor of [first, third]) {
    await monitor.answers("/readyz", 200, new RegExp(`function f: Widget\\S* in ${closed}: forbidden`));
    await monitor.answers("/readyz", 200, /function f: Absent.*kind-missing/);
  }
  for (const monitor of [first, second])
    await monitor.answers("/readyz", 200, /\[degraded\] team broken: NATS: .*cannot connect/);
  const leads = (metrics) =>
    Object.entries(metrics).find(([series]) => /^leader_election_master_status.*team=good/.test(series))?.[1];
  await eventually(async () =>
    expect(await first.metrics()).toMatchObject({
      "sluice_nats_up{team=good}": 1,
      "sluice_nats_up{team=broken}": 0,
      "sluice_grants{controller=f,state=synced,team=good}": 1,
      "sluice_grants{controller=f,state=forbidden,team=good}": 1,
      [`sluice_watches{${WIDGET},state=watching}`]: 1,
      sluice_api_server_up: 1,
    }),
  );
  expect((await first.metrics())[`sluice_watch_lists_total{${WIDGET}}`]).toBeGreaterThan(0);
  expect([leads(await first.metrics()), leads(await second.metrics())]).toEqual([1, 0]);
  await active.stop();
  await eventually(async () => leads(await second.metrics()) === 1);
});

it("loads prom-client and listens only if given an address", async () => {
  const sys = await system();
  const source = `import { createRequire } from "node:module";
    export default defineFunction({ name: "f", for: Widget, reconcile(_, ctx) {
      const loaded = Object.keys(createRequire(process.argv[1]).cache).some((file) => file.includes("prom-client"));
      ctx.log.info("prom-client loaded: " + loaded);
    } });`;
  await sys.widget("a");
  const { worker } = await sys.start(source);
  await worker.waitForLog("prom-client loaded: false");
  expect(worker.logsMatching("metrics and probes")).toEqual([]);
  await worker.stop();
  await sys.widget("b");
  await sys.worker(source, MONITORED).waitForLog("prom-client loaded: true");
});

it("refuses a bad or busy address in one line", async () => {
  const busy = `127.0.0.1:${(await startNats()).port}`;
  const cases = [
    [["forward"], "8080", /is not \[host\]:port/],
    [["forward"], "127.0.0.1:65536", /is not \[host\]:port/],
    [["forward"], busy, /address already in use/],
    [["run", functionFile(ECHO)], busy, /address already in use/],
  ] as const;
  await Promise.all(
    cases.map(async ([args, address, why]) => {
      const process = sluice([...args, "--metrics-address", address], {
        KUBECONFIG: cluster.kubeconfig,
        NATS_URL: busy,
      });
      expect(await process.exited).toMatchObject({ code: 2 });
      expect(process.output).toMatch(/^sluice: bad --metrics-address .*\n$/);
      expect(process.output).toMatch(why);
    }),
  );
});
