// Each contender has two Sluices side by side, one with a tenth of the other's objects. What grows with the number of objects?
import { eventually } from "../../support/wait.js";
import { CONCURRENCY, type Contender } from "../contenders/index.js";
import { startFleet, timeStart } from "../fleet.js";
import { NAMESPACES } from "../stage.js";
import type { Figures, SharedScenario } from "../trial.js";
import { cpuSeconds, rssMiB } from "../usage.js";

export const flat: SharedScenario = {
  name: "flat",
  contenders: ["release", "sluice"],
  objects: 100_000,
  async setUp(trial, contenders) {
    const { objects } = trial.options;
    const [note] = await trial.stage.populate(objects, { blank: true });
    const judge = await trial.judge();
    let serial = 0;

    async function converge(contender: Contender, share: number) {
      const settings = {
        WATCH_NAMESPACE: NAMESPACES.slice(0, NAMESPACES.length * share).join(),
        SLUICE_CONCURRENCY: CONCURRENCY,
        WAIT_MS: "0",
      };
      const fleet = await startFleet(trial, "waiting", settings, contender);
      const forwarder = await fleet.forwarder(`forwarder-${contender}-${share}`);
      const first = await fleet.worker(`first-${contender}-${share}`);
      await eventually(async () => (await fleet.state("LEASES")).messages >= objects * share, objects * 100);
      await trial.rest();
      const busiest = rssMiB(first, "peak");
      await trial.kill(`first-${contender}-${share}`, "SIGTERM");
      const cpu = { forwarder: cpuSeconds(forwarder), nats: cpuSeconds(fleet.nats.pid) };

      return async (): Promise<Figures> => {
        const name = `worker-${++serial}`;
        let pid = 0;
        const seconds = await timeStart(trial, judge, note, async () => (pid = await fleet.worker(name)));
        await trial.rest();
        const figures = {
          "start to first reconcile (s)": seconds,
          "worker RSS (MiB)": rssMiB(pid, "now"),
          "peak RSS of the worker that converged them all (MiB)": busiest,
          // Both give memory back at rest, so their present size would favour the contender that converged first.
          "forwarder peak RSS (MiB)": rssMiB(forwarder, "peak"),
          "nats-server peak RSS (MiB)": rssMiB(fleet.nats.pid, "peak"),
          "forwarder CPU to converge (s)": cpu.forwarder,
          "nats-server CPU to converge (s)": cpu.nats,
        };
        await trial.kill(name, "SIGTERM");
        return figures;
      };
    }

    const fleets = new Map<Contender, [() => Promise<Figures>, () => Promise<Figures>]>();
    for (const contender of contenders)
      fleets.set(contender, [await converge(contender, 0.1), await converge(contender, 1)]);

    return async (contender) => {
      const [ofTenth, ofAll] = fleets.get(contender)!;
      const [tenth, all] = [await ofTenth(), await ofAll()];
      return Object.fromEntries(
        Object.entries(all).flatMap(([label, value]) => [
          [label, value],
          [`- with a tenth: ${label}`, tenth[label]!],
        ]),
      );
    };
  },
};
