// A long queue forms behind a run that is held. Then one object changes, and the run is let go.
import { expect, it } from "vitest";
import { onVirtualTime, SECOND, type VirtualSystem, Widget } from "../support/virtual.js";

const QUEUED = 200;

function crowded(sys: VirtualSystem) {
  let open;
  const opened = new Promise<void>((resolve) => (open = resolve));
  const queue = { name: "queue", for: Widget, reconcile: () => opened };
  sys.forwarder();
  return {
    gatedWorker: (settings = {}) => sys.worker(queue, { concurrency: 1, ...settings }),
    freeWorker: () => sys.worker({ ...queue, reconcile() {} }),
    fill: () => Promise.all(Array.from({ length: QUEUED }, (_, n) => sys.widget(`queued-${n}`))),
    /** How many runs come before that of a change made once the queue is full. */
    async placeOfAChange(worker) {
      // The one that is running may not have gone through WORK.
      await sys.until(() => sys.subjects("work.>").length >= QUEUED - 1);
      await sys.widget("single", {}, { namespace: "quiet" });
      await sys.until(() => sys.subjects("work.*.*.quiet.>").length > 0);
      open();
      const run = await sys.until(() => sys.runs("single")[0]);
      return worker.logsMatching("reconciled").indexOf(run);
    },
  };
}

it(
  "does not hold a change behind another namespace's queue of changes",
  onVirtualTime(async (sys) => {
    const { gatedWorker, fill, placeOfAChange } = crowded(sys);
    const worker = gatedWorker();
    await sys.pass(5 * SECOND);
    await fill();
    // The first changes of a burst cannot be told from single ones, and do come before it.
    expect(await placeOfAChange(worker)).toBeLessThan(QUEUED / 2);
  }),
);

it(
  "does not hold a change behind the first list",
  onVirtualTime(async (sys) => {
    const { gatedWorker, fill, placeOfAChange } = crowded(sys);
    await fill();
    expect(await placeOfAChange(gatedWorker())).toBeLessThan(QUEUED / 10);
  }),
);

it(
  "does not hold a change behind a resync",
  onVirtualTime(async (sys) => {
    const { gatedWorker, freeWorker, fill, placeOfAChange } = crowded(sys);
    await fill();
    const first = freeWorker();
    await sys.pass(30 * SECOND);
    expect(sys.runs()).toHaveLength(QUEUED);
    await sys.stop(first);
    const second = gatedWorker({ resyncMs: SECOND });
    expect(await placeOfAChange(second)).toBeLessThan(QUEUED / 10);
    expect(second.logsMatching("reconciled")[0].why).toBe("resync");
  }),
);
