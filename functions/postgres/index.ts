// A Database is a role and a database in a PostgreSQL server, and a Secret with which to log in.
// Each call to the server is an effect, so a replay of this function never reaches a server.
import { childName, type Context, defineFunction, NotCapturedError } from "kube-sluice";
import { Database, ID, identityOf } from "./kind.js";
import { newPassword } from "./password.js";
import { Server } from "./server.js";

const Secret = { apiVersion: "v1", kind: "Secret" } as const;

/** Nothing in PostgreSQL wakes a key, so an outage or a change there is found by looking again. */
const RECHECK = "1m";

export default defineFunction({
  name: "postgres",
  for: Database,
  owns: [Secret],
  // The error also holds the connection, with its password, so only its message is logged.
  setup: ({ log }) => new Server(({ message }) => log.warn(`lost an idle connection: ${message}`)),
  teardown: (server) => server.close(),

  async reconcile(database, ctx) {
    const identity = identityOf(database);
    const { id, name } = identity;
    // Before anything is made, so that a backup of this object can claim all that it makes.
    if (database.metadata.annotations?.[ID] !== id)
      await ctx.patch(database, { metadata: { annotations: { [ID]: id } } });

    const found = await call(ctx, "inspect", (server) => server.inspect(identity));
    const taken = (["database", "role"] as const).find((what) => found[what] === "foreign");
    if (taken) {
      const message = `the ${taken} ${name} exists, and this Database did not make it`;
      ctx.condition({ type: "Ready", status: false, reason: "NameTaken", message });
      return { requeueAfter: RECHECK };
    }

    // The Secret comes first. If the run ends after this write, the next run finds the same password.
    const secret = childName(database.metadata.name, "postgres");
    const stored = (await ctx.get(Secret, { name: secret }))?.data?.password;
    const password = stored ? Buffer.from(stored, "base64").toString() : newPassword();
    const stringData = {
      host: found.host,
      port: String(found.port),
      database: name,
      username: name,
      password,
    };
    await ctx.apply({ ...Secret, metadata: { name: secret }, stringData }, { existing: "refuse" });

    if (found.role === "absent") await call(ctx, "create role", (server) => server.createRole(identity));
    if (found.database === "absent") {
      await call(ctx, "create database", (server) => server.createDatabase(identity));
      ctx.event({ reason: "Created", message: `created the empty database ${name}` });
    }
    const { connectionLimit } = database.spec;
    await call(ctx, "set access", (server) => server.setAccess(identity, password, connectionLimit));

    ctx.condition({ type: "Ready", status: true, reason: "Available" });
    return { status: { database: name, secret }, requeueAfter: RECHECK };
  },

  async finalize(database, ctx) {
    const identity = identityOf(database);
    const found = await call(ctx, "inspect", (server) => server.inspect(identity));
    // The role goes last, since it is the proof that the database is this object's.
    if (found.database === "ours")
      await call(ctx, "drop database", (server) => server.dropDatabase(identity));
    if (found.role === "ours") await call(ctx, "drop role", (server) => server.dropRole(identity));
  },
});

/** An effect whose failure shows in the condition Ready. The run still fails, so Sluice retries it. */
async function call<T>(ctx: Context<Server>, name: string, use: (server: Server) => Promise<T>): Promise<T> {
  try {
    return await ctx.effect(name, (_signal, server) => use(server));
  } catch (error) {
    // A replay that has no record of this call knows nothing about the server.
    if (error instanceof Error && !(error instanceof NotCapturedError))
      ctx.condition({ type: "Ready", status: false, reason: "ServerError", message: error.message });
    throw error;
  }
}
