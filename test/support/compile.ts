// Type-checks files as a user's project would, against the package as last built.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { tempDir } from "./cleanup.js";
import { ROOT } from "./process.js";

const COMPILER_OPTIONS = {
  strict: true,
  noUncheckedIndexedAccess: true,
  noUnusedLocals: true,
  verbatimModuleSyntax: true,
  declaration: true,
  noEmit: true,
  skipLibCheck: true,
  module: "nodenext",
  lib: ["es2023"],
  types: [],
  paths: { "kube-sluice": [join(ROOT, "dist/shared/index.d.ts")] },
};

/** Resolves to what strict `tsc` finds wrong; "" if nothing. */
export function typeErrors(files: Record<string, string>): Promise<string> {
  const cwd = tempDir({
    ...files,
    "package.json": '{ "type": "module" }',
    "tsconfig.json": JSON.stringify({ compilerOptions: COMPILER_OPTIONS }),
  });
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  return new Promise((resolve) =>
    execFile(process.execPath, [tsc], { cwd }, (error, stdout) => resolve(stdout || (error?.message ?? ""))),
  );
}
