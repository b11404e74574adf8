// Runs users' files with jiti, and knows which local files each one imports.
//
// Left alone, jiti hands .js and .mjs files to Node, which looks for "kube-sluice" on disk and finds another copy
// or none. So each local module is evaluated here, and given its local imports as virtual modules.
import { readFileSync, realpathSync } from "node:fs";
import { url as inspectorUrl } from "node:inspector";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { createJiti, type Jiti, type JitiOptions, type ModuleCache } from "jiti";
import * as sluice from "../index.js";
import { cacheDir } from "../util/cache-dir.js";

export interface Source {
  /** Absolute, with links resolved. */
  readonly path: string;
  readonly text: string;
  /** The compiled code. Absent for JSON and CommonJS, which Node runs as they are. */
  code?: string;
  /** The local files that it imports, by specifier. */
  readonly imports: Map<string, Source>;
}

const OPTIONS: JitiOptions = { interopDefault: false, moduleCache: false, fsCache: false };
const LOCAL_IMPORT = /\b(?:jitiImport|require)\(\s*(["'`])((?:[./#]|file:).*?)\1/g;

/** Whether Node is open to a debugger, as under `--inspect-brk`. */
export const isInspected = (): boolean => inspectorUrl() !== undefined;

/** One set of modules. Files that share an import share its instance; another set reads them afresh. */
export class Modules {
  readonly #sources = new Map<string, Source>();
  readonly #started: ModuleCache = {};
  readonly #exports = new Map<Source, Promise<unknown>>();
  readonly #compiler: Jiti;

  constructor(private readonly sourceMaps = isInspected()) {
    // A hit spares loading Babel. jiti's default folder is under /tmp, where other users could plant code.
    this.#compiler = createJiti(import.meta.url, {
      ...OPTIONS,
      // The cache puts a stamp after the source map's comment, and V8 then ignores the map.
      fsCache: !sourceMaps && join(cacheDir(process.env), "compiled"),
    });
  }

  /** Reads and compiles `file` and all the local files that it imports, and runs none of them. */
  read(file: string): Source {
    const path = realpathSync(file);
    const known = this.#sources.get(path);
    if (known) return known;
    const text = new TextDecoder().decode(readFileSync(path)).replaceAll("\r\n", "\n");
    const source: Source = { path, text, imports: new Map() };
    this.#sources.set(path, source);
    if (!/\.[cm]?[jt]s$/.test(path)) return source;

    const ts = path.endsWith("ts");
    const babel = {
      comments: false,
      ...(this.sourceMaps && { sourceMaps: "inline", sourceFileName: pathToFileURL(path).href }),
    };
    const code = this.#compiler.transform({ source: text, filename: path, ts, async: true, babel });
    if (!/\.c?js$/.test(path) || /__esModule|__JITI_ERROR__|await jitiImport\(/.test(code))
      source.code = code;
    const resolver = createJiti(path, OPTIONS);
    for (const [, , specifier = ""] of code.matchAll(LOCAL_IMPORT)) {
      // An import that does not resolve fails when it runs, if it ever does.
      const url = resolver.esmResolve(specifier, { try: true });
      if (url) source.imports.set(specifier, this.read(fileURLToPath(url)));
    }
    return source;
  }

  /** Runs `source`, once, and resolves to its exports. */
  run(source: Source, importers: readonly Source[] = []): Promise<unknown> {
    // In a cycle, waiting for the module to finish would be waiting for ourselves.
    if (importers.includes(source)) return Promise.resolve(this.#started[source.path]?.exports);
    let exports = this.#exports.get(source);
    if (!exports) this.#exports.set(source, (exports = this.#evaluate(source, [...importers, source])));
    return exports;
  }

  async #evaluate({ path, text, code, imports }: Source, importers: readonly Source[]): Promise<unknown> {
    const virtualModules = { "kube-sluice": sluice };
    for (const [specifier, imported] of imports) {
      if (imported.code === undefined) continue;
      Object.defineProperty(virtualModules, specifier, { get: () => this.run(imported, importers) });
    }
    const compiled = code === undefined ? {} : { transform: () => ({ code }) };
    const jiti = createJiti(path, { ...OPTIONS, ...compiled, virtualModules });
    return await jiti.evalModule(text, {
      filename: path,
      async: true,
      forceTranspile: true,
      cache: this.#started,
    });
  }
}

/** `source` and all that it imports, in an order that depends on their text alone. */
export function closureOf(source: Source): Source[] {
  const found = new Set([source]);
  for (const { imports } of found) for (const imported of imports.values()) found.add(imported);
  return [...found];
}
