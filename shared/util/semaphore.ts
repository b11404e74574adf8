/** A limit on concurrency for hot paths. Unlike p-limit, it makes no promise while a place is free. */
export class Semaphore {
  readonly #waiters = new Set<() => void>();
  /** One iterator for good: a new one would step over every waiter that has been served. */
  readonly #queue = this.#waiters.values();
  #taken = 0;

  constructor(private readonly size: number) {}

  /** Takes a place. If there is none, it returns a promise of the next, in order of arrival. */
  acquire(): Promise<void> | undefined {
    if (this.#taken === this.size) return new Promise((resolve) => this.#waiters.add(resolve));
    this.#taken++;
  }

  release(): void {
    if (this.#waiters.size === 0) return void this.#taken--;
    const admit = this.#queue.next().value!;
    this.#waiters.delete(admit);
    admit();
  }
}
