// Keys that fail, wait or are paused.
import { drill } from "./drill.js";
import { runCommand } from "./commands.js";

drill("SluiceKeyEndsWorkers", ({ worker, widget, breakFunction, mendFunction }) => ({
  threshold: ["< 3600", "< 15"],
  async fault() {
    breakFunction();
    await widget("a", { exits: true });
    await worker.process.exited;
    worker.start();
  },
  shows: /failing: \S+\/a .*\n.*exit/,
  mend: mendFunction,
  cured: () => worker.process.waitForLog(/^reconciled/),
}));

drill("SluiceRunsFailing", ({ worker, widget, breakFunction, mendFunction }) => ({
  fault: () => (breakFunction(), widget("a", { throws: true })),
  shows: /failing: \S+\/a .*\n +the database is away/,
  mend: mendFunction,
  cured: () => worker.process.waitForLog(/^reconciled/),
}));

drill("SluiceKeysFailing", ({ widget, breakFunction, mendFunction }) => ({
  fault: () => (breakFunction(), widget("a", { terminal: true })),
  shows: /failing: \S+\/a \(not retried\)\n +the licence has expired/,
  mend: mendFunction,
}));

drill("SluiceQueueNotDraining", ({ worker, widget, breakFunction }) => {
  worker.env.SLUICE_CONCURRENCY = "1";
  return {
    async fault() {
      breakFunction();
      for (let index = 0; index < 130; index++) await widget(`w${index}`, { sleepMs: 2000 });
    },
    shows: /^drill +\S+ +0\.\d +0\.0 +1\d\d /m,
  };
});

drill("SluiceWorkIsOld", ({ widget, breakFunction, mendFunction }) => ({
  threshold: ["> 900", "> 3"],
  fault: () => (breakFunction(), widget("a", { sleepMs: 600_000 })),
  shows: /^drill +\S+ +0\.0 +0\.0 +1 +\d+s /m,
  mend: mendFunction,
}));

drill("SluicePauseForgotten", (stage) => ({
  async fault() {
    await stage.widget("a", {}, { annotations: { "kube-sluice.dev/paused": "true" } });
    await runCommand("sluice pause drill", {}, stage);
  },
  shows: /paused: all keys, by .*\n +paused by annotation: \S+\/a/,
  cured: () => stage.worker.process.waitForLog(/^reconciled/),
}));
