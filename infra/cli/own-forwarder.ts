// `sluice run --with-forwarder on`: a small install spares itself a process.
import { type ForwardOptions, runForwarder } from "../../functions/forward.js";
import { connectNats } from "../../shared/adapters/nats/connect.js";
import { toMillis } from "../../shared/api/duration.js";
import { FORWARDER_DEFAULTS } from "./settings.js";

type Shared = Pick<
  ForwardOptions,
  "kube" | "observer" | "tracer" | "nats" | "scope" | "clock" | "log" | "signal"
>;

export function runOwnForwarder(shared: Shared): Promise<void> {
  const { watchTimeout, retireAfter, history, historyMib } = FORWARDER_DEFAULTS;
  return runForwarder({
    ...shared,
    connect: (settings) => connectNats(settings, "sluice forwarder"),
    watchTimeoutSeconds: toMillis(watchTimeout)! / 1000,
    retireAfterMs: toMillis(retireAfter)!,
    history: { ageMs: toMillis(history)!, bytes: Number(historyMib) * 2 ** 20 },
  });
}
