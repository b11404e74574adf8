// functions/postgres against a real PostgreSQL, and the replay of what it did there.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import pg from "pg";
import { beforeAll, expect, it } from "vitest";
import { Database, identityOf } from "../../functions/postgres/kind.js";
import { crdOf } from "../../shared/api/crd.js";
import { backupOf, restore } from "../support/backup.js";
import { type Action, measure } from "../support/busy.js";
import { admin, eventually, Secret, sluice, system, tempDir, uniqueName } from "../support/index.js";
import { startPostgres } from "../support/postgres.js";

const FUNCTION = "functions/postgres/index.ts";
const OPERATOR_PASSWORD = "password-of-the-operator";

let server: Awaited<ReturnType<typeof startPostgres>>;
let env: Record<string, string>;

beforeAll(async () => {
  [server] = await Promise.all([startPostgres(), admin.installCrd(crdOf(Database))]);
  // No superuser, as with a hosted PostgreSQL.
  await server.query(`CREATE ROLE sluice LOGIN CREATEDB CREATEROLE PASSWORD '${OPERATOR_PASSWORD}'`);
  env = {
    PGHOST: server.host,
    PGPORT: String(server.port),
    PGUSER: "sluice",
    PGPASSWORD: OPERATOR_PASSWORD,
    PGDATABASE: "postgres",
  };
}, 300_000);

/** A Database in `namespace`, as Kubernetes and PostgreSQL see it. */
function database(namespace: string, name: string) {
  const ref = { ...Database, namespace, name };
  const sqlName = identityOf({ metadata: { namespace, name } } as any).name;
  const { apiVersion, kind } = Database;
  return {
    ref,
    sqlName,
    apply: (spec = {}) => admin.apply({ apiVersion, kind, metadata: { namespace, name }, spec }),
    becomes: (reason: string, more = {}) =>
      eventually(async () => {
        const { metadata, status } = await admin.get(ref);
        expect(status.conditions[0]).toMatchObject({
          reason,
          observedGeneration: metadata.generation,
          ...more,
        });
      }),
    secret: async () => admin.get({ ...Secret, namespace, name: (await admin.get(ref)).status.secret }),
    async remove() {
      await admin.delete(ref);
      await eventually(async () => !(await admin.find(ref)));
    },
    async existing() {
      const rows = await server.query(
        `SELECT 'database' AS what FROM pg_database WHERE datname = '${sqlName}'
         UNION ALL SELECT 'role' FROM pg_roles WHERE rolname = '${sqlName}' ORDER BY what`,
      );
      return rows.map(({ what }) => what);
    },
  };
}

function loginOf({ data }: any) {
  return { user: atob(data.username), password: atob(data.password), database: atob(data.database) };
}

/** How many connections the server has had. One of our own comes last, to show that the log is complete. */
async function connections() {
  const marker = uniqueName("marker");
  await server.query(`SELECT '${marker}'`);
  await eventually(() => server.log.includes(marker));
  return server.log.split("connection received").length - 1;
}

it("replays a whole life, and its outage, without touching a database of the same name", async () => {
  const sys = await system();
  const { worker } = await sys.start(FUNCTION, env);
  const orders = database(sys.ns, "orders");
  await orders.apply();
  await orders.becomes("Available");
  const login = loginOf(await orders.secret());
  await server.query("CREATE TABLE items (id int)", login);
  await sys.idle();

  await server.stop();
  await orders.apply({ connectionLimit: 5 });
  // The first run may still meet an idle connection that is closing, and fail in other words.
  await orders.becomes("ServerError", { status: "False", message: expect.stringContaining("ECONNREFUSED") });
  await server.start();
  await orders.becomes("Available");
  const limit = await server.query("SELECT rolconnlimit FROM pg_roles WHERE rolname = current_user", login);
  expect(limit).toEqual([{ rolconnlimit: 5 }]);
  await sys.idle();

  // A client that stays connected does not hold the deletion up.
  const client = new pg.Client({ ...login, host: server.host, port: server.port }).on("error", () => {});
  await client.connect();
  await orders.remove();
  await client.end();
  expect(await orders.existing()).toEqual([]);
  await sys.idle();
  expect(await worker.stop()).toMatchObject({ code: 0 });

  const dir = tempDir();
  const [capture, page] = [join(dir, "life.jsonl.gz"), join(dir, "life.html")];
  const recording = sluice(["record", "--since", "1h", "--out", capture], { NATS_URL: sys.nats.url });
  expect(await recording.exited).toMatchObject({ code: 0 });

  // With the very comment that the recorded deletion looked for, so that only the replay stands in its way.
  const name = pg.escapeIdentifier(orders.sqlName);
  await server.query(/CREATE ROLE "k8s_.*_orders";.*/.exec(server.log)![0].replace("CURRENT_USER", "sluice"));
  await server.query(`CREATE DATABASE ${name} OWNER ${name}`);
  const before = await connections();
  const replay = sluice(["replay", capture, FUNCTION], env);
  const withPage = sluice(["replay", capture, FUNCTION, "--html", page], env);
  for (const command of [replay, withPage]) expect(await command.exited).toMatchObject({ code: 0 });
  expect(await connections()).toBe(before + 1);
  expect(await orders.existing()).toEqual(["database", "role"]);

  expect(replay.stdout).toMatch(
    /=> reconciled[^]*=> failed: cannot reach PostgreSQL: connect ECONNREFUSED[^]*=> reconciled[^]*=> finalized/,
  );
  expect(replay.stdout).toMatch(/effect drop database[^]*\n(\d+) of \1 recorded runs matched\./);
  expect(replay.output).not.toMatch(/DIVERGES|NEVER SETTLES|no record/);

  const captured = String(gunzipSync(readFileSync(capture)));
  const published = [worker.output, captured, replay.output, readFileSync(page, "utf8")].join();
  for (const secret of [login.password, OPERATOR_PASSWORD].flatMap((text) => [text, btoa(text)]))
    expect(published).not.toContain(secret);
  expect(server.log).not.toContain(login.password);
});

it("keeps the data through a restore, and leaves alone what it did not make", async () => {
  const sys = await system();
  // Its name in PostgreSQL needs both quoting and cutting.
  const shop = database(sys.ns, `shop.example-${"x".repeat(60)}`);
  const [other, legacy, squatted] = ["other", "legacy", "squatted"].map((name) => database(sys.ns, name));
  await server.query(`CREATE DATABASE "${legacy.sqlName}"`);
  await server.query(`CREATE ROLE "${squatted.sqlName}" LOGIN PASSWORD 'theirs'`);
  const { worker } = await sys.start(FUNCTION, env);
  await Promise.all([shop, other, legacy, squatted].map((one) => one.apply()));

  for (const taken of [legacy, squatted]) {
    await taken.becomes("NameTaken");
    await taken.remove();
  }
  expect([await legacy.existing(), await squatted.existing()]).toEqual([["database"], ["role"]]);
  await server.query("SELECT 1", { user: squatted.sqlName, password: "theirs" });

  await Promise.all([shop, other].map((one) => one.becomes("Available")));
  const secret = await shop.secret();
  const login = loginOf(secret);
  await server.query("CREATE TABLE items AS SELECT 7 AS id", login);
  const neighbour = { ...loginOf(await other.secret()), database: shop.sqlName };
  await expect(server.query("SELECT 1", neighbour)).rejects.toThrow("permission denied for database");

  // The cluster loses both objects, with no finalize, and gets them back with new uids.
  await sys.idle();
  await worker.stop();
  const backups = [secret, await admin.get(shop.ref)].map(backupOf);
  await admin.delete(secret);
  await admin.patch(shop.ref, { metadata: { finalizers: null } });
  await shop.remove();
  for (const backup of backups) await restore(backup);
  sys.worker(FUNCTION, env);
  await shop.becomes("Available");
  expect(loginOf(await shop.secret())).toEqual(login);
  expect(await server.query("SELECT id FROM items", login)).toEqual([{ id: 7 }]);

  await Promise.all([shop, other].map((one) => one.remove()));
  expect(await shop.existing()).toEqual([]);
});

it("replays a busy session", () =>
  measure(
    ["postgres"],
    ({ put, remove }) => {
      const write: Action = (name, random) =>
        put(Database, name, { spec: { connectionLimit: random.between(1, 99) } });
      return [
        write,
        write,
        write,
        (name) => remove(Secret, `${name}-postgres`),
        (name) => remove(Database, name),
      ];
    },
    { env },
  ));
