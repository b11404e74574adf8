// Virtual time. Nothing happens between two timers, so an hour passes as fast as its timers can be run, and always in
// the same order.
import { Clock } from "../../ports/clock.js";

interface Timer {
  at: number;
  /** Timers that are due together fire in the order in which they were set. */
  order: number;
  callback: (() => void) | undefined;
}

const isBefore = (a: Timer, b: Timer): boolean => a.at < b.at || (a.at === b.at && a.order < b.order);

/** The time that all the clocks of one simulation share. */
export class VirtualTime {
  /** Milliseconds since the start. */
  now = 0;
  /** A binary heap. */
  readonly #timers: Timer[] = [];
  #count = 0;

  after(millis: number, callback: () => void): () => void {
    const timers = this.#timers;
    const timer: Timer = { at: this.now + Math.max(0, millis), order: this.#count++, callback };
    let index = timers.length;
    for (let parent; index > 0 && isBefore(timer, timers[(parent = (index - 1) >> 1)]!); index = parent)
      timers[index] = timers[parent]!;
    timers[index] = timer;
    return () => (timer.callback = undefined);
  }

  /** Fires timers until `task` has ended. After each one, all promise callbacks run. */
  run<T>(task: Promise<T>): Promise<T> {
    let hasEnded = false;
    const result = task.finally(() => (hasEnded = true));
    const stuck = new Promise<never>((_, reject) => {
      // A tick that is queued from a microtask runs once no microtask is left.
      const afterMicrotasks = (): void => process.nextTick(step);
      const step = (): void => {
        if (hasEnded) return;
        let timer = this.#pop();
        while (timer && !timer.callback) timer = this.#pop();
        if (!timer) return reject(new Error("the task waits, and no timer is set"));
        this.now = timer.at;
        timer.callback!();
        if (timer.order % 4096 === 0) setImmediate(step);
        else void Promise.resolve().then(afterMicrotasks);
      };
      setImmediate(step);
    });
    return Promise.race([result, stuck]);
  }

  #pop(): Timer | undefined {
    const timers = this.#timers;
    const [first, last] = [timers[0], timers.pop()];
    if (!last || last === first) return first;
    let index = 0;
    for (let child = 1; child < timers.length; index = child, child = 2 * child + 1) {
      if (child + 1 < timers.length && isBefore(timers[child + 1]!, timers[child]!)) child++;
      if (!isBefore(timers[child]!, last)) break;
      timers[index] = timers[child]!;
    }
    timers[index] = last;
    return first;
  }
}

const START = Date.UTC(2030, 0, 1);

/** One process's clock. All that reaches a process does so through its timers, so this can freeze it or kill it. */
export class VirtualClock extends Clock {
  /** How far its wall clock is ahead. */
  skewMs = 0;
  readonly #startedAt: number;
  #overdue: (() => void)[] | undefined;
  #isStopped = false;

  constructor(
    private readonly time: VirtualTime,
    readonly random: () => number,
  ) {
    super();
    this.#startedAt = time.now;
  }

  now(): number {
    return Math.floor(START + this.time.now + this.skewMs);
  }

  elapsed(): number {
    return this.time.now - this.#startedAt;
  }

  uniqueId(): string {
    return [this.random(), this.random()].map((part) => Math.floor(part * 2 ** 32).toString(16)).join("-");
  }

  after(millis: number, callback: () => void): () => void {
    let isCancelled = false;
    const fire = (): void => {
      if (isCancelled || this.#isStopped) return;
      if (this.#overdue) this.#overdue.push(fire);
      else callback();
    };
    const cancel = this.time.after(millis, fire);
    return () => {
      isCancelled = true;
      cancel();
    };
  }

  get isFrozen(): boolean {
    return this.#overdue !== undefined;
  }

  /** Time goes on, and timers wait for `thaw`. */
  freeze(): void {
    this.#overdue ??= [];
  }

  thaw(): void {
    for (const fire of this.#overdue ?? []) this.time.after(0, fire);
    this.#overdue = undefined;
  }

  /** No timer fires again. */
  stop(): void {
    this.#isStopped = true;
  }
}
