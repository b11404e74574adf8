// A PostgreSQL server of a test's own, on loopback.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { condaCreate } from "../../infra/local/install/conda.js";
import { onPath } from "../../infra/local/install/programs.js";
import { spawnTied } from "../../infra/local/leftovers.js";
import { freePort, LOOPBACK } from "../../infra/local/server.js";
import { cleanup, showOnFailure, tempDir } from "./cleanup.js";
import { eventually } from "./wait.js";

const DEBIAN = "/usr/lib/postgresql";
/** PostgreSQL refuses to run as root. */
const NOBODY = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

/** The folder of the server's programs: Debian's, one on PATH, or else a new install from conda-forge. */
async function findPostgres(): Promise<string> {
  const debian = existsSync(DEBIAN)
    ? readdirSync(DEBIAN).map((name) => join(DEBIAN, name, "bin/initdb"))
    : [];
  const installed = [...debian, ...onPath("initdb", process.env)]
    .filter((path) => existsSync(path))
    .map((path) => dirname(realpathSync(path)))
    .find((bin) => existsSync(join(bin, "postgres")));
  if (installed && !process.env.TEST_POSTGRES_FROM_CONDA) return installed;
  // Not into Sluice's cache: under root's home folder, no other user could run the programs.
  const dir = tempDir();
  chmodSync(dir, 0o755);
  return condaCreate(["postgresql"], { dir, env: process.env }).catch((cause) => {
    throw new Error(`Install PostgreSQL 13 or later. conda-forge did not work: ${cause.message}`, { cause });
  });
}

export async function startPostgres() {
  const [bin, port, dir] = [await findPostgres(), await freePort(), tempDir({ password: "superuser" })];
  if (NOBODY) for (const path of [dir, join(dir, "password")]) chownSync(path, NOBODY.uid, NOBODY.gid);
  const options = { ...NOBODY, cwd: dir, env: { LC_ALL: "C" } };
  const initdb = ["-D", "data", "-U", "postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"];
  await promisify(execFile)(join(bin, "initdb"), initdb, options);

  const settings = [
    `listen_addresses=${LOOPBACK}`,
    `port=${port}`,
    "unix_socket_directories=",
    "fsync=off",
    "log_connections=on",
    "log_statement=all",
  ].flatMap((setting) => ["-c", setting]);
  let stop = async () => {};

  const self = {
    host: LOOPBACK,
    port,
    /** Every connection and statement, across restarts. */
    log: "",
    async start() {
      const from = self.log.length;
      const child = spawnTied(join(bin, "postgres"), ["-D", "data", ...settings], {
        ...options,
        stdio: ["ignore", "ignore", "pipe"],
      });
      child.stderr!.setEncoding("utf8").on("data", (text) => (self.log += text));
      const closed = once(child, "close");
      // SIGINT ends the open sessions, where SIGTERM would wait for them.
      stop = async () => void (child.kill("SIGINT"), await closed);
      await eventually(() => self.log.includes("ready to accept connections", from));
    },
    stop: () => stop(),
    /** Runs `text` on a connection of its own, as the superuser unless `login` says otherwise. */
    async query(text: string, login: pg.ClientConfig = {}): Promise<any[]> {
      const superuser = { user: "postgres", password: "superuser", database: "postgres" };
      const client = new pg.Client({ ...superuser, ...login, host: LOOPBACK, port, ssl: false });
      await client.connect();
      return (await client.query(text).finally(() => client.end())).rows;
    },
  };
  cleanup(self.stop);
  showOnFailure("postgres", () => self.log.slice(-3000));
  await self.start();
  return self;
}
