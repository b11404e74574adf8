// Whether a watch keeps up with the cluster, and if not, why. Silence proves nothing, and neither does a watch that was
// merely accepted. So a watch counts as fresh only for a while after a complete list, an event or an orderly end.
import { messageOf } from "../../../shared/api/errors.js";
import type { Clock } from "../../../shared/ports/clock.js";

/** How late a sign of life may be, and how long failures may go on, before that counts as trouble. */
const GRACE_MS = 3000;

export class Freshness {
  #heardAt: number;
  #failure: { since: number; message: string } | undefined;

  constructor(
    private readonly clock: Clock,
    /** The longest that a healthy watch stays silent. */
    public silenceMs: number,
    /** What to say while nothing has failed, and nothing has come either. */
    public waitingFor: string,
  ) {
    this.#heardAt = clock.elapsed();
  }

  heard(): void {
    this.#heardAt = this.clock.elapsed();
    this.#failure = undefined;
  }

  readonly failed = (error: unknown): void => {
    this.#failure = { since: this.#failure?.since ?? this.clock.elapsed(), message: messageOf(error) };
  };

  /** Undefined while all is well. Otherwise the API server's own words, if it has said any. */
  get trouble(): string | undefined {
    const since = Math.min(this.#heardAt + this.silenceMs, this.#failure?.since ?? Infinity);
    return this.clock.elapsed() - since > GRACE_MS ? (this.#failure?.message ?? this.waitingFor) : undefined;
  }
}
