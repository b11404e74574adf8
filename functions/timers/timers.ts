// The work that comes from time passing, and not from an event. One forwarder does it for the whole team, whatever
// the forwarders' scopes.
import { messageOf } from "../../shared/api/errors.js";
import { FailureLog, type LoopContext } from "../../shared/loops/supervise.js";
import { subjects } from "../../shared/protocol/subjects.js";
import type { Connection } from "../../shared/records/connection.js";
import { whileLeader } from "../../shared/records/leader.js";
import { fireDueTimers } from "./due.js";
import { followUnserved } from "./unserved.js";

export class Timers {
  readonly #failures: FailureLog;

  constructor(
    private readonly retireAfterMs: number,
    private readonly context: Pick<LoopContext, "clock" | "log">,
  ) {
    this.#failures = new FailureLog(context);
  }

  run(connection: Connection, signal: AbortSignal): Promise<void> {
    const { bus } = connection;
    const { clock, log } = this.context;
    // The other loops say when NATS is not as it should be.
    const quietly = { clock, log: log.child({}, { level: "silent" }), signal };
    return whileLeader(connection, subjects.timersLeader, quietly, async (leading) => {
      try {
        await Promise.all([
          fireDueTimers(bus, log, leading),
          followUnserved(connection, this.retireAfterMs, { clock, log, signal: leading }),
        ]);
      } catch (error) {
        if (bus.connected && !leading.aborted)
          this.#failures.raise(`timers have stopped: ${messageOf(error)}`);
        throw error;
      }
    });
  }
}
