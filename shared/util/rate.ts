const WINDOW_MS = 100;

/** A decaying count, for telling a flood from a trickle. */
export class Rate {
  #count = 0;
  #at = 0;

  /** Counts `events`, and gives the recent number a second. */
  add(events: number, now: number): number {
    this.#count = this.#count * Math.exp((this.#at - now) / WINDOW_MS) + events;
    this.#at = now;
    return this.#count * (1000 / WINDOW_MS);
  }
}
