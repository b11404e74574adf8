// Finds the programs of a local cluster, and installs those that are missing into a cache folder.
// A program enters the cache by one rename, after it has been seen to run. So an interrupted install leaves no
// half of a file, and two installs at once need no lock.
import { existsSync } from "node:fs";
import { mkdir, realpath, rename } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { cacheDir } from "../../../shared/util/cache-dir.js";
import { messageOf } from "../../../shared/api/errors.js";
import { scratchDir } from "../../../shared/util/scratch.js";
import { conda } from "./conda.js";
import { debian } from "./debian.js";
import {
  chosenVersion,
  isUsable,
  type Job,
  natsVersion,
  onPath,
  type Program,
  PROGRAMS,
  type Route,
} from "./programs.js";
import { releases } from "./releases.js";

export type { Program };

export interface FindOptions extends Partial<Omit<Job, "dir">> {
  routes?: Route[];
}

/** The path of each of `programs`: from PATH, KUBEBUILDER_ASSETS or the cache, else newly installed. */
export async function findPrograms<P extends Program>(
  programs: readonly P[],
  {
    env = process.env,
    routes = [conda, debian, ...releases()],
    progress = (message) => void process.stderr.write(`${message}\n`),
    signal,
  }: FindOptions = {},
): Promise<Record<P, string>> {
  const bin = join(cacheDir(env), `${process.platform}-${process.arch}`);
  // Each version has a folder, so that a cache with an earlier default gets the current one.
  const cached = (name: Program): string => {
    const version = name === "nats-server" ? natsVersion(env) : chosenVersion(name, env);
    return join(bin, version ? `${name}-${version}` : "", name);
  };
  const found = {} as Record<P, string>;
  const missing = (): P[] => programs.filter((name) => !found[name]);

  await Promise.all(
    programs.map(async (name) => {
      const assets = env.KUBEBUILDER_ASSETS ? [resolve(env.KUBEBUILDER_ASSETS, name)] : [];
      for (const path of [...onPath(name, env), ...assets, cached(name)]) {
        if (existsSync(path) && (await isUsable(name, path, env))) return void (found[name] = path);
      }
    }),
  );

  const failures: string[] = [];
  for (const route of routes) {
    const wanted = missing().filter((name) => route.offers.includes(name));
    if (wanted.length === 0) continue;
    progress(`Getting ${wanted.join(", ")} from ${route.name}, into ${bin} ...`);
    let scratch;
    try {
      await mkdir(bin, { recursive: true });
      scratch = await scratchDir(join(bin, ".install-"));
      const folder = await route.fetch(wanted, { dir: scratch.path, env, signal, progress });
      for (const name of wanted) {
        if (!(await isUsable(name, join(folder, name), env))) {
          throw new Error(`its ${name} is of the wrong version or does not run here`);
        }
        await mkdir(dirname(cached(name)), { recursive: true });
        await rename(await realpath(join(folder, name)), cached(name));
        found[name] = cached(name);
      }
    } catch (error) {
      signal?.throwIfAborted();
      failures.push(`\n  ${route.name}: ${messageOf(error)}`);
    } finally {
      await scratch?.remove();
    }
  }

  if (missing().length === 0) return found;
  const needs = missing().map(
    (name) => `${name} ${chosenVersion(name, env) ?? `${PROGRAMS[name]} or later`}`,
  );
  throw new Error(
    `Install ${needs.join(", ")} on PATH or in KUBEBUILDER_ASSETS. No download worked:${failures.join("")}`,
  );
}
