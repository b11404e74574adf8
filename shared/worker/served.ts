// What probes and metrics may know of a function.
import { consumersOf, progressOf } from "../protocol/consumers.js";
import type { Account, Served } from "../telemetry/vitals.js";
import type { Assignment } from "./context.js";

export function servedOf(
  { fn, bus, subscription, grants }: Pick<Assignment, "fn" | "bus" | "subscription" | "grants">,
  account: Account,
  concurrency: number,
): Served {
  return {
    name: fn.name,
    concurrency,
    account,
    consumers: new Map(),
    grants: () => (grants.table.lists.length > 0 ? grants.table.lists.flat() : undefined),
    async backlog(stream) {
      const consumers = consumersOf(subscription).filter((consumer) => consumer.stream === stream);
      let sum = 0;
      for (const progress of await Promise.all(consumers.map((consumer) => progressOf(bus, consumer)))) {
        if (!progress) throw new Error(`a consumer of ${stream} is missing`);
        sum += progress.backlog;
      }
      return sum;
    },
  };
}
