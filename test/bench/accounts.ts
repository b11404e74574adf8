// A nats-server with an account for each team, set up as an administrator would with a teams file.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startNats } from "../../infra/local/nats.js";
import { sluiceCommand } from "./contenders/index.js";
import type { Trial } from "./trial.js";

/** A team's member is the ServiceAccount of its name in the namespace "default". */
export async function startAccounts(trial: Trial, teams: string[], storage: string) {
  const { dir } = trial;
  const command = await sluiceCommand(trial.contender);
  const entries = teams.map((name) => ({ name, serviceAccount: `default/${name}`, storage }));
  writeFileSync(join(dir, "teams.yaml"), JSON.stringify({ teams: entries }));
  execFileSync(process.execPath, [command, "accounts", join(dir, "teams.yaml"), "--out", dir]);
  const [storeDir, configFile] = [join(dir, "store"), join(dir, "nats.conf")];
  writeFileSync(configFile, `jetstream { store_dir: "${storeDir}" }\ninclude ./accounts.conf\n`);
  const nats = await startNats({ storeDir, configFile, jetstream: false, monitor: true });
  trial.adopt(nats);

  return {
    nats,
    /** The file with the key of a team's workers. */
    keyFile: (team: string) => join(dir, "workers", `${team}.nk`),
    /** Returns the id of the process. */
    startForwarder(KUBECONFIG = trial.stage.plane.kubeconfig): number {
      const args = [command, "forward", "--teams", join(dir, "forwarder", "teams.yaml")];
      return trial.spawn("forwarder", args, { NATS_URL: nats.url, KUBECONFIG }).pid!;
    },
  };
}
