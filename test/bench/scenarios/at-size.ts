// Many objects are converged. What does it cost to start a controller, to add a replica, or to restart the forwarder?
import { eventually } from "../../support/wait.js";
import { CONCURRENCY, INFORMER } from "../contenders/index.js";
import { PATIENCE_MS, startFleet, timeStart } from "../fleet.js";
import type { Figures, SharedScenario } from "../trial.js";
import { rssMiB } from "../usage.js";

const FIRST_RECONCILE = "start to first reconcile (s)";
const CONTROLLER_RSS = "worker or informer RSS (MiB)";

export const atSize: SharedScenario = {
  name: "at-size",
  contenders: ["informer", "sluice"],
  objects: 20_000,
  async setUp(trial) {
    const { stage } = trial;
    const notes = await stage.populate(trial.options.objects);
    const settings = { SLUICE_CONCURRENCY: CONCURRENCY };
    const [fleet, judge] = [await startFleet(trial, "function", settings), await trial.judge()];
    const converged = Promise.all(notes.map((note) => judge.sees(note, note.spec.text)));
    let serial = 0;
    const named = (role: string) => `${role}-${serial}`;
    let forwarder = { name: named("forwarder"), pid: await fleet.forwarder(named("forwarder")) };
    const [first] = await Promise.all([fleet.worker("first"), converged]);
    await trial.rest();
    const busiest = rssMiB(first, "peak");
    await trial.kill("first", "SIGTERM");
    await stage.verify(notes.length);

    async function ofInformer(): Promise<Figures> {
      let pid = 0;
      const start = () => (pid = trial.spawn(named("informer"), [INFORMER, CONCURRENCY]).pid!);
      const seconds = await timeStart(trial, judge, notes[serial], start);
      await trial.rest();
      const rss = rssMiB(pid, "now");
      await trial.kill(named("informer"));
      return { [FIRST_RECONCILE]: seconds, [CONTROLLER_RSS]: rss, "all processes' RSS (MiB)": rss };
    }

    async function ofSluice(): Promise<Figures> {
      let pid = 0;
      const seconds = await timeStart(
        trial,
        judge,
        notes[serial],
        async () => (pid = await fleet.worker(named("worker"))),
      );
      await trial.rest();
      const [ofWorker, ofForwarder, ofNats] = [pid, forwarder.pid, fleet.nats.pid].map((one) =>
        rssMiB(one, "now"),
      );
      const runs = () => trial.logged(named("worker"), "reconciled").length;

      const alone = await stage.steadyWatches();
      await fleet.worker(named("replica"));
      await trial.rest();
      const joined = await stage.steadyWatches();
      await trial.kill(named("replica"), "SIGTERM");

      const [runsBefore, before] = [runs(), await stage.requests()];
      await trial.kill(forwarder.name, "SIGTERM");
      forwarder = { name: named("forwarder"), pid: await fleet.forwarder(named("forwarder")) };
      // A kind is watched once it has been listed.
      await eventually(async () => (await stage.requests()).watches >= joined, PATIENCE_MS);
      await trial.rest();
      const restarted = await stage.requests();
      const runsAfter = runs();
      await trial.kill(named("worker"), "SIGTERM");
      return {
        [FIRST_RECONCILE]: seconds,
        [CONTROLLER_RSS]: ofWorker!,
        "peak RSS of the worker that converged them all (MiB)": busiest,
        "all processes' RSS (MiB)": ofWorker! + ofForwarder! + ofNats!,
        "- forwarder RSS (MiB)": ofForwarder!,
        "- nats-server RSS (MiB)": ofNats!,
        "replica added: new watches": joined - alone,
        "forwarder restarted: runs": runsAfter - runsBefore,
        "forwarder restarted: writes": restarted.writes - before.writes,
      };
    }

    return (contender) => {
      serial++;
      return contender === "sluice" ? ofSluice() : ofInformer();
    };
  },
};
