// Type-checks every `ts` block of the manual, in one run of tsc, against the package as last built.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect, it } from "vitest";
import { type Block, blocksOf, PAGES, patched, read, ROOT } from "../docs/pages.js";
import { tempDir } from "../support/index.js";

const GIVENS = "test/docs/givens.ts";
const WEBSITE = "functions/website/index.ts";

const compilerOptions = {
  strict: true,
  noUncheckedIndexedAccess: true,
  verbatimModuleSyntax: true,
  noEmit: true,
  skipLibCheck: true,
  module: "nodenext",
  moduleDetection: "force",
  lib: ["es2023"],
  types: ["node"],
  typeRoots: [join(ROOT, "node_modules/@types")],
  paths: {
    "kube-sluice": [join(ROOT, "dist/shared/index.d.ts")],
    "kube-sluice/testing": [join(ROOT, "dist/shared/testing/index.d.ts")],
  },
};

/** A block is a module, some options of `defineKind` or of `defineFunction`, or a part of a function's body. */
function asModule({ code }: Block): string {
  if (/^(import|export) /m.test(code)) return code;
  if (/^spec: /.test(code)) return `defineKind({ apiVersion: "example.com/v1", kind: "Example", ${code} });`;
  if (/^\w+: /.test(code)) return `defineFunction({ name: "example", for: Widget, reconcile, ${code} });`;
  return `async function example() { ${code} }`;
}

function globals(): string {
  const exported = read(GIVENS).matchAll(
    /^export (?:\{(.*)\}|(?:declare )?(?:const|function|class) (\w+))/gm,
  );
  const names = [...exported].flatMap(([, list, name]) => name ?? list!.match(/\w+(?=,| $)/g)!);
  const lines = names.map((name) => `const ${name}: typeof givens.${name};`);
  return `import type * as givens from "./${GIVENS.replace(/ts$/, "js")}";\ndeclare global {\n${lines.join("\n")}\n}`;
}

it("has only TypeScript that compiles", async () => {
  const files: Record<string, string> = {
    "package.json": '{ "type": "module" }',
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "globals.ts": globals(),
    [GIVENS]: read(GIVENS),
    [WEBSITE]: read(WEBSITE),
    // The files that examples import, and those that the tutorial edits.
    "docs/website.ts": `export { default, Website } from "../${WEBSITE.replace(/ts$/, "js")}";`,
    "docs/kinds.ts": `export { Certificate } from "../${GIVENS.replace(/ts$/, "js")}";`,
    "docs/greeting.ts": read("infra/template/greeting.ts"),
    "docs/greeting.test.ts": read("infra/template/greeting.test.ts"),
  };
  for (const page of PAGES) {
    for (const block of blocksOf(read(page))) {
      const edited = `docs/${block.file}`;
      if (block.file && block.language === "diff") files[edited] = patched(files[edited]!, block.code);
      else if (block.file) files[edited] += block.code;
      // The padding makes an error name the line of the page.
      else if (block.language === "ts")
        files[`${page}.${block.line}.ts`] = "\n".repeat(block.line) + asModule(block);
    }
  }
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const errors = await new Promise((resolve) =>
    execFile(process.execPath, [tsc], { cwd: tempDir(files) }, (error, stdout) =>
      resolve(stdout || (error?.message ?? "")),
    ),
  );
  expect(errors).toBe("");
});
