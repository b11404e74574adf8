// `sluice init`: the files of infra/template, a package.json, and a tarball of this very Sluice to depend on.
import { execFile } from "node:child_process";
import { existsSync, lstatSync } from "node:fs";
import { cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { scratchDir } from "../../shared/util/scratch.js";
import { shellLine } from "../local/dev/shell.js";

const require = createRequire(import.meta.url);
const ROOT = dirname(require.resolve("kube-sluice/package.json"));
const OWN = require("kube-sluice/package.json") as {
  version: string;
  files: string[];
  engines: object;
  dependencies: { jiti: string };
};
const TARBALL = `kube-sluice-${OWN.version}.tgz`;

/** A new repository often has these, and the project works with any. */
const OPTIONAL = ["README.md", ".gitignore"];

const PACKAGE = {
  private: true,
  type: "module",
  engines: OWN.engines,
  scripts: {
    dev: "sluice dev greeting.ts --apply sample.yaml",
    test: "jiti greeting.test.ts",
    replay: "sluice replay --sealed",
    diff: "sluice diff greeting.ts",
    manifests: "sluice manifests greeting.ts",
  },
  dependencies: { "kube-sluice": `file:vendor/${TARBALL}` },
  devDependencies: { jiti: OWN.dependencies.jiti },
};

export async function init(dir = "."): Promise<void> {
  if (dir === "") throw new UsageError("the directory's name is empty");
  const files = new Map<string, string | Buffer>([["package.json", `${JSON.stringify(PACKAGE, null, 2)}\n`]]);
  const template = join(ROOT, "infra/template");
  // npm leaves a .gitignore out of a package, so "_" stands for the dot.
  for (const name of await readdir(template))
    files.set(name.replace(/^_/, "."), await readFile(join(template, name)));

  const vendored = `vendor/${TARBALL}`;
  const present = [...files.keys(), vendored].filter((name) => isTaken(dir, name));
  const clashes = present.filter((name) => !OPTIONAL.includes(name));
  if (clashes.length > 0)
    throw new UsageError(
      `${dir} already has ${clashes.join(", ")}, so nothing was written; name a new directory`,
    );
  for (const name of present) files.delete(name);
  files.set(vendored, await pack());

  await mkdir(join(dir, "vendor"), { recursive: true });
  for (const [name, content] of files) await writeFile(join(dir, name), content, { flag: "wx" });
  const steps = [...(dir === "." ? [] : [shellLine(["cd", dir])]), "npm install", "npm test", "npm run dev"];
  process.stdout.write(
    `Wrote ${[...files.keys()].join(", ")}.\n` +
      present.map((name) => `Kept your ${name}.\n`).join("") +
      `Next:\n\n${steps.map((step) => `  ${step}\n`).join("")}`,
  );
}

function isTaken(dir: string, name: string): boolean {
  try {
    return Boolean(lstatSync(join(dir, name)));
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT") return false;
    const reason = code === "ENOTDIR" ? "a file is in the place of a directory" : messageOf(cause);
    throw new UsageError(`cannot write ${join(dir, name)}: ${reason}`, { cause });
  }
}

/** Packs a copy that has no scripts: npm would run "prepare", which builds from a source that may not be here. */
async function pack(): Promise<Buffer> {
  const scratch = await scratchDir(join(tmpdir(), "sluice-init-"));
  const { path } = scratch;
  try {
    for (const name of [...OWN.files, "README.md", "LICENSE"])
      if (existsSync(join(ROOT, name))) await cp(join(ROOT, name), join(path, name), { recursive: true });
    const manifest = { ...OWN, scripts: undefined, devDependencies: undefined };
    await writeFile(join(path, "package.json"), JSON.stringify(manifest, null, 2));
    const args = [
      "pack",
      path,
      "--pack-destination",
      path,
      "--offline",
      "--no-update-notifier",
      "--loglevel=error",
    ];
    await promisify(execFile)("npm", args, { cwd: path }).catch((cause: NodeJS.ErrnoException) => {
      const reason = cause.code === "ENOENT" ? "npm is not on the PATH" : messageOf(cause);
      throw new Error(`cannot pack Sluice for the project: ${reason}`, { cause });
    });
    return await readFile(join(path, TARBALL));
  } finally {
    await scratch.remove();
  }
}
