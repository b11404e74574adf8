// `setup`, `teardown` and `ctx.effect` in a worker.
import { expect, it } from "vitest";
import { readStatus } from "../../shared/inspect/status.js";
import { ECHO, MINUTE, onVirtualTime, SECOND, Widget } from "../support/virtual.js";

const statusOf = async (sys, name) =>
  (await readStatus(await sys.workers[0].connect(sys.account()))).functions.find((fn) => fn.name === name)!;

const pooled = (hooks) => ({
  name: "pooled",
  for: Widget,
  async reconcile(_, ctx) {
    return {
      status: { got: await ctx.effect("ask", (signal, pool) => [signal === ctx.signal, pool.ask()]) },
    };
  },
  ...hooks,
});

it(
  "sets up once, calls the effect in every run, and tears down after the last run",
  onVirtualTime(async (sys) => {
    const calls: string[] = [];
    const pool = { ask: () => calls.push("ask") };
    const setup = () => (calls.push("setup"), pool);
    const teardown = (given) => calls.push(given === pool ? "teardown" : "another pool");
    sys.forwarder();
    const worker = sys.worker(pooled({ setup, teardown }));
    for (const round of [1, 2]) {
      await sys.widget("one", { round });
      await sys.until(() => expect(sys.find(Widget, "one").status?.got).toEqual([true, round + 1]));
      worker.disconnect();
      await sys.pass(SECOND);
      worker.reconnect();
    }
    await sys.stop(worker);
    expect(calls).toEqual(["setup", "ask", "ask", "teardown"]);
  }),
);

it(
  "retries a setup that fails, says why, and serves the other function meanwhile",
  onVirtualTime(async (sys) => {
    let isDown = true;
    function setup() {
      if (isDown) throw new Error("no pool", { cause: new Error("ECONNREFUSED") });
      return { ask: () => 1 };
    }
    sys.forwarder();
    sys.worker([pooled({ setup }), ECHO]);
    await sys.widget("one", { text: "hello" });
    await sys.pass(MINUTE);
    expect(sys.runs().map((run) => run.function)).not.toContain("pooled");
    expect(sys.find(Widget, "one").status.text).toBe("hello");
    expect((await statusOf(sys, "pooled")).setup).toBe("setup failed: no pool: ECONNREFUSED");
    expect((await statusOf(sys, "echo")).setup).toBeUndefined();

    isDown = false;
    await sys.until(() => sys.find(Widget, "one").status.got, 6 * SECOND);
    await sys.until(async () => (await statusOf(sys, "pooled")).setup === undefined, 7 * SECOND);
  }),
);

it(
  "gives up a setup at the function's time-out, and tears down what it makes later",
  onVirtualTime(async (sys) => {
    const [signals, tornDown] = [[] as AbortSignal[], [] as number[]];
    async function setup({ signal }) {
      const number = signals.push(signal);
      if (number === 1) await sys.pass(30 * SECOND);
      return { ask: () => number };
    }
    sys.forwarder();
    sys.worker(pooled({ setup, teardown: (pool) => tornDown.push(pool.ask()), timeout: "20s" }));
    await sys.widget("one");
    await sys.pass(10 * SECOND);
    expect((await statusOf(sys, "pooled")).setup).toBe("setup has not finished yet");
    await sys.pass(25 * SECOND);
    expect(sys.find(Widget, "one").status.got).toEqual([true, 2]);
    expect([signals.map(({ aborted }) => aborted), tornDown]).toEqual([[true, false], [1]]);
  }),
);
