// The capture file. Each flush is whole lines, and for gzip a whole member, so it is valid whenever the process dies.
import { closeSync, openSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { reasonOf, UsageError } from "../../shared/api/errors.js";
import { encodeRecord, HEADER, RUNS_HEADER } from "../../shared/replay/capture/format.js";
import { isGzip } from "../../shared/replay/capture/lines.js";
import type { CaptureRecord } from "../../shared/replay/capture/records.js";

const FLUSH_AT = 1 << 20;

const REASONS: Record<string, string> = {
  EEXIST: "it exists already: remove it, or choose another name",
  ENOENT: "its directory does not exist",
  EACCES: "permission denied",
  EFBIG: "it has reached the limit on a file's size",
  ENOSPC: "the disk is full",
};

/** Ends a recording, where any other failure is a gap in it. */
export class DiskError extends Error {}

export class Output {
  readonly counts = { snapshot: 0, upsert: 0, delete: 0, run: 0, covered: 0, gap: 0, end: 0 };
  bytes = 0;
  readonly #file: number;
  #text = HEADER;
  #at = 0;

  constructor(readonly path: string) {
    try {
      this.#file = openSync(path, "wx", 0o600);
    } catch (cause) {
      throw new UsageError(`cannot create ${path}: ${reasonOf(cause, REASONS)}`, { cause });
    }
  }

  /** A time that is earlier than the last record's becomes that. */
  write(record: CaptureRecord): void {
    this.#at = Math.max(this.#at, Math.floor(record.at));
    if (record.type === "run" && this.counts.run === 0) this.#text += RUNS_HEADER;
    this.#text += encodeRecord({ ...record, at: this.#at });
    this.counts[record.type]++;
    if (this.#text.length > FLUSH_AT) this.flush();
  }

  flush(): void {
    if (this.#text === "") return;
    const bytes = isGzip(this.path) ? gzipSync(this.#text) : Buffer.from(this.#text);
    this.#text = "";
    try {
      writeFileSync(this.#file, bytes);
    } catch (cause) {
      throw new DiskError(
        `cannot write ${this.path}: ${reasonOf(cause, REASONS)}; what it holds can be replayed`,
        {
          cause,
        },
      );
    }
    this.bytes += bytes.length;
  }

  end(at: number): void {
    this.write({ type: "end", at });
    this.flush();
    closeSync(this.#file);
  }

  discard(): void {
    closeSync(this.#file);
    rmSync(this.path, { force: true });
  }
}
