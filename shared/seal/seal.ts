// Keeps a function's code from reaching the outside world where it is only being tried: in a replay, a test or a diff.
// It guards against accidents, and is no sandbox. A function that is not sealed is only watched, and warned of.
import * as timers from "node:timers/promises";
import { NotCapturedError, UsageError } from "../api/errors.js";
import type { Narrowed, SluiceFunction, Watch } from "../api/function.js";
import { type Guard, guarded } from "../util/guarded.js";
import { interceptPrograms } from "./programs.js";
import { interceptSockets } from "./sockets.js";

/** Taken now, since a test may fake the timers later. */
const nextTurn = timers.setImmediate;
let intercepting = false;

/** What to say of a target that was refused, and of one that was reached. */
const ADVICE = {
  refused: "make that call inside ctx.effect",
  reached: "make that call inside ctx.effect, or seal the replay",
};
/** Sluice makes an external function's call, so there is none that its author could move. */
const ADVICE_IF_EXTERNAL: typeof ADVICE = {
  refused: "this external function's reply is not known",
  reached: "replay a capture that holds its run records, or seal the replay",
};

/** Like any question that a replay cannot answer, it fails the run, and a retry would not help. */
export class SealedError extends NotCapturedError {
  constructor(
    readonly target: string,
    advice = ADVICE,
  ) {
    super(`sealed code may not reach ${target}: ${advice.refused}`);
  }
}

export class Seal {
  /** By name, so that two versions of a function are treated alike. */
  readonly #sealedNames = new Set<string>();
  readonly #warned = new Set<string>();
  /** Code that a file started as it loaded belongs to no run. It follows the function that ran last. */
  #lastWasSealed = false;

  /** With `always`, all code is sealed, from the moment when its file loads. */
  constructor(private readonly options: { always: boolean; warn: (message: string) => void }) {
    if (intercepting) return;
    intercepting = true;
    interceptSockets();
    interceptPrograms();
  }

  /** Seals the functions of these names. */
  add(names: Iterable<string>): void {
    for (const name of names) this.#sealedNames.add(name);
  }

  /** For a replay's option of this name. A capture that comes from a pipe shows its effects only as it is played. */
  readonly around = <T>(run: { fn: SluiceFunction; holdsEffects: boolean }, go: () => T): T => {
    if (run.holdsEffects) this.#sealedNames.add(run.fn.name);
    return go();
  };

  /** Loads function files under guard, and guards their functions. Throws UsageError if a sealed file reaches out. */
  async load<T extends { fn: SluiceFunction }>(load: () => Promise<{ functions: T[] }>): Promise<T[]> {
    const who = "a function's file";
    const isSealed = (): boolean => this.options.always || this.#lastWasSealed;
    const watch: Guard = (target) => (isSealed() ? this.#refuseLate(who, target) : this.#allow(who, target));
    const loaded = await (isSealed() ? this.#sealed(who, load) : guarded(watch, load)).catch(
      (error: unknown) => {
        if (!(error instanceof SealedError)) throw error;
        throw new UsageError(
          `a sealed file may not reach ${error.target} as it loads: move that into setup, and use it inside ctx.effect`,
        );
      },
    );
    const functions = loaded.functions.map((one) => ({ ...one, fn: this.guard(one.fn) }));
    this.#lastWasSealed = functions.every(({ fn }) => this.#isSealed(fn.name));
    return functions;
  }

  /** The same function, with its code under guard. One that has `setup` is sealed. */
  guard(fn: SluiceFunction): SluiceFunction {
    const { name, reconcile, finalize } = fn;
    if (fn.setup) this.#sealedNames.add(name);
    const guardMap = ({ map, ...entry }: Watch & Narrowed): Watch & Narrowed => ({
      ...entry,
      map: map && ((object) => this.#map(name, () => map(object))),
    });
    return {
      ...fn,
      watches: fn.watches.map(guardMap),
      reconcile: (object, ctx) => this.#run(fn, () => reconcile(object, ctx)),
      finalize: finalize && ((object, ctx) => this.#run(fn, () => finalize(object, ctx))),
    };
  }

  #isSealed(name: string): boolean {
    return this.options.always || this.#sealedNames.has(name);
  }

  #run<T>({ name, external }: SluiceFunction, code: () => T | Promise<T>): T | Promise<T> {
    const advice = external ? ADVICE_IF_EXTERNAL : ADVICE;
    this.#lastWasSealed = this.#isSealed(name);
    return this.#lastWasSealed
      ? this.#sealed(name, code, advice)
      : guarded((target) => this.#allow(name, target, advice), code);
  }

  /** Rejects at the first attempt, whatever the code does with the error. */
  #sealed<T>(who: string, code: () => T | Promise<T>, advice = ADVICE): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      let state: "running" | "refused" | "ended" = "running";
      const guard: Guard = (target) => {
        if (state === "ended") return this.#refuseLate(who, target);
        state = "refused";
        const refusal = new SealedError(target, advice);
        reject(refusal);
        return refusal;
      };
      const call = async (): Promise<T> => {
        try {
          return await guarded(guard, code);
        } finally {
          // A `fetch` that nothing awaits gets to its socket within this turn of the event loop.
          await nextTurn();
          if (state === "running") state = "ended";
        }
      };
      call().then(resolve, reject);
    });
  }

  #map<T>(name: string, code: () => T): T {
    if (!this.#isSealed(name)) return guarded((target) => this.#allow(name, target), code);
    return guarded((target) => this.#refuseLate(name, target), code);
  }

  #allow(who: string, target: string, advice = ADVICE): undefined {
    this.#warnOnce(`${who} really reached ${target}: ${advice.reached}`, target);
  }

  /** There is no run to fail. */
  #refuseLate(who: string, target: string): SealedError {
    const refusal = new SealedError(target);
    this.#warnOnce(`${who}, outside a run: ${refusal.message}`, `refused ${target}`);
    return refusal;
  }

  #warnOnce(message: string, id: string): void {
    if (!this.#warned.has(id)) this.options.warn(message);
    this.#warned.add(id);
  }
}
