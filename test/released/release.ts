// Builds the released commit from git, so that its code can run beside this checkout's.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { cacheDir } from "../../shared/util/cache-dir.js";
import { ROOT } from "../support/process.js";

export const RELEASED_COMMIT = "683019413a8a5522d1321a84789487fceb6e84da";

const MAIN = "dist/infra/cli/main.js";

function run(cwd: string, command: string, ...args: string[]): Promise<unknown> {
  // `npm run` exports settings, such as its prefix, that would point a nested npm back at the checkout.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name)),
  );
  return promisify(execFile)(command, args, { cwd, env });
}

/** Resolves to the path of the release's `sluice` command. The build has its own dependencies, and is cached. */
export async function buildRelease(): Promise<string> {
  const cache = cacheDir(process.env);
  const built = join(cache, `release-${RELEASED_COMMIT}`);
  if (existsSync(join(built, MAIN))) return join(built, MAIN);

  await run(ROOT, "git", "cat-file", "-e", `${RELEASED_COMMIT}^{commit}`).catch(() => {
    throw new Error(
      `git cannot find the released commit ${RELEASED_COMMIT.slice(0, 7)} here: ` +
        "use a full clone, or run `git fetch --unshallow` in a shallow one",
    );
  });
  console.log(`Building the release in ${built} ...`);
  await mkdir(cache, { recursive: true });
  // It gets its final name last, so an interrupted build is never taken for a whole one.
  const draft = await mkdtemp(`${built}-`);
  try {
    const archive = join(draft, "source.tar");
    await run(ROOT, "git", "archive", `--output=${archive}`, RELEASED_COMMIT);
    await run(draft, "tar", "-xf", archive);
    await run(draft, process.execPath, "infra/setup.mjs");
    await rename(draft, built);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
  return join(built, MAIN);
}
