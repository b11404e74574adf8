// Reads a capture, or what kubectl printed, in one pass, so that a pipe will do and memory stays flat.
import { reasonOf, UsageError } from "../../api/errors.js";
import type { SluiceFunction } from "../../api/function.js";
import { oneLine } from "../../util/terminal.js";
import { Kinds } from "../cluster/kinds.js";
import { type Document, JsonSplitter, type Splitter, YamlSplitter } from "./documents.js";
import { decodeRecord, isHeader } from "./format.js";
import { KubectlInput } from "./kubectl.js";
import { type Line, LineError, readLines } from "./lines.js";
import type { CaptureRecord } from "./records.js";

const REASONS: Record<string, string> = {
  ENOENT: "no such file",
  EISDIR: "it is a directory",
  EACCES: "permission denied",
};

/** The records of a Sluice capture, checked for their order. */
class CaptureInput {
  isEnded = false;
  #at = -Infinity;
  #hasEvents = false;

  add(value: unknown): CaptureRecord[] {
    const record = decodeRecord(value);
    if (!record) return [];
    if (this.isEnded) throw new Error("a record follows the end record");
    if (record.type === "snapshot" && this.#hasEvents) throw new Error("a snapshot record follows an event");
    this.#hasEvents ||= record.type === "upsert" || record.type === "delete" || record.type === "run";
    this.isEnded = record.type === "end";
    record.at = this.#at = Math.max(this.#at, record.at);
    return [record];
  }

  end(): CaptureRecord[] {
    return [];
  }
}

class Reader {
  readonly records: CaptureRecord[] = [];
  #splitter: Splitter | undefined;
  #input: CaptureInput | KubectlInput | undefined;
  #lines = 0;

  constructor(private readonly kinds: Kinds) {}

  add(line: Line): void {
    this.#lines = line.number;
    if (!this.#splitter && line.text.trim() === "") return;
    this.#splitter ??= /^\s*[{[]\s*(["{]|$)/.test(line.text) ? new JsonSplitter() : new YamlSplitter();
    const documents = this.#splitter.add(line);
    if (this.#input instanceof CaptureInput && this.#splitter.unfinished && line.ended)
      throw new LineError(line.number, "it is not valid JSON: a capture has one whole record on each line");
    for (const document of documents) this.#take(document);
  }

  /** Returns a warning if the input stops short. */
  end(isCut: boolean): string | undefined {
    // Any prefix of a YAML document may be valid, and mean something else.
    if (isCut && this.#splitter instanceof YamlSplitter) throw new Error("the gzip data is cut off");
    for (const document of this.#splitter?.end() ?? []) this.#take(document);
    const unfinished = this.#splitter?.unfinished;
    if (!this.#input && (unfinished || isCut)) throw new Error("it is cut off before its first value ends");
    if (!this.#input) throw new Error("it is empty");
    for (const record of this.#input.end()) this.records.push(record);
    if (unfinished) return `is cut off in line ${this.#lines}; all before line ${unfinished} was read`;
    if (isCut || (this.#input instanceof CaptureInput && !this.#input.isEnded))
      return `is cut off after line ${this.#lines}, or is still being written; all up to there was read`;
  }

  #take({ line, value }: Document): void {
    try {
      if (!this.#input && isHeader(value)) this.#input = new CaptureInput();
      else
        for (const record of (this.#input ??= new KubectlInput(this.kinds)).add(value))
          this.records.push(record);
    } catch (cause) {
      throw new LineError(line, cause);
    }
  }
}

/**
 * The records of the file at `path`, in batches. Whatever is wrong with the file is a UsageError. `functions` tell
 * the scope of their kinds, which a manifest does not.
 */
export async function* readCapture(
  path: string,
  warn: (message: string) => void,
  functions: readonly SluiceFunction[] = [],
): AsyncGenerator<CaptureRecord[]> {
  const reader = new Reader(new Kinds(functions));
  let isCut = false;
  let warning: string | undefined;
  try {
    for await (const lines of readLines(path, () => (isCut = true))) {
      for (const line of lines) reader.add(line);
      if (reader.records.length > 0) yield reader.records.splice(0);
    }
    warning = reader.end(isCut);
  } catch (cause) {
    throw new UsageError(oneLine(`cannot read ${path}: ${reasonOf(cause, REASONS)}`), { cause });
  }
  if (reader.records.length > 0) yield reader.records;
  if (warning) warn(`${path} ${warning}`);
}
