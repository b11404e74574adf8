// Kubernetes' programs from conda-forge, whose builds are static and so run outside their environment.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { chosenVersion, onPath, PROGRAMS, type Route, run } from "./programs.js";

const CLIENTS = ["micromamba", "mamba", "conda"];

export const conda: Route = {
  name: "conda-forge",
  offers: ["kube-apiserver", "kube-controller-manager", "kubectl"],
  async fetch(programs, { dir, env, signal }) {
    const client = CLIENTS.flatMap((name) => onPath(name, env)).find((path) => existsSync(path));
    if (!client) throw new Error(`none of ${CLIENTS.join(", ")} is installed`);
    const packages = new Set(
      programs.map((name) => {
        const chosen = chosenVersion(name, env);
        const versions = chosen ? `=${chosen}` : `>=${PROGRAMS[name]}`;
        return `kubernetes-${name === "kubectl" ? "client" : "server"}${versions}`;
      }),
    );
    const prefix = join(dir, "env");
    const channel = ["--override-channels", "--channel", "conda-forge"];
    await run(client, ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...packages], {
      // A package cache of its own: the user's is left as it was, and two installs share no lock.
      env: { ...env, CONDA_PKGS_DIRS: join(dir, "packages"), CONDA_REGISTER_ENVS: "false" },
      signal,
    });
    return join(prefix, "bin");
  },
};
