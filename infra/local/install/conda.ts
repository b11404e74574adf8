// Kubernetes' programs from conda-forge, whose builds are static and so run outside their environment.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { chosenVersion, type Job, onPath, type Program, PROGRAMS, type Route, run } from "./programs.js";

const CLIENTS = ["micromamba", "mamba", "conda"];
/** What follows "kubernetes-" in the name of a program's package. */
const PACKAGES: Partial<Record<Program, string>> = { kubectl: "client", helm: "helm" };

/** Installs `packages` inside `dir`, and resolves to the folder that holds their programs. */
export async function condaCreate(
  packages: string[],
  { dir, env, signal }: Omit<Job, "progress">,
): Promise<string> {
  const client = CLIENTS.flatMap((name) => onPath(name, env)).find((path) => existsSync(path));
  if (!client) throw new Error(`none of ${CLIENTS.join(", ")} is installed`);
  const prefix = join(dir, "env");
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await run(client, ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...packages], {
    // A package cache of its own: the user's is left as it was, and two installs share no lock.
    env: { ...env, CONDA_PKGS_DIRS: join(dir, "packages"), CONDA_REGISTER_ENVS: "false" },
    signal,
  });
  return join(prefix, "bin");
}

export const conda: Route = {
  name: "conda-forge",
  offers: ["kube-apiserver", "kube-controller-manager", "kubectl", "helm"],
  fetch(programs, job) {
    const packages = programs.map((name) => {
      const chosen = chosenVersion(name, job.env);
      const versions = chosen ? `=${chosen}` : `>=${PROGRAMS[name]}`;
      return `kubernetes-${PACKAGES[name] ?? "server"}${versions}`;
    });
    return condaCreate([...new Set(packages)], job);
  },
};
