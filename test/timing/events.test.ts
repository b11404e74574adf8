// Events are limited as client-go's recorder limits them.
import { expect, it } from "vitest";
import { MINUTE, onVirtualTime, Widget } from "../support/virtual.js";

it(
  "from the tenth message of a reason on they are combined, and 25 are written at once for each type",
  onVirtualTime(async (sys) => {
    sys.forwarder();
    const worker = sys.worker({
      name: "poller",
      for: Widget,
      reconcile({ spec: { polls, type = "Warning" }, status: { done = 0 } = {} }, ctx) {
        ctx.event({ type, reason: "Unreachable", message: `request ${done} failed` });
        return { status: { done: done + 1 }, requeueAfter: done + 1 < polls ? 0 : undefined };
      },
    });
    const writes = () => worker.requests.filter(({ kind, verb }) => kind === "Event" && verb !== "resource");
    async function poll(spec): Promise<any[]> {
      await sys.widget("varies", spec);
      await sys.until(() => sys.runs().length === spec.polls, MINUTE);
      return sys.cluster
        .objects({ apiVersion: "v1", kind: "Event" })
        .sort((a: any, b: any) => a.count - b.count);
    }

    const events = await poll({ polls: 100 });
    expect(events.map(({ count }) => count)).toEqual([...Array(9).fill(1), 16]);
    expect(events.at(-1).message).toBe("(combined from similar events): request 24 failed");
    expect(writes()).toHaveLength(25);
    expect(await poll({ polls: 101, type: "Normal" })).toHaveLength(11);

    // One more may be written every five minutes.
    await sys.pass(5 * MINUTE);
    await poll({ polls: 110 });
    expect(writes()).toHaveLength(27);
  }),
);
