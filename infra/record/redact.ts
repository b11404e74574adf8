// `--redact`: hides the values under a path, and keeps their shape, so that a function can still read the object.
import { createHmac, randomBytes } from "node:crypto";
import { UsageError } from "../../shared/api/errors.js";
import type { KubeObject } from "../../shared/api/objects.js";
import type { RunRecord } from "../../shared/protocol/run-record.js";
import { LAST_APPLIED } from "../../shared/replay/capture/kubectl.js";
import { cutQuotation } from "../../shared/runtime/mask.js";
import { mapTexts } from "../../shared/runtime/record/hiding.js";
import { isRecord } from "../../shared/util/json.js";

const ANY = Symbol("any field or item");
type Path = (string | typeof ANY)[];

/** A field after a dot, in which `\.` is a dot; or in brackets a quoted field, an index, a star or nothing. */
const STEP = /\.((?:\\.|[^.[\]\\\s"'{}])+)|\.?\[(?:"([^"]+)"|'([^']+)'|(\d+)|\*?)\]/gy;
/** What of the metadata a replay can do without. */
const HIDEABLE = ["labels", "annotations"];
/** Which hidden texts are looked for in run records. Replacing shorter ones would garble every message. */
const QUOTED = { minLength: 4, maxLength: 65_536, count: 10_000 };

function parsePath(text: string): Path {
  const dotted = text.trim().replace(/^(\$?\.)?/, ".");
  const steps = [...dotted.matchAll(STEP)];
  if (steps.map(([whole]) => whole).join("") !== dotted) {
    throw new UsageError(
      `bad --redact: ${JSON.stringify(text)} is not a path such as spec.users[*].password or data["app.conf"]`,
    );
  }
  const path = steps.map(([, plain, double, single, index]) =>
    plain === "*" ? ANY : (plain?.replace(/\\(.)/g, "$1") ?? double ?? single ?? index ?? ANY),
  );
  const [first, second] = path;
  if (
    first === ANY ||
    first === "apiVersion" ||
    first === "kind" ||
    (first === "metadata" && !HIDEABLE.includes(String(second)))
  )
    throw new UsageError(`bad --redact: ${JSON.stringify(text)} would hide what identifies an object`);
  return path;
}

export class Redactor {
  /** Never stored, so a marker cannot be tested against guesses. */
  readonly #key = randomBytes(32);
  readonly #paths: Map<string, Path>;
  /** The latest texts that were hidden, with their markers. An error or an effect may quote them. */
  readonly #hidden = new Map<string, string>();
  /** The paths that have matched nothing so far. */
  readonly unused: Set<string>;

  constructor(paths: string[]) {
    this.#paths = new Map(paths.map((text) => [text, parsePath(text)]));
    this.unused = new Set(paths);
  }

  /** Changes `object`. kubectl's copy of the whole manifest always goes: it would give every hidden value away. */
  apply(object: KubeObject): KubeObject {
    const { metadata } = object;
    if (metadata.annotations?.[LAST_APPLIED] !== undefined) {
      delete metadata.annotations[LAST_APPLIED];
      if (Object.keys(metadata.annotations).length === 0) delete metadata.annotations;
    }
    this.#hideAll(object);
    return object;
  }

  /** Changes `run`. The paths apply to the objects in it, and to each effect's result. */
  applyToRun(run: RunRecord): RunRecord {
    for (const { objects = [], result } of run.calls) {
      for (const object of objects) this.apply(object);
      this.#hideAll(result);
      // An external function's reply.
      if (isRecord(result) && Array.isArray(result.children))
        for (const child of result.children) this.#hideAll(child);
    }
    if (this.#paths.size === 0) return run;
    for (const call of run.calls) {
      // A guess at a hidden value could be tested against a hash.
      delete call.hash;
      if (call.verb === "effect") call.target = this.#unquoted(call.target);
      // A list's selector follows its kind and namespace.
      if (call.verb === "list") call.target = call.target.replace(/(?<=^\S+ \S+ ).*/s, this.#unquoted);
      call.result = mapTexts(call.result, this.#unquoted);
      if (call.error) call.error.message = this.#unquotedMessage(call.error.message);
      if (call.error?.cause) call.error.cause = this.#unquotedMessage(call.error.cause);
    }
    run.error &&= this.#unquotedMessage(run.error);
    return run;
  }

  /** A record holds only the start of a long message, which may end in the middle of a hidden text. */
  #unquotedMessage(message: string): string {
    const cut = cutQuotation(message, this.#hidden.keys());
    if (!cut) return this.#unquoted(message);
    return this.#unquoted(message.slice(0, cut.at)) + this.#hidden.get(cut.value)!;
  }

  readonly #unquoted = (text: string): string => {
    const quoted = [...this.#hidden].filter(([hidden]) => text.includes(hidden));
    quoted.sort(([a], [b]) => b.length - a.length);
    return quoted.reduce((left, [hidden, marker]) => left.replaceAll(hidden, marker), text);
  };

  #hideAll(value: unknown): void {
    for (const [text, path] of this.#paths) if (this.#hide(value, path)) this.unused.delete(text);
  }

  #marker(text: string): string {
    const marker = `redacted-${createHmac("sha256", this.#key).update(text).digest("hex").slice(0, 12)}`;
    if (text.length < QUOTED.minLength || text.length > QUOTED.maxLength) return marker;
    // The API server escapes line breaks and quotation marks in the values that it refuses.
    for (const form of [text, JSON.stringify(text).slice(1, -1)]) {
      this.#hidden.delete(form);
      this.#hidden.set(form, marker);
      if (this.#hidden.size > QUOTED.count) this.#hidden.delete(this.#hidden.keys().next().value!);
    }
    return marker;
  }

  #hide(value: unknown, [step, ...rest]: Path): boolean {
    if (typeof value !== "object" || value === null) return false;
    const fields = value as Record<string, unknown>;
    const names = Object.keys(fields).filter((name) => step === ANY || name === step);
    if (rest.length > 0) return names.filter((name) => this.#hide(fields[name], rest)).length > 0;
    for (const name of names) fields[name] = this.#masked(fields[name]);
    return names.length > 0;
  }

  /** Equal texts get equal markers, so a replay still sees which changed. */
  #masked(value: unknown): unknown {
    if (typeof value === "string") return this.#marker(value);
    if (typeof value === "number" || typeof value === "bigint") return 0;
    if (typeof value === "boolean") return false;
    this.#hide(value, [ANY]);
    return value;
  }
}
