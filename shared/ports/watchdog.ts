// A worker's watchdog. Functions run on the worker's main thread, where synchronous code holds up every timer. So a
// second thread renews the leases meanwhile, and knows which run to blame if the process has to end.

/** Names a run, for the log and for `sluice status`. */
export interface RunName {
  subscription: string;
  function: string;
  object: string;
}

export interface WatchedLease {
  subject: string;
  holder: string;
  /** Set if it is a key's lease. */
  run?: RunName | undefined;
}

export interface LeaseWatch {
  /** Until when the watchdog's own renewals make the lease valid, in `Clock.elapsed` time. */
  validUntil(): number;
  /** Calls a function's code. That code and its callbacks count as this run, and `fail` gets what a callback throws. */
  call<T>(code: () => T, fail: (error: Error) => void): T;
  end(): void;
}

export interface Watchdog {
  watch(lease: WatchedLease): LeaseWatch;
  /** While the main thread is blocked, writes this heartbeat in its place. */
  keepHeartbeat(subject: string, signal: AbortSignal): void;
}
