// What discovery says of the kinds that one team asks for.
import { KindMissingError, messageOf } from "../../../shared/api/errors.js";
import type { KindRef, Resource } from "../../../shared/api/objects.js";
import { runBriefly } from "../../../shared/loops/briefly.js";
import { FailureLog, type LoopContext } from "../../../shared/loops/supervise.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { Semaphore } from "../../../shared/util/semaphore.js";
import type { Resolved } from "./namespaces.js";

const ASK_EVERY_MS = 900;
const IN_FLIGHT = 4;
/** A kind that is served is answered from a cache. One that is not costs requests each time. */
const REST_AFTER_MISS_MS = 400;
/** An API server that is starting lacks kinds that it will soon have. */
const MISSING_GRACE_MS = 5000;

interface Known {
  kind: KindRef;
  answer: Resolved<Resource>;
  askedAt: number;
  missingSince?: number;
  /** Why the last request got no answer. */
  trouble?: string;
  failureLog: FailureLog;
}

const idOf = ({ apiVersion, kind }: KindRef): string => `${apiVersion} ${kind}`;

export class Kinds {
  #known = new Map<string, Known>();
  #asked = new Map<string, Known>();
  readonly #limit = new Semaphore(IN_FLIGHT);
  readonly #unreachable: FailureLog;

  constructor(
    private readonly api: KubeApi,
    private readonly context: LoopContext & { changed: () => void },
  ) {
    this.#unreachable = new FailureLog(context);
  }

  /** The last answer. It never waits, so a slow API group delays no other, and a failed request changes nothing. */
  get(kind: KindRef): Resolved<Resource> {
    const id = idOf(kind);
    const known = this.#asked.get(id) ??
      this.#known.get(id) ?? {
        kind,
        answer: "unknown",
        askedAt: -Infinity,
        failureLog: new FailureLog(this.context),
      };
    this.#asked.set(id, known);
    this.#askIfDue(known);
    return known.answer;
  }

  /** Keeps the answers of the last round fresh, while no round is needed. */
  refresh(): void {
    for (const known of this.#known.values()) this.#askIfDue(known);
  }

  #askIfDue(known: Known): void {
    const { kind } = known;
    const id = idOf(kind);
    if (this.context.clock.elapsed() - known.askedAt > ASK_EVERY_MS) {
      known.askedAt = Infinity;
      void runBriefly(this.context.clock, [this.#limit], async () => {
        const wanted = (this.#asked.get(id) ?? this.#known.get(id)) === known && !this.context.signal.aborted;
        if (wanted && !(await this.#discover(kind, known)))
          await this.context.clock.sleep(REST_AFTER_MISS_MS, this.context.signal);
      });
    }
  }

  /** Why `get` has just said "unknown". */
  troubleOf(kind: KindRef): string {
    return (
      this.#asked.get(idOf(kind))?.trouble ??
      `the API server has not answered the discovery of ${kind.apiVersion}`
    );
  }

  /** Forgets the kinds that were not asked for since the last call. */
  endRound(): void {
    this.#known = this.#asked;
    this.#asked = new Map();
  }

  /** Resolves to whether the kind was found. */
  async #discover(kind: KindRef, known: Known): Promise<boolean> {
    let found = false;
    const { signal, changed } = this.context;
    const before = JSON.stringify(known.answer);
    try {
      known.answer = await this.api.resource(kind, signal);
      found = true;
      known.missingSince = undefined;
      known.failureLog.clear();
      this.#unreachable.clear();
    } catch (error) {
      if (error instanceof KindMissingError) {
        known.missingSince ??= known.answer === "unknown" ? -Infinity : this.context.clock.elapsed();
        if (this.context.clock.elapsed() - known.missingSince >= MISSING_GRACE_MS) {
          known.answer = { state: "kind-missing", reason: error.message };
          known.failureLog.raise(error);
        }
      } else if (!signal.aborted) {
        known.trouble = messageOf(error);
        this.#unreachable.raise(error);
      }
    }
    known.askedAt = this.context.clock.elapsed();
    if (JSON.stringify(known.answer) !== before) changed();
    return found;
  }
}
