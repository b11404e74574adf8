// All that is said to PostgreSQL. `setup` makes one Server, and only effects can reach it.
import pg from "pg";
import type { Identity } from "./kind.js";
import { scramVerifier } from "./password.js";

// Statements that create, alter or drop take no parameters, so every name and value in them is quoted.
const { escapeIdentifier: identifier, escapeLiteral: literal } = pg;

/** "foreign" means that it exists, and that this object did not make it. */
type Presence = "absent" | "ours" | "foreign";

export interface Found {
  role: Presence;
  database: Presence;
  host: string;
  port: number;
}

export class Server {
  readonly #pool: pg.Pool;

  /** Connects only when it is first used, so that an outage shows on each Database, even if the worker starts in it. */
  constructor(onIdleError: (error: Error) => void) {
    // The driver reads PGHOST, PGPORT, PGUSER, PGPASSWORD, PGDATABASE and PGSSLMODE.
    if (!process.env.PGHOST) throw new Error("set PGHOST, PGUSER and PGPASSWORD to name a PostgreSQL server");
    // The driver takes no AbortSignal, so these limits are what ends a call that hangs.
    this.#pool = new pg.Pool({
      connectionTimeoutMillis: 10_000,
      statement_timeout: 60_000,
      query_timeout: 65_000,
    });
    // When the server stops, each idle connection reports an error. With no listener, that would be thrown.
    this.#pool.on("error", onIdleError);
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  async inspect({ name, comment }: Identity): Promise<Found> {
    const [row] = await this.#query<{ comment: string | null; owner: string | null }>(
      `SELECT (SELECT coalesce(shobj_description(oid, 'pg_authid'), '') FROM pg_roles WHERE rolname = $1) AS comment,
              (SELECT pg_get_userbyid(datdba) FROM pg_database WHERE datname = $1) AS owner`,
      [name],
    );
    const role = row?.comment === null ? "absent" : row?.comment === comment ? "ours" : "foreign";
    // A database cannot be created and commented on in one transaction, so its owner is the proof.
    const isOurs = role === "ours" && row?.owner === name;
    const database = row?.owner === null ? "absent" : isOurs ? "ours" : "foreign";
    // A client knows the driver's settings without connecting.
    const { host, port } = new pg.Client();
    return { role, database, host, port };
  }

  /** One query is one transaction, so no crash leaves the role without its comment. */
  async createRole({ name, comment }: Identity): Promise<void> {
    const role = identifier(name);
    // Only a superuser or a member of the role may create and drop the role's database.
    await this.#query(
      `CREATE ROLE ${role}; COMMENT ON ROLE ${role} IS ${literal(comment)}; GRANT ${role} TO CURRENT_USER`,
    );
  }

  async createDatabase({ name }: Identity): Promise<void> {
    await this.#query(`CREATE DATABASE ${identifier(name)} OWNER ${identifier(name)}`);
  }

  /** Lets the role log in, and keeps other roles out of its database. */
  async setAccess({ name, comment }: Identity, password: string, connectionLimit: number): Promise<void> {
    const verifier = literal(await scramVerifier(password, comment));
    await this.#query(
      `REVOKE ALL ON DATABASE ${identifier(name)} FROM PUBLIC;
       ALTER ROLE ${identifier(name)} LOGIN CONNECTION LIMIT ${connectionLimit} PASSWORD ${verifier}`,
    );
  }

  /** FORCE ends the sessions that are still open. */
  async dropDatabase({ name }: Identity): Promise<void> {
    await this.#query(`DROP DATABASE IF EXISTS ${identifier(name)} WITH (FORCE)`);
  }

  async dropRole({ name }: Identity): Promise<void> {
    await this.#query(`DROP ROLE IF EXISTS ${identifier(name)}`);
  }

  async #query<Row extends object>(text: string, values?: string[]): Promise<Row[]> {
    try {
      return (await this.#pool.query<Row>(text, values)).rows;
    } catch (cause) {
      // If a host has several addresses and all fail, Node's error has only a code.
      const { message, code } = cause as NodeJS.ErrnoException;
      const what = cause instanceof pg.DatabaseError ? "PostgreSQL answered" : "cannot reach PostgreSQL";
      throw new Error(`${what}: ${message || code}`, { cause });
    }
  }
}
