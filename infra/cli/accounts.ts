// `sluice accounts`: from a teams file to NATS accounts, their keys, and a teams file that uses those keys.
import { existsSync, mkdirSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { stringify } from "yaml";
import { readTeamsText } from "../../functions/authorizer/teams/file.js";
import { bytesOf, parseTeams, type TeamFields } from "../../functions/authorizer/teams/format.js";
import { type Access, accessOf } from "../../functions/authorizer/teams/login.js";
import { messageOf, UsageError } from "../../shared/api/errors.js";
import { newSeed, publicKeyOf, seedIn } from "../../shared/adapters/nats/nkeys.js";
import { oneLine } from "../../shared/util/terminal.js";
import { type Account, accountsConfig, accountsIn, type User } from "../accounts/config.js";
import { createSecret, HEADER, refuseForeign, replace } from "../accounts/output.js";
import { shellLine } from "../local/dev/shell.js";

export interface AccountsFlags {
  out: string;
}

const DEFAULT_STORAGE = 2 ** 30;

interface Plan {
  account: Required<Account>;
  /** The team as the forwarder is to read it. */
  entry: TeamFields;
  newKeys: [path: string, seed: string][];
}

export async function accounts(file: string, { out }: AccountsFlags): Promise<void> {
  if (out.trim() === "") throw new UsageError("--out needs the path of a folder");
  const [configFile, teamsFile] = [join(out, "accounts.conf"), join(out, "forwarder", "teams.yaml")];
  const teams = parseTeams(file, await readTeamsText(file));
  // Only logins matter here, so any URL will do for a team that has none.
  const plans = teams.map((team) => planFor(accessOf(team, file, { url: "nats" }), out));
  const owners = new Map<string, string>();
  for (const [index, team] of teams.entries()) {
    const { forwarder, worker } = plans[index]!.account;
    for (const user of [forwarder, worker]) {
      const id = "nkey" in user ? user.nkey : user.user;
      if (owners.has(id)) throw team.fault(`it has the same NATS login as team ${owners.get(id)}`, "nats");
      owners.set(id, team.name);
    }
  }

  let removed: Account[];
  try {
    if (existsSync(teamsFile) && realpathSync(teamsFile) === realpathSync(file))
      throw new UsageError(`${file} is this command's output: give it the teams file that you wrote`);
    for (const path of [configFile, teamsFile]) refuseForeign(path);
    removed = removedAccounts(configFile, out, plans, new Set(owners.keys()));
    mkdirSync(out, { recursive: true });
    // Keys first, so that whatever interrupts this, no file names a key that is not there.
    for (const [path, seed] of plans.flatMap(({ newKeys }) => newKeys)) createSecret(path, `${seed}\n`);
    const all = plans.map(({ account }) => account);
    const hasPassword = all.some(({ forwarder }) => "password" in forwarder);
    replace(configFile, HEADER + accountsConfig([...all, ...removed]), hasPassword ? 0o600 : 0o644);
    replace(teamsFile, HEADER + stringify({ version: 1, teams: plans.map(({ entry }) => entry) }), 0o600);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    throw new UsageError(`cannot write to ${out}: ${messageOf(error)}`, { cause: error });
  }
  process.stdout.write(report(plans, removed, out, configFile, teamsFile));
}

/**
 * A removed team keeps its account, closed to its workers. The forwarder can then empty it, and the team can return:
 * nats-server leaves the streams of an account that a reload removed and another restored deaf until it restarts.
 */
function removedAccounts(configFile: string, out: string, plans: Plan[], logins: Set<string>): Account[] {
  return accountsIn(existsSync(configFile) ? readFileSync(configFile, "utf8") : "")
    .filter(({ name }) => !plans.some(({ account }) => account.name === name))
    .filter(({ name }) => existsSync(join(out, "workers", `${name}.nk`)))
    .map((account) => {
      const path = join(out, "forwarder", `${account.name}.nk`);
      const nkey = existsSync(path) && publicKeyOf(seedIn(path));
      return nkey && !logins.has(nkey) ? { ...account, forwarder: { nkey } } : account;
    });
}

function planFor({ team, nats, login }: Access, out: string): Plan {
  const { fault, ...fields } = team;
  const newKeys: Plan["newKeys"] = [];
  const userOf = (seed: string, path: string | undefined): User => {
    try {
      return { nkey: publicKeyOf(seed) };
    } catch {
      throw fault(`the seed in ${path} is damaged`);
    }
  };
  const keyIn = (folder: string): User => {
    const path = join(out, folder, `${team.name}.nk`);
    if (existsSync(path)) return userOf(seedIn(path), path);
    const seed = newSeed();
    newKeys.push([path, seed]);
    return userOf(seed, path);
  };

  // The written file is in another folder, where only its neighbours keep relative paths.
  const written = { ...team.nats };
  for (const key of ["credsFile", "nkeyFile", "caFile", "certFile", "keyFile"] as const) {
    const path = nats[key];
    if (path) written[key] = dirname(path) === resolve(out, "forwarder") ? basename(path) : path;
  }

  let forwarder: User;
  if (login.by === "token")
    throw fault("a token cannot choose an account: use user:password@, or no login", "nats");
  else if (login.by === "password") forwarder = { user: login.user, password: login.password };
  else if (login.by === "nkey") forwarder = userOf(login.seed, nats.credsFile ?? nats.nkeyFile);
  else {
    forwarder = keyIn("forwarder");
    written.nkeyFile = `${team.name}.nk`;
  }
  const storageBytes = bytesOf(team.storage ?? "") ?? DEFAULT_STORAGE;
  return {
    account: { name: team.name, storageBytes, forwarder, worker: keyIn("workers") },
    entry: { ...fields, nats: written },
    newKeys,
  };
}

function report(
  plans: Plan[],
  removed: Account[],
  out: string,
  configFile: string,
  teamsFile: string,
): string {
  const workers = join(out, "workers");
  const names = plans.map(({ account }) => account.name);
  const added = plans.filter(({ newKeys }) => newKeys.length > 0).map(({ account }) => account.name);
  const all = [...plans.map(({ account }) => account), ...removed];
  const mebibytes = Math.ceil(all.reduce((sum, { storageBytes }) => sum + storageBytes, 0) / 2 ** 20);
  return [
    `Wrote ${names.length} account${names.length === 1 ? "" : "s"} to ${configFile}. JetStream must have room for ${mebibytes} MiB.`,
    added.length > 0 ? `New keys: ${added.join(", ")}.` : "No key has changed.",
    ...(removed.length > 0
      ? [
          oneLine(
            `Shut out: ${removed.map(({ name }) => name).join(", ")}. Each keeps its account until its key is deleted from ${workers}.`,
          ),
        ]
      : []),
    "",
    "Next:",
    "  1. Put accounts.conf beside nats-server's configuration, and have both of these there:",
    "       jetstream { store_dir: ... }   # not the --jetstream flag, which a reload forgets",
    "       include ./accounts.conf",
    "     Start nats-server, or send it SIGHUP if it is running.",
    "  2. Start the forwarder. One that is running follows the file.",
    `       ${shellLine(["sluice", "forward", "--teams", teamsFile])}`,
    "  3. Give each team its own key, and no other:",
    `       ${shellLine(["sluice", "run", "--nats-nkey", join(workers, `${names[0] ?? "TEAM"}.nk`)])} FILE...`,
    "",
  ].join("\n");
}
