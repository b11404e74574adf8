// Faults of the forwarder, and of the servers.
import { apiProxy } from "../support/index.js";
import { drill } from "./drill.js";

drill("SluiceServerOutOfReach", ({ nats }) => ({
  fault: () => nats.stop(),
  shows: /NATS at /,
  mend: () => nats.start(),
}));

drill("SluiceNoActiveForwarder", ({ forwarder }) => ({
  fault: () => forwarder.process.stop(),
  shows: /No forwarder is active/,
}));

drill("SluiceNoStandby", ({ standby }) => ({
  withStandby: true,
  fault: () => standby.process.stop(),
  shows: /forwarder-2 Error/,
}));

drill("SluiceTargetDown", ({ worker }) => ({
  fault: () => worker.process.signal("SIGSTOP"),
  shows: /drill-1 Running/,
}));

drill("SluiceAccountFilling", ({ widget }) => ({
  async fault() {
    for (let index = 0; index < 70; index++) await widget(`w${index}`, { text: "x".repeat(200_000) });
  },
  shows: /the NATS account is \d+% full/,
}));

drill("SluiceWatchBroken", async ({ forwarder }) => {
  const proxy = await apiProxy();
  forwarder.env.KUBECONFIG = proxy.kubeconfig;
  let mend: () => void;
  return {
    fault() {
      mend = proxy.intercept((call) => call.path.endsWith("/widgets") && call.respond(500));
      for (const watch of proxy.watches("widgets")) watch.end();
    },
    shows: /Widget.*said the proxy|said the proxy.*Widget/,
    mend: () => mend(),
  };
});

drill("SluiceWatchFlapping", async ({ forwarder }) => {
  const proxy = await apiProxy();
  forwarder.env.KUBECONFIG = proxy.kubeconfig;
  let mend: () => void;
  return {
    threshold: ["> 10", "> 1"],
    fault: () => (mend = proxy.intercept((call) => void (call.watch && setTimeout(call.cut, 300)))),
    shows: /"level":40.*Widget/,
    mend: () => mend(),
  };
});
