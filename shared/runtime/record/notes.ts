// Notes what a run does, and makes its record. Noting is cheap: the hiding and measuring wait until the run is over.
import { messageWithCauses } from "../../api/errors.js";
import type { SluiceFunction } from "../../api/function.js";
import { type KubeObject, objectId, type ObjectRef, refOf, sameKind } from "../../api/objects.js";
import type { Notes, Question } from "../../ports/notes.js";
import { travelling } from "../../protocol/envelope.js";
import type { Memo } from "../../protocol/memo.js";
import {
  type Call,
  type Failure,
  hasFreeTarget,
  isRead,
  type Revert,
  type RunRecord,
  type Versions,
} from "../../protocol/run-record.js";
import { declaredKinds } from "../../protocol/subscription.js";
import { stringifyExact } from "../../util/exact-json.js";
import { wireCopy } from "../../util/json.js";
import { failureOf } from "./failures.js";
import { KnownSecrets, mapTexts, placeholderFor, secretHolding, textsIn } from "./hiding.js";

const MAX_CALLS = 2500;
const MAX_VERSIONS = 200;
const MAX_NAMED = 20;
const MAX_CLOCK_READINGS = 100;
/** Of all the calls of a record, and of the objects of one. */
const MAX_CALLS_BYTES = 256 << 10;
const MAX_OBJECTS_BYTES = 64 << 10;
const MAX_MESSAGE_LENGTH = 2048;

/** The part of a record that says what the run did. */
export type Account = Pick<
  RunRecord,
  "clock" | "versions" | "calls" | "cut" | "outcome" | "error" | "againAfterMs"
>;

/** A replay's answers. */
export interface Answers {
  answer(question: Question, perform: () => Promise<unknown>): Promise<unknown>;
  now(clock: number): number;
}

interface Noted {
  question: Question;
  ending?: { answer: unknown } | { error: unknown };
}

const bytesOf = (value: unknown): number => Buffer.byteLength(stringifyExact(value));

export class RunNotes implements Notes {
  readonly #calls = new Set<Noted>();
  readonly #versions = new Map<string, Versions>();
  /** By object, the version that the run last knew. A write that keeps it has changed nothing. */
  readonly #latest = new Map<string, string | undefined>();
  readonly #written = new Set<string>();
  readonly #reverts: Revert[] = [];
  readonly #clock: number[] = [];
  readonly #secrets = new KnownSecrets();
  readonly #declared;
  #isCut = false;

  constructor(
    fn: SluiceFunction,
    private readonly answers?: Answers,
  ) {
    this.#declared = declaredKinds(fn);
  }

  async call<T>(question: Question, perform: () => Promise<T>): Promise<T> {
    const noted: Noted = { question };
    if (this.#calls.size >= MAX_CALLS) this.#isCut = true;
    if (!this.#isCut) this.#calls.add(noted);
    this.#secrets.add(question.secret);
    try {
      const answer = (await (this.answers?.answer(question, perform) ?? perform())) as T;
      const { keep } = question;
      if (keep === "secret result") this.#secrets.add(secretHolding(textsIn(answer)));
      // The function may change a result, but it gets its own copy of an object.
      noted.ending = {
        answer: keep && keep !== "objects" && answer !== undefined ? wireCopy(answer) : answer,
      };
      if (!keep && isRead(question)) this.#calls.delete(noted);
      return answer;
    } catch (error) {
      noted.ending = { error };
      throw error;
    }
  }

  saw(ref: ObjectRef, object: KubeObject | undefined): void {
    this.#secrets.add(object);
    this.#latest.set(objectId(ref), object?.metadata.resourceVersion);
    if (!this.#versions.has(objectId(ref))) this.#place(ref, { saw: object?.metadata.resourceVersion });
  }

  wrote(ref: ObjectRef, object: KubeObject | undefined): void {
    const id = objectId(ref);
    const isChanged = !this.#latest.has(id) || this.#latest.get(id) !== object?.metadata.resourceVersion;
    if (isChanged && this.#written.size < MAX_NAMED) this.#written.add(object ? id : `${id} (deleted)`);
    this.#latest.set(id, object?.metadata.resourceVersion);
    if (!object) return;
    this.#secrets.add(object);
    const { saw, wrote = [] } = this.#versions.get(objectId(ref)) ?? {};
    const version = object.metadata.resourceVersion;
    if (version !== (wrote.at(-1) ?? saw)) this.#place(ref, { saw, wrote: [...wrote, version] });
  }

  readonly reverted = (revert: Revert): void => {
    if (this.#reverts.length < MAX_NAMED) this.#reverts.push(revert);
  };

  /** The part of a record that only people read. */
  get remarks(): Pick<RunRecord, "written" | "reverts"> {
    return { written: [...this.#written], reverts: this.#reverts.length > 0 ? this.#reverts : undefined };
  }

  calledWith(primary: KubeObject): void {
    const ref = refOf(primary);
    this.#place(ref, { ...this.#versions.get(objectId(ref)), saw: primary.metadata.resourceVersion });
  }

  now(clock: number): number {
    const now = this.answers?.now(clock) ?? clock;
    if (this.#clock.length < MAX_CLOCK_READINGS) this.#clock.push(now);
    return now;
  }

  #place(ref: ObjectRef, versions: Versions): void {
    const hasRoom = this.#versions.size < MAX_VERSIONS || this.#versions.has(objectId(ref));
    if (hasRoom && this.#declared.some((kind) => sameKind(kind, ref)))
      this.#versions.set(objectId(ref), versions);
  }

  /** `thrown` is the run's error. The memo's text of it may be cut in the middle of a secret value. */
  account({ outcome, error, againAfterMs }: Memo["last"], thrown?: unknown): Account {
    const secrets = this.#secrets;
    // Every answer is looked through for Secrets before any is masked.
    const drafts = [...this.#calls].map((noted) => ({ call: this.#draft(noted), ...noted.question }));
    const calls: Call[] = [];
    let room = MAX_CALLS_BYTES;
    let isBlind = false;
    for (const { call, keep } of drafts) {
      // A replay gets other values than were hidden, so what it goes on to write cannot be compared.
      if (isBlind) call.hash = undefined;
      if (keep !== "secret result") call.result = mapTexts(call.result, secrets.mask);
      call.objects &&= mapTexts(call.objects, secrets.mask) as KubeObject[];
      call.error &&= this.#masked(call.error);
      isBlind ||= keep === "secret result" || secrets.hits > 0;
      if (hasFreeTarget(call)) call.target = secrets.mask(call.target);

      if ((call.result !== undefined || call.objects) && bytesOf(call) > room)
        Object.assign(call, { result: undefined, objects: undefined, lacks: "too large" });
      if ((room -= bytesOf(call)) < 0) break;
      calls.push(call);
    }
    return {
      clock: this.#clock,
      versions: Object.fromEntries(this.#versions),
      calls,
      cut: this.#isCut || room < 0 || undefined,
      outcome,
      error: error && this.#maskedMessage(thrown === undefined ? error : messageWithCauses(thrown)),
      againAfterMs,
    };
  }

  #draft({ question: { verb, target, hash, keep }, ending }: Noted): Call {
    const call = { verb, target, hash };
    if (!ending) return { ...call, lacks: "unfinished" };
    if ("error" in ending) return { ...call, error: failureOf(ending.error) };
    if (keep === "result") return { ...call, result: this.#secrets.emptied(ending.answer) };
    if (keep === "secret result") return { ...call, result: placeholderFor(ending.answer) };
    if (!keep && (verb === "apply" || verb === "create" || verb === "patch"))
      return { ...call, version: (ending.answer as KubeObject).metadata.resourceVersion };
    if (!keep) return call;

    const objects: KubeObject[] = [];
    let bytes = 0;
    for (const whole of [ending.answer ?? []].flat() as KubeObject[]) {
      const object = travelling(whole);
      objects.push({ ...object, metadata: { ...object.metadata, managedFields: undefined } } as KubeObject);
      if ((bytes += bytesOf(objects.at(-1))) > MAX_OBJECTS_BYTES) return { ...call, lacks: "too large" };
    }
    return { ...call, objects };
  }

  #maskedMessage(text: string): string {
    return this.#secrets.mask(text).slice(0, MAX_MESSAGE_LENGTH);
  }

  #masked(failure: Failure): Failure {
    const { message, cause, code } = failure;
    return {
      ...failure,
      message: this.#maskedMessage(message),
      cause: cause && this.#maskedMessage(cause),
      code: typeof code === "string" ? this.#maskedMessage(code) : code,
    };
  }
}
