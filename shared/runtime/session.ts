// The state of one run, which `ctx` and the steps around the function share.
import type { Logger } from "pino";
import { ApiError } from "../api/errors.js";
import type { SluiceFunction } from "../api/function.js";
import type { Measurement } from "../api/metrics.js";
import { type KindRef, type KubeObject, objectId, type ObjectRef } from "../api/objects.js";
import type { Cache, Readers } from "../ports/cache.js";
import type { Clock } from "../ports/clock.js";
import type { KubeApi } from "../ports/kube.js";
import type { Notes, Question } from "../ports/notes.js";
import type { LeaseWatch } from "../ports/watchdog.js";
import { isFiltered } from "../protocol/filters.js";
import type { Key } from "../protocol/keys.js";
import type { Memo, RememberedList } from "../protocol/memo.js";
import type { Revert } from "../protocol/run-record.js";
import { wireCopy } from "../util/json.js";
import { Registrations } from "./registrations.js";
import { RunSecrets } from "./secrets.js";
import { Turns } from "./turns.js";
import { RunView } from "./view.js";

/** One `ctx.effect`. */
export interface EffectCall {
  name: string;
  /** The name as others may see it. */
  maskedName(): string;
  secret: boolean;
  /** Calls the function's callback, and resolves to its checked result. `resource` is what `setup` returned. */
  perform(resource: unknown): Promise<unknown>;
}

/** The ports of one run. A worker gives real ones, and replay and the test kit give their own. */
export interface Environment {
  api: KubeApi;
  cache: Cache;
  readers: Readers;
  log: Logger;
  clock: Pick<Clock, "now" | "after" | "random">;
  /** Aborts when the run must stop: its lease is lost, or the process is leaving. */
  signal: AbortSignal;
  /** Throws if the lease no longer holds. */
  assertHeld: () => void;
  /** Performs an effect, or answers it in some other way. Without it, an effect throws `NotCapturedError`. */
  effect?: (call: EffectCall) => Promise<unknown>;
  /** Without it, the run leaves no record. */
  notes?: Notes | undefined;
  /** Traces the function's code and its callbacks to this run. */
  watch?: Pick<LeaseWatch, "call"> | undefined;
  /** From `retryLimiter`. Without it, a retry waits only for its own backoff. */
  retryDelay?: () => number;
  /** Resolves once the function's `runsPerSecond` lets it be called. Without it, there is no limit. */
  awaitTurn?: ((signal: AbortSignal) => Promise<void>) | undefined;
  /** Takes what the function gives to `ctx.metrics`. Without it, that goes nowhere. */
  measure?: ((measurement: Measurement) => void) | undefined;
  /** Is told of each field that the key had written, and that someone else has changed. Finding those can cost a read. */
  onRevert?: ((revert: Revert) => void) | undefined;
  /**
   * A replay, a test or a diff. Each Event that is new to the key is recorded as it is given, with no counting and no
   * limit. A failure that is retried makes no Event, and errors are not masked.
   */
  offline?: boolean;
  /** Completes a `generateName`, which is the name of `prefix`. Without it, the suffix is random. */
  nameSuffix?: (prefix: ObjectRef) => string;
  /** Makes the function's own copy of an object. Defaults to a plain one. */
  handOut?: (object: KubeObject) => KubeObject;
}

export class Session {
  readonly ref: ObjectRef;
  readonly view: RunView;
  readonly registrations: Registrations;
  /** Objects that this run has applied. */
  readonly applied = new Set<string>();
  /** By id, the answers to its lists with `cached`. */
  readonly cachedLists = new Map<string, RememberedList>();
  readonly secrets = new RunSecrets();
  readonly turns = new Turns();
  /** Objects that the function has asked for, and that it has not found or made. */
  readonly missed = new Set<string>();
  isResync = false;
  #unanswered = 0;

  constructor(
    readonly fn: SluiceFunction,
    key: Key,
    readonly env: Environment,
    readonly memo: Memo | undefined,
    dirty: boolean,
  ) {
    this.ref = { apiVersion: fn.for.apiVersion, kind: fn.for.kind, ...key };
    // The memo is trusted unless a run since did not finish (`dirty`), or its own run lost track of a write (`unsure`).
    this.view = new RunView(fn, this.ref, env, memo?.objects ?? [], !dirty && !memo?.unsure);
    // A resync registers again, since it is what follows the loss of a stream.
    this.registrations = new Registrations(env.readers, memo, () => this.view.trusted && !this.isResync);
  }

  /** Whether some write may have landed without the view knowing. */
  get unsure(): boolean {
    return this.#unanswered > 0;
  }

  /** Makes a call that belongs in the run's record. */
  async noted<T>(question: Question, perform: () => Promise<T>): Promise<T> {
    this.secrets.note(question.secret);
    const answer = await (this.env.notes ? this.env.notes.call(question, perform) : perform());
    this.secrets.note(answer, question.keep);
    return answer;
  }

  /** `text`, without the secret values that the run has met so far. */
  readonly masked = (text: string): string => (this.env.offline ? text : this.secrets.mask(text));

  /**
   * The record keeps the objects that the stream does not carry. It is purged with the grant of its primary's
   * namespace, so it holds none of another namespace.
   */
  keeps(kind: KindRef, namespace: string | undefined): Question["keep"] {
    return this.#isNear(namespace) && !this.view.isDeclared(kind) ? "objects" : undefined;
  }

  /** As `keeps`, for a read. That may also be of what a filter keeps out of the stream. */
  keepsRead(kind: KindRef, namespace: string | undefined): Question["keep"] {
    return this.#isNear(namespace) && isFiltered(this.fn, kind) ? "objects" : this.keeps(kind, namespace);
  }

  #isNear(namespace: string | undefined): boolean {
    return namespace === "" || namespace === this.ref.namespace;
  }

  /** Every write goes through here, except those of Kubernetes Events. */
  async write<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> {
    this.env.assertHeld();
    signal.throwIfAborted();
    this.#unanswered++;
    try {
      const answer = await request();
      this.#unanswered--;
      return answer;
    } catch (error) {
      if (wasRefused(error)) this.#unanswered--;
      throw error;
    }
  }

  /** A copy that the function may change freely. */
  handOut(object: KubeObject): KubeObject {
    return (this.env.handOut ?? wireCopy)(object);
  }

  /** Reads the primary from the API server. */
  async reread(): Promise<KubeObject | undefined> {
    return this.view.note(this.ref, await this.env.api.get(this.ref, this.env.signal)).object;
  }

  /** Fills in the primary's namespace where the kind has namespaces and none is given. */
  async locate(
    kind: KindRef,
    at: { name: string; namespace?: string },
    signal: AbortSignal,
  ): Promise<ObjectRef> {
    const { apiVersion, kind: name } = kind;
    const { namespaced } = await this.env.api.resource(kind, signal);
    const ref = {
      apiVersion,
      kind: name,
      namespace: namespaced ? at.namespace || this.ref.namespace : "",
      name: at.name,
    };
    if (namespaced && !ref.namespace)
      throw new TypeError(`${objectId(ref)} needs a namespace, since the primary has none`);
    return ref;
  }
}

/** Whether a write surely did not land. An apply that does not fit the schema is refused with a 500. */
export function wasRefused(error: unknown): boolean {
  return (
    error instanceof ApiError &&
    (error.code < 500 || error.message.includes("failed to create typed patch object"))
  );
}
