// A file as numbered lines of text, a few at a time, so that its length does not matter.
import { createReadStream } from "node:fs";
import { createGunzip } from "node:zlib";
import { messageOf } from "../../api/errors.js";

export const MIB = 1 << 20;
const MAX_LINE_BYTES = 32 * MIB;
/** Small, since a chunk can inflate a thousandfold. */
const GZIP_CHUNK_BYTES = 16 << 10;

export interface Line {
  number: number;
  text: string;
  /** False if the file ends before the line does. */
  ended: boolean;
}

/** What is wrong at one line of a file. */
export class LineError extends Error {
  constructor(line: number, cause: unknown) {
    super(`line ${line}: ${messageOf(cause)}`);
  }
}

export function isGzip(path: string): boolean {
  return /\.gz$/i.test(path);
}

/** A piped stream would discard what it has buffered when it finds that the input stops short. */
async function* inflated(path: string, onCut: () => void): AsyncGenerator<Buffer> {
  const gunzip = createGunzip({ chunkSize: 64 << 10 });
  const output: Buffer[] = [];
  let failure: NodeJS.ErrnoException | undefined;
  let wake = (): void => {};
  gunzip.on("data", (chunk: Buffer) => output.push(chunk));
  gunzip.on("error", (error) => (failure = error));
  gunzip.on("close", () => wake());
  const after = (act: () => void): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
      if (gunzip.closed) resolve();
      else act();
    });
  try {
    for await (const chunk of createReadStream(path, { highWaterMark: GZIP_CHUNK_BYTES })) {
      await after(() => gunzip.write(chunk, () => wake()));
      yield* output.splice(0);
      if (failure) break;
    }
    await after(() => gunzip.end());
    yield* output;
    if (failure?.code === "Z_BUF_ERROR") onCut();
    else if (failure) throw new Error(`it is named .gz, but is damaged or not gzip (${failure.message})`);
  } finally {
    gunzip.destroy();
  }
}

/** The path "-" is stdin. `onCut` is called, before the last line, if a gzip file stops short. */
export async function* readLines(path: string, onCut: () => void): AsyncGenerator<Line[]> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let [number, held] = [1, 0];
  let parts: Buffer[] = [];
  const hold = (part: Buffer): void => {
    parts.push(part);
    if ((held += part.length) > MAX_LINE_BYTES)
      throw new LineError(number, `it is longer than the limit of ${MAX_LINE_BYTES / MIB} MiB`);
  };
  const take = (ended: boolean): Line => {
    const bytes = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    [parts, held] = [[], 0];
    try {
      // A cut can fall inside a character.
      const text = decoder.decode(bytes, { stream: !ended });
      return { number: number++, text, ended };
    } catch {
      throw new LineError(
        number,
        "it is not UTF-8 text: save it as UTF-8 (Windows PowerShell's > writes UTF-16) or, if it is gzip, end its name in .gz",
      );
    }
  };
  const chunks: AsyncIterable<Buffer> =
    path === "-" ? process.stdin : isGzip(path) ? inflated(path, onCut) : createReadStream(path);
  for await (const chunk of chunks) {
    const lines: Line[] = [];
    let start = 0;
    for (let end; (end = chunk.indexOf(10, start)) >= 0; start = end + 1) {
      hold(chunk.subarray(start, end));
      lines.push(take(true));
    }
    hold(chunk.subarray(start));
    yield lines;
  }
  if (held > 0) yield [take(false)];
}
