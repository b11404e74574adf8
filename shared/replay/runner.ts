// One run of the live worker's runtime, over the store in memory.
import { pino } from "pino";
import { systemClock } from "../adapters/clock.js";
import { messageOf, NotCapturedError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import type { Measurement } from "../api/metrics.js";
import type { Cache, Readers } from "../ports/cache.js";
import type { WorkerIdentity } from "../protocol/memo.js";
import { checkedResult, unanswered } from "../runtime/effect.js";
import { type Account, RunNotes } from "../runtime/record/notes.js";
import { runKey, type RunReport, type RunRequest } from "../runtime/run.js";
import { parseExact } from "../util/exact-json.js";
import { unguarded } from "../util/guarded.js";
import { MemoryApi } from "./cluster/api.js";
import { handOut } from "./cluster/secrets.js";
import type { Store } from "./cluster/store.js";
import { Playback, type Script } from "./recorded/playback.js";
import type { RunStep } from "./steps.js";

export const SELF: WorkerIdentity = { subscription: "replay", revision: "replay" };

const SLOW_MS = 5000;

export interface RunOptions {
  /** False under a debugger, where a run may take any time. */
  timeouts?: boolean;
  /** The answer to `ctx.can`. */
  can?: boolean;
  /** By name, what an effect gives. An Error is thrown, and a function is called for each answer. */
  effects?: Record<string, unknown>;
  /** Wraps each run. `holdsEffects` says that the input has recorded effects of the function. */
  around?: (
    run: { fn: SluiceFunction; holdsEffects: boolean },
    go: () => Promise<RunReport>,
  ) => Promise<RunReport>;
  /** Is told of each call on `ctx.metrics`. */
  measure?: (fn: SluiceFunction, measurement: Measurement) => void;
  /** Is told of a run that is taking real time, which would otherwise look like a replay that hangs. */
  onSlow?: (message: string) => void;
}

export interface Ran extends Pick<RunStep, "writes" | "logs" | "effects"> {
  report: RunReport;
  /** It failed by asking what the input cannot answer, so a retry would fail too. */
  notCaptured: boolean;
  /** If it had a record: what it did, in the same terms, and the recorded failures that it was given. */
  played?: { account: Account; failures: string[] };
}

export class Runner {
  #logs: RunStep["logs"] = [];
  readonly #signal = new AbortController().signal;
  readonly #cache: Cache = { get: (ref) => Promise.resolve(this.store.cached(ref)) };
  // No time, host or stack: they would differ from one replay to the next.
  readonly #log = pino(
    {
      level: "debug",
      base: null,
      timestamp: false,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: messageOf },
    },
    {
      write: (line) => {
        const { level, msg = "", ...fields } = parseExact(line) as { level: string; msg?: unknown };
        this.#logs.push({ level, message: String(msg), ...(Object.keys(fields).length > 0 && { fields }) });
      },
    },
  );

  constructor(
    private readonly store: Store,
    private readonly options: RunOptions,
  ) {}

  async run(
    { fn, key, triggers, memo }: Pick<RunRequest, "fn" | "key" | "triggers" | "memo">,
    now: number,
    readers: Readers,
    script?: Script,
  ): Promise<Ran> {
    const api = new MemoryApi(this.store, this.options.can);
    const logs = (this.#logs = []);
    const { onSlow, timeouts = true } = this.options;
    const warning = `${fn.name} on ${key.name} is still running; a replay waits for it in real time, up to its timeout`;
    const cancelWarning = onSlow && timeouts ? systemClock.after(SLOW_MS, () => onSlow(warning)) : undefined;
    const effects: { name: string }[] = [];
    let timeOut = (): void => {};
    const playback =
      script &&
      new Playback(script, {
        store: this.store,
        hasCan: this.options.can !== undefined,
        onEffect: (name) => effects.push({ name }),
        evictable: api.evictable,
        timeOut: () => timeOut(),
      });
    const notes = playback && new RunNotes(fn, playback);
    const go = (): Promise<RunReport> =>
      runKey(
        { fn, key, triggers, memo, self: SELF, dirty: false },
        {
          api,
          cache: this.#cache,
          readers,
          log: this.#log,
          clock: {
            now: () => now,
            random: () => 0,
            after: (millis, then) => {
              timeOut = then;
              return timeouts ? systemClock.after(millis, then) : () => {};
            },
          },
          signal: this.#signal,
          assertHeld: () => {},
          effect: ({ name }) => (effects.push({ name }), this.#givenAnswer(name)),
          measure: (measurement) => this.options.measure?.(fn, measurement),
          notes,
          offline: true,
          nameSuffix: (prefix) => this.store.nameSuffix(prefix),
          handOut,
        },
      );
    const holdsEffects = script?.holdsEffects ?? false;
    const report = await (this.options.around?.({ fn, holdsEffects }, go) ?? go());
    cancelWarning?.();
    const notCaptured = report.error instanceof NotCapturedError;
    const played = script?.record && {
      account: notes!.account(report.last, report.error),
      failures: playback!.failures,
    };
    return { report, writes: api.writes, logs, notCaptured, played, ...(effects.length > 0 && { effects }) };
  }

  async #givenAnswer(name: string): Promise<unknown> {
    const { effects = {} } = this.options;
    if (!Object.hasOwn(effects, name)) throw unanswered(name);
    const given = effects[name];
    const answer: unknown = typeof given === "function" ? await unguarded(given as () => unknown) : given;
    if (answer instanceof Error) throw answer;
    return checkedResult(name, answer);
  }
}
