// Faults that keep workers from their work.
import { setTimeout as sleep } from "node:timers/promises";
import { admin, serviceAccount } from "../support/index.js";
import { bind, READ_ECHO } from "../support/rbac.js";
import { drill } from "./drill.js";

drill("SluiceGrantNotServed", async ({ forwarder, ns }) => {
  const account = await serviceAccount(ns, READ_ECHO);
  forwarder.env.KUBECONFIG = account.kubeconfig;
  return {
    fault: () => admin.delete(account.binding),
    shows: /forbidden: Widget/,
    mend: () => bind(account, ns, READ_ECHO),
  };
});

drill("SluiceNoWorker", ({ worker, widget }) => ({
  fault: () => worker.process.stop().then(() => widget("a")),
  shows: /^drill +\S+ +none +synced +[1-9]/m,
}));

drill("SluiceSetupFailing", ({ worker, breakFunction, mendFunction }) => ({
  fault() {
    worker.env.SETUP_FAILS = "1";
    breakFunction();
    return worker.restart();
  },
  shows: /the database is away/,
  mend: mendFunction,
}));

drill("SluiceConsumerStalled", ({ changeAccount }) => ({
  fault: () => changeAccount({ workerMayNot: "$JS.API.CONSUMER.MSG.NEXT.>" }),
  shows: /consumer \S+: silent for.*Publish Violation/s,
  mend: () => changeAccount({ workerMayNot: "nothing" }),
}));

drill("SluiceLeasesLost", ({ worker, widget, breakFunction, mendFunction }) => ({
  // The range must reach back to a scrape from before the freeze.
  threshold: ["[8s]", "[16s]"],
  async fault() {
    breakFunction();
    await widget("a", { sleepMs: 10_000 });
    await sleep(1500);
    // Longer than a lease lasts.
    worker.process.signal("SIGSTOP");
    await sleep(7000);
    worker.process.signal("SIGCONT");
  },
  shows: /the run was cut short/,
  mend: mendFunction,
}));
