// Answers one replayed run from the record of the live run. What the record does not hold goes to the store.
import { systemClock } from "../../adapters/clock.js";
import { NotCapturedError } from "../../api/errors.js";
import { isSecret, type KubeObject, refOf } from "../../api/objects.js";
import type { Question } from "../../ports/notes.js";
import { type Call, EXCHANGE, isRead, type RunRecord } from "../../protocol/run-record.js";
import { unanswered } from "../../runtime/effect.js";
import { errorOf } from "../../runtime/record/failures.js";
import type { Answers } from "../../runtime/record/notes.js";
import { wireCopy } from "../../util/json.js";
import { withPlaceholder } from "../cluster/secrets.js";
import type { Store } from "../cluster/store.js";
import type { RunOrder } from "./order.js";
import { asksTheSame, describeCall } from "./verdict.js";

/** What the input holds for one run. */
export interface Script {
  /** Absent if no live run was recorded at this point. */
  record: RunRecord | undefined;
  /** The key's records before and after. They answer access reviews and reads that nothing else can. */
  nearby: RunRecord[];
  holdsEffects: boolean;
  order: Pick<RunOrder, "catchUp" | "catchUpToDeletion" | "skips">;
}

export interface Stage {
  store: Store;
  /** `ctx.can` has been given an answer, which overrides the record's. */
  hasCan: boolean;
  onEffect(name: string): void;
  /** The store evicts these Pods without asking their budgets. */
  evictable: Set<string>;
  /** Ends the run as its time limit would. */
  timeOut(): void;
}

export const hasTimedOut = (error: string | undefined): boolean =>
  error?.startsWith("the run timed out") ?? false;

export class Playback implements Answers {
  /** The calls that were given their recorded failure. */
  readonly failures: string[] = [];
  readonly #unused: Call[];
  #readings = 0;

  constructor(
    private readonly script: Script,
    private readonly stage: Stage,
  ) {
    this.#unused = [...(script.record?.calls ?? [])];
  }

  now(clock: number): number {
    const readings = this.script.record?.clock ?? [];
    return readings[this.#readings++] ?? readings.at(-1) ?? clock;
  }

  async answer(question: Question, perform: () => Promise<unknown>): Promise<unknown> {
    const { verb, target } = question;
    if (verb === "can" && this.stage.hasCan) return perform();
    const index = this.#unused.findIndex((call) => asksTheSame(call, question));
    const call = index < 0 ? undefined : this.#unused.splice(index, 1)[0];
    if (verb === "effect" && call) this.stage.onEffect(target);
    if (call && this.#hasHung(call)) this.stage.timeOut();
    if (call?.error) {
      this.failures.push(describeCall({ ...call, hash: undefined }));
      throw errorOf(call.error);
    }

    if (verb === "effect") return this.#effect(target, call, perform);
    if (verb === "can" || verb === "name" || isRead(question)) return this.#read(question, call, perform);
    if (verb === "evict" && call?.result === false) return false;
    if (verb === "evict" && call?.result) this.stage.evictable.add(target);
    if (verb === "scale" && call?.result) return this.#scale(target, call.result as KubeObject, perform);
    if (verb === "finalizer" && call && target.startsWith("on "))
      return this.#addFinalizer(target.slice("on ".length), perform);
    const [stored] = this.#objectsOf(call) ?? [];
    // A patch needs something to apply to.
    if (stored && verb === "patch") this.#learn(stored);
    const written = await perform();
    if (call?.version) return this.script.order.catchUp(this.script.record!, target, call.version) ?? written;
    return stored && !isSecret(stored) ? stored : written;
  }

  /** The record has the answer, so the input need not have the object. */
  async #scale(id: string, answer: KubeObject, perform: () => Promise<unknown>): Promise<unknown> {
    await perform().catch((error: unknown) => {
      if (!(error instanceof NotCapturedError)) throw error;
    });
    this.script.order.catchUp(this.script.record!, id, answer.metadata.resourceVersion);
    return answer;
  }

  /** The function is called with the answer to this write, so it must be what the live run got. */
  #addFinalizer(id: string, perform: () => Promise<unknown>): Promise<unknown> {
    const { record, order } = this.script;
    const [version] = record!.versions[id]?.wrote ?? [];
    // The primary was deleted before its finalizer landed.
    if (version === undefined && record!.outcome === "ignored") order.catchUpToDeletion(record!, id);
    // The next event would already show what the function goes on to write.
    if (version !== undefined && order.skips(id, version)) return this.stage.store.withoutEchoes(perform);
    return perform();
  }

  /** Whether the live run was waiting for this call when its time was up. */
  #hasHung(call: Call): boolean {
    const { error, calls } = this.script.record!;
    if (!hasTimedOut(error)) return false;
    const isLast = call === calls.findLast(({ verb }) => verb !== "status");
    return call.lacks === "unfinished" || (isLast && call.error !== undefined);
  }

  async #effect(name: string, call: Call | undefined, perform: () => Promise<unknown>): Promise<unknown> {
    if (!call) {
      if (name === EXCHANGE && this.script.holdsEffects) throw unanswered(name);
      // The runner calls no callback. Only an external function really runs.
      return perform();
    }
    if (!call.lacks) return call.result === undefined ? undefined : wireCopy(call.result);
    // Whatever ended the live run without this answer gets its turn first.
    if (call.lacks === "unfinished") await systemClock.sleep(0);
    throw new NotCapturedError(`cannot answer the effect ${JSON.stringify(name)}: it was ${call.lacks}`);
  }

  async #read(question: Question, own: Call | undefined, perform: () => Promise<unknown>): Promise<unknown> {
    const answers = (call: Call | undefined): call is Call =>
      call?.objects !== undefined || call?.result !== undefined;
    let call = own;
    if (!answers(call)) {
      try {
        return await perform();
      } catch (error) {
        const others = this.script.nearby.flatMap(({ calls }) => calls);
        call = others.find((other) => answers(other) && asksTheSame(other, question));
        if (!call || !(error instanceof NotCapturedError)) throw error;
      }
    }
    const objects = this.#objectsOf(call);
    if (!objects) return call.result;
    for (const object of objects) this.#learn(object);
    return question.verb === "list" ? objects : objects[0];
  }

  /** A Secret's values are those that the replay has written, or else placeholders. */
  #objectsOf(call: Call | undefined): KubeObject[] | undefined {
    return call?.objects?.map((object) => {
      if (!isSecret(object)) return object;
      const slot = this.stage.store.slot(refOf(object));
      return slot?.managers && slot.current
        ? { ...object, data: slot.current.data }
        : withPlaceholder(object);
    });
  }

  /** Stores an object that the input has no events of, so that a write to it shows what it changes. */
  #learn(object: KubeObject): void {
    const { store } = this.stage;
    if (store.kinds.covers(object, object.metadata.namespace ?? "")) return;
    if (store.slot(refOf(object))?.captured?.metadata.resourceVersion !== object.metadata.resourceVersion)
      store.ingest({ type: "upsert", at: 0, object, partial: isSecret(object) });
  }
}
