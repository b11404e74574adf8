import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, it, vi } from "vitest";
import { TerminalError, UsageError } from "../../shared/api/errors.js";
import { loadFunctions } from "../../shared/loader/load.js";

const root = realpathSync(mkdtempSync(join(tmpdir(), "sluice-load-")));
vi.stubEnv("SLUICE_CACHE_DIR", root);
afterAll(() => rmSync(root, { recursive: true }));

/** Writes the files to a new folder, and returns their paths. */
function write(files: Record<string, string>, folder = mkdtempSync(join(root, "a (b) "))) {
  return Object.entries(files).map(([name, text]) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  });
}
const load = (files: Record<string, string>) => loadFunctions(write(files).slice(0, 1));
const IMPORT = 'import { defineFunction } from "kube-sluice";\n';
const define = (body = "", more = 'name: "a"') =>
  `defineFunction({ for: { apiVersion: "v1", kind: "Pod" }, ${more}, async reconcile() { ${body} } })`;
const file = (body?: string, more?: string) => `${IMPORT}export default ${define(body, more)};\n`;
const run = async (files: Record<string, string>) =>
  (await load(files)).functions[0]!.fn.reconcile({} as any, {} as any);
const revisionOf = async (files: Record<string, string>) => (await load(files)).functions[0]!.revision;

describe("loading", () => {
  it.each(["ts", "mts", "js", "mjs"])(
    "gives .%s files the running copy of the library, even beside another",
    async (ext) => {
      const running = run({
        [`f.${ext}`]: `import { fail } from "./lib/fail.${ext}";\n${file("fail()")}`,
        [`lib/fail.${ext}`]:
          'import { TerminalError } from "kube-sluice"; export function fail() { throw new TerminalError("no"); }',
        "package.json": '{ "type": "module" }',
        "node_modules/kube-sluice/index.js":
          "exports.TerminalError = Error; exports.defineFunction = () => 0;",
      });
      await expect(running).rejects.toBeInstanceOf(TerminalError);
    },
  );

  it("supports packages, JSON, CommonJS, cycles, live bindings, top-level await and import()", async () => {
    const result = await run({
      "f.ts": `import pkg from "pkg"; import json from "./a.json" with { type: "json" }; import common from "./common.js";
        import { count, bump } from "./cycle.js"; import { sep } from "node:path";
        export const early = await Promise.resolve(5);
        ${file('bump(); return [pkg, json.a, common, count, (await import("./lazy.js")).default, sep]')}`,
      "node_modules/pkg/index.js": "module.exports = 1;",
      "a.json": '{ "a": 2 }',
      "common.js": 'module.exports = require("./three.cjs");',
      "three.cjs": "module.exports = 3;",
      "cycle.ts":
        'import { early } from "./f.js"; export let count = 0; export function bump() { count += early - 1; }',
      "lazy.ts": "export default 5 as number;",
    });
    expect(result).toEqual([1, 2, 3, 4, 5, "/"]);
  });

  it("takes arrays, runs a shared import once, and lists each source once", async () => {
    const paths = write({
      "a.ts": `import kind from "./kind.js";${IMPORT}export default [${define("", 'name: "a", for: kind')}, ${define("", 'name: "b"')}];`,
      "c.mjs": `import kind from "./kind.ts";${file("", 'name: "c", for: kind')}`,
      "kind.ts": 'export default { apiVersion: "v1", kind: "Node" };',
    });
    const { functions, sources } = await loadFunctions([paths[0]!, paths[1]!, paths[0]!]);
    expect(functions.map(({ fn }) => fn.name)).toEqual(["a", "b", "c"]);
    expect(functions[0]!.fn.for).toBe(functions[2]!.fn.for);
    expect(sources.toSorted()).toEqual(paths);
  });

  it("points stack traces at the lines of the TypeScript", async () => {
    const text = `interface A {\n  a: 1;\n}\n/* a\n comment */\nenum B { b }\n${file('\nthrow new Error("here");')}`;
    const error: any = await run({ "f.ts": text }).catch((thrown) => thrown);
    expect(error.stack.split("\n")[1]).toMatch(/f\.ts:9:/);
  });
});

describe("the revision", () => {
  const files = {
    "f.ts": `import "./a.js";\n${file('await import("./lazy.js")')}`,
    "a.ts": 'export * from "./b.mjs";',
    "b.mjs": "export const b = 1;",
    "lazy.ts": "",
  };

  it("is the same wherever the files sit and however their lines end", async () => {
    const windows = `\ufeff${files["f.ts"].replaceAll("\n", "\r\n")}`;
    expect(await revisionOf(files)).toMatch(/^[\w-]{16}$/);
    expect(await revisionOf({ ...files, "f.ts": windows, "unused.ts": "" })).toBe(await revisionOf(files));
  });

  it.each(Object.entries(files))("changes when %s is saved again", async (name, text) => {
    const [entry] = write(files);
    const before = await loadFunctions([entry!]);
    write({ [name]: `${text}\nexport const more = 1;` }, dirname(entry!));
    expect((await loadFunctions([entry!])).functions[0]!.revision).not.toBe(before.functions[0]!.revision);
  });

  it("follows `version` alone, if there is one", async () => {
    const versioned = (body: string, version: string) =>
      revisionOf({ "f.ts": file(body, `name: "a", version: "${version}"`) });
    expect(await versioned("1", "v1")).toBe(await versioned("2", "v1"));
    expect(await versioned("1", "v1")).not.toBe(await versioned("1", "v2"));
  });
});

describe("a file that cannot be loaded", () => {
  async function refusal(loading: Promise<unknown>) {
    const error: any = await loading.catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).not.toMatch(/\p{Cc}/u);
    return error.message;
  }

  it.each([
    [{ "f.ts": "\n\nconst = 1;" }, /syntax error at .*f\.ts:3: Unexpected token$/],
    [{ "f.js": "\nconst a: number = 1;" }, /syntax error at .*f\.js:2: /],
    [{ "f.ts": 'import "./b.mjs";', "b.mjs": "\nexport {" }, /syntax error at .*b\.mjs:2: /],
    [{ "f.ts": '\nimport "./gone.js";' }, /Cannot find module '\.\/gone\.js' \(at .*f\.ts:2\)$/],
    [{ "f.mjs": 'import "not-installed";' }, /Cannot find module 'not-installed'/],
    [{ "f.ts": '\nthrow new Error("two\\nlines\\u001b[2J");' }, /two lines \(at .*f\.ts:2\)$/],
    [{ "f.ts": 'throw "text";' }, /: text$/],
    [{ "f.ts": file("", 'name: "A"') }, /name must be a DNS label.*f\.ts:2\)$/],
    [{ "f.ts": `${IMPORT}export const a = ${define()};` }, /no default export/],
    [{ "f.js": "" }, /no default export/],
    [
      { "f.ts": 'export default { name: "a", reconcile() {} };' },
      /its default export did not come from defineFunction/,
    ],
    [{ "f.ts": `${IMPORT}export default [${define()}, null];` }, /item 1 of its default export/],
    [{ "f.ts": "export default [];" }, /empty array/],
    [{ "f.yaml": "a: 1" }, /ends in \.ts, \.mts, \.js or \.mjs/],
  ])("is refused in one line: %#", async (files, message) =>
    expect(await refusal(load(files))).toMatch(message),
  );

  it("is named if it is missing or a directory", async () => {
    expect(await refusal(loadFunctions(["gone.ts"]))).toBe("cannot load gone.ts: no such file");
    expect(await refusal(loadFunctions([root]))).toContain("is a directory");
  });

  it("is named with the other file that has a function of the same name", async () => {
    expect(await refusal(loadFunctions(write({ "a.ts": file(), "b.ts": file() })))).toMatch(
      /b\.ts: a function named "a" is already defined in .*a\.ts$/,
    );
  });
});
