// From the files on a command line to functions, or to one line that says what is wrong with them.
import { readFileSync, statSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import { messageOf, UsageError } from "../api/errors.js";
import {
  type AnyFunction,
  isFunction,
  isStandalone,
  type SluiceFunction,
  type StandaloneFunction,
} from "../api/function.js";
import { checkMetricNames } from "../api/metrics.js";
import { digest, digestJson } from "../util/hash.js";
import { oneLine } from "../util/terminal.js";
import { closureOf, Modules, type Source } from "./modules.js";

export interface LoadedFunction {
  fn: SluiceFunction;
  /** Changes with the function's `version` or, if it has none, with its source. Fit for a NATS subject. */
  revision: string;
}

export interface Loaded {
  /** Those that reconcile. */
  functions: LoadedFunction[];
  standalone: StandaloneFunction[];
  /** The files, and the local files that they import or run. Absolute. */
  sources: string[];
}

export async function loadFunctions(
  files: string[],
  options: { sourceMaps?: boolean } = {},
): Promise<Loaded> {
  const modules = new Modules(options.sourceMaps);
  const functions: LoadedFunction[] = [];
  const standalone: StandaloneFunction[] = [];
  const origins = new Map<string, string>();
  const entries = new Set<Source>();
  const others: string[] = [];
  for (const file of files) {
    let sources: Source[] = [];
    try {
      checkFile(file);
      const entry = modules.read(file);
      if (entries.has(entry)) continue;
      entries.add(entry);
      sources = closureOf(entry);
      for (const fn of exportedFunctions(await modules.run(entry))) {
        const origin = origins.get(fn.name);
        if (origin) throw new UsageError(`a function named "${fn.name}" is already defined in ${origin}`);
        origins.set(fn.name, file);
        if (isStandalone(fn)) {
          standalone.push(fn);
          continue;
        }
        const own = fn.files?.() ?? [];
        others.push(...own);
        const texts = [...sources.map(({ text }) => text), ...own.map((path) => digest(readFileSync(path)))];
        functions.push({ fn, revision: digestJson(fn.version ?? texts) });
      }
      checkMetricNames(functions.map(({ fn }) => fn));
    } catch (error) {
      throw new UsageError(
        oneLine(stripVTControlCharacters(`cannot load ${file}: ${explain(error, sources)}`)),
        { cause: error },
      );
    }
  }
  const imported = [...entries].flatMap(closureOf).map(({ path }) => path);
  return { functions, standalone, sources: [...new Set([...imported, ...others])] };
}

/** For a command that runs `reconcile`, and passes over hooks. With nothing to run, it would seem to succeed. */
export async function loadControllers(files: string[]): Promise<Loaded> {
  const loaded = await loadFunctions(files);
  if (loaded.functions.length > 0) return loaded;
  const names = loaded.standalone.map(({ name }) => name).join(", ");
  throw new UsageError(
    `there is no reconcile to run, only the admission hooks of ${names}; test those with admit`,
  );
}

function checkFile(file: string): void {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats) throw new UsageError("no such file");
  if (stats.isDirectory()) throw new UsageError("it is a directory; name a file in it, such as index.ts");
  if (!/\.m?[jt]s$/.test(file)) throw new UsageError("a function file ends in .ts, .mts, .js or .mjs");
}

const isDefined = (item: unknown): item is AnyFunction => isFunction(item) || isStandalone(item);

function exportedFunctions(exports: unknown): AnyFunction[] {
  const exported = (exports as { default?: unknown } | null)?.default;
  if (exported === undefined) {
    throw new UsageError("it has no default export; add `export default defineFunction({ ... })`");
  }
  const list: unknown[] = Array.isArray(exported) ? exported : [exported];
  if (list.length === 0) throw new UsageError("its default export is an empty array");
  if (list.every(isDefined)) return list;
  const what = list === exported ? `item ${list.findIndex((item) => !isDefined(item))} of its` : "its";
  throw new UsageError(`${what} default export did not come from defineFunction({ ... })`);
}

/** The error's first line, and where in the user's files it arose. */
function explain(error: unknown, sources: Source[]): string {
  const message = messageOf(error);
  // The compiler reports "CODE: reason\n file:line:column".
  const [, reason, place] = /^\w*Parse\w*: (.*?)\s*\n\s*(\S.*:\d+):\d+$/is.exec(message) ?? [];
  if (reason) return `syntax error at ${place}: ${reason}`;

  const summary = message.split("\nRequire stack:")[0]!;
  for (const frame of (error instanceof Error && error.stack?.split("\n")) || []) {
    const [, where = "", line] = /^\s+at (.*):(\d+):\d+\)?$/.exec(frame) ?? [];
    const source = sources.find(({ path }) => where.endsWith(path));
    if (source) return `${summary} (at ${source.path}:${line})`;
  }
  return summary;
}
