// A worker's copy of its function's pause record. The work of a paused key is dropped, so a pause builds no backlog.
// periodic/resume.ts makes up for that work.
import type { Logger } from "pino";
import type { Bus } from "../ports/bus.js";
import { describePause, pauseIn, type PauseRecord } from "../protocol/pause.js";
import { readPause, writePause } from "../records/pause.js";
import { freshRead } from "../util/fresh-read.js";

/** No run begins on an older copy, so a pause holds within 2 s even if its notice is lost. */
const TRUSTED_MS = 1000;

export class WorkerPause {
  record: PauseRecord | undefined;
  #readAt = -Infinity;

  constructor(
    private readonly bus: Bus,
    private readonly fn: string,
    private readonly log: Logger,
  ) {}

  /** Resolves after a read that began after this call. */
  readonly refresh = freshRead(async () => {
    const { bus, fn, log } = this;
    const at = bus.clock.elapsed();
    let { record } = await readPause(bus, fn);
    // Nobody deletes the record while a worker lives, so NATS has lost it.
    if (!record && this.record?.pauses.length) {
      if (await writePause(bus, fn, this.record, 0)) log.warn("NATS has lost the pause, so it is set again");
      record = (await readPause(bus, fn)).record ?? this.record;
    }
    const [before, after] = [this.record?.pauses ?? [], record?.pauses ?? []];
    for (const pause of after)
      if (!before.some(({ namespace }) => namespace === pause.namespace)) log.warn(describePause(pause));
    for (const { namespace } of before)
      if (!pauseIn(record, namespace)) log.info(namespace === "*" ? "resumed" : `resumed in ${namespace}`);
    [this.record, this.#readAt] = [record, at];
  });

  /** A "yes" holds only after a fresh look, or the work that a resume has queued could be dropped too. */
  async holds(namespace: string): Promise<boolean> {
    if (pauseIn(this.record, namespace) || this.bus.clock.elapsed() - this.#readAt > TRUSTED_MS)
      await this.refresh();
    return pauseIn(this.record, namespace) !== undefined;
  }
}
