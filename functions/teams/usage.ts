// What a Team's status says of its account. The team may have written anything there, so all of it is bounded.
import { readAccount } from "../../shared/inspect/account.js";
import type { Bus } from "../../shared/ports/bus.js";
import { describeGrant, isOnlyTheRemainder } from "../../shared/protocol/grants.js";
import { oneLine } from "../../shared/util/terminal.js";
import type { Problem } from "./members.js";

const MAX_PROBLEMS = 20;
const MAX_MESSAGE = 400;
const REASONS: Record<string, string> = {
  forbidden: "MissingRight",
  conflict: "FunctionConflict",
  "kind-missing": "KindMissing",
};

export interface Usage {
  isServed: boolean;
  functions: string[];
  bytes: number;
  /** What keeps a function from a kind. */
  refusals: Problem[];
}

export async function readUsage(bus: Bus): Promise<Usage> {
  const { subscriptions, forwarderAlive } = await readAccount(bus);
  const refusals = subscriptions.flatMap(({ function: fn, inForce }) => {
    const grants = inForce.lists.flat();
    return grants.flatMap((grant) => {
      const reason = REASONS[grant.state];
      const message = oneLine(`${fn} is not fed ${describeGrant(grant)}: ${grant.reason}`).slice(
        0,
        MAX_MESSAGE,
      );
      return reason && !isOnlyTheRemainder(grant, grants) ? [{ reason, message }] : [];
    });
  });
  return {
    isServed: forwarderAlive,
    functions: [...new Set(subscriptions.map((subscription) => subscription.function))].sort(),
    bytes: (await bus.quotas()).find(({ stream }) => !stream)?.bytes ?? 0,
    refusals: refusals.slice(0, MAX_PROBLEMS),
  };
}
