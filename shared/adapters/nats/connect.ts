// From NATS settings to a connection.
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import {
  connect,
  type ConnectionOptions,
  credsAuthenticator,
  jwtAuthenticator,
  type NatsConnection,
  nkeyAuthenticator,
  usernamePasswordAuthenticator,
} from "nats";
import { messageOf, UsageError } from "../../api/errors.js";
import type { NatsSettings, TeamLogin } from "../../ports/bus.js";
import { WHY_REFUSED } from "../../protocol/login.js";
import { scoped } from "../../util/signals.js";
import { oneLine } from "../../util/terminal.js";
import { systemClock } from "../clock.js";
import { NatsBus } from "./bus.js";
import { ViewerBus } from "./viewer.js";

function parseUrl(text: string): { url: URL; user: string; pass: string } {
  try {
    const url = new URL(text.includes("://") ? text : `nats://${text}`);
    if (
      ["nats:", "tls:"].includes(url.protocol) &&
      url.hostname &&
      url.pathname.length <= 1 &&
      !url.search &&
      !url.hash
    ) {
      return { url, user: decodeURIComponent(url.username), pass: decodeURIComponent(url.password) };
    }
  } catch {
    // Reported below, without the text: it may hold a password.
  }
  throw new UsageError(
    "the NATS URL must look like nats://[user:password@]host[:port], with any special character in the password percent-encoded",
  );
}

function read(what: string, file: string): string {
  try {
    return new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new UsageError(`cannot read the NATS ${what} file: ${messageOf(error)}`, { cause: error });
  }
}

/** The file is read at each login, since the kubelet replaces it. */
function tokenOf(team: TeamLogin): string {
  return "tokenFile" in team ? read("token", team.tokenFile).trim() : team.viewerToken();
}

/** Given an IP address, the client would check the certificate against "localhost". */
function identityAmong(addresses: string[]): typeof checkServerIdentity {
  return (_, certificate) => {
    const errors = addresses.map((address) => checkServerIdentity(address, certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
}

/** Checks `settings` and reads the files that they name. Throws UsageError. */
export function connectionOptions(settings: NatsSettings): ConnectionOptions {
  const { credsFile, nkeyFile, caFile, certFile, keyFile, ca, serverName, jwt, team } = settings;
  // Split there, the start of the password would be taken for a host and port, dialled and logged.
  if (/^[^@]*,[^/@]*@/.test(settings.url))
    throw new UsageError(
      "the NATS URL seems to have a comma in its password: write it as %2C, or start each URL with nats://",
    );
  const urls = settings.url.split(",").flatMap((text) => (text.trim() ? [parseUrl(text.trim())] : []));
  if (urls.length === 0) throw new UsageError("the NATS URL is empty");
  if (!certFile !== !keyFile)
    throw new UsageError("a NATS client certificate needs both its cert and its key file");

  // The client's own resolver knows no search domains, and waits long for a silent server.
  const options: ConnectionOptions = { servers: urls.map(({ url }) => url.host), resolve: false };
  const login = urls.find(({ user }) => user);
  if (urls.some(({ user, pass }) => user && (user !== login?.user || pass !== login.pass)))
    throw new UsageError("the NATS URLs have different credentials, and all servers must take the same");
  if (login)
    Object.assign(options, login.pass ? { user: login.user, pass: login.pass } : { token: login.user });
  if (credsFile ?? nkeyFile) {
    const what = credsFile ? "creds" : "nkey";
    const secret = Buffer.from(read(what, credsFile ?? nkeyFile ?? "").trim() + (credsFile ? "\n" : ""));
    options.authenticator = credsFile ? credsAuthenticator(secret) : nkeyAuthenticator(secret);
    try {
      options.authenticator("probe");
    } catch (error) {
      throw new UsageError(`${credsFile ?? nkeyFile} is not a NATS ${what} file`, { cause: error });
    }
  }
  if (jwt) options.authenticator = jwtAuthenticator(jwt);
  if (team) {
    tokenOf(team);
    options.authenticator = usernamePasswordAuthenticator(team.name, () => tokenOf(team));
  }
  // The URL names every server. What a server says of the others may lead round a tunnel.
  if (jwt ?? team) options.ignoreClusterUpdates = true;
  const addresses = urls.map(({ url }) => url.hostname.replace(/^\[|\]$/g, ""));
  if (ca || caFile || certFile || urls.some(({ url }) => url.protocol === "tls:")) {
    for (const [what, file] of Object.entries({ CA: caFile, cert: certFile, key: keyFile }))
      if (file) read(what, file);
    // Given their paths, the client reads the files again for each reconnect.
    options.tls = {
      ...(addresses.every(isIP) && { checkServerIdentity: identityAmong(addresses) }),
      ...(serverName && { checkServerIdentity: identityAmong([serverName]) }),
      ca,
      caFile,
      certFile,
      keyFile,
    };
  }
  return options;
}

/** A refused login does end the connection. The next one reads its key again, and says so if it is refused too. */
const RESILIENCE: ConnectionOptions = {
  maxReconnectAttempts: -1,
  reconnectTimeWait: 250,
  timeout: 3000,
  pingInterval: 2000,
  maxPingOut: 3,
  noAsyncTraces: true,
};

/** A Team's clients are told the CA when they connect. So they give up after some seconds, in case it was replaced. */
const TEAM_RECONNECTS = 40;

/** With no login service, NATS waits for it as long as the client waits for NATS. */
const REFUSED = /Authorization Violation|TIMEOUT/i;

const HINTS: [RegExp, string][] = [
  [
    /certificate required|bad certificate|unknown ca/i,
    "it wants a client certificate that it trusts: check --nats-cert",
  ],
  [
    /unable to (verify|get)|self.signed|signature failure/i,
    "its certificate is not from a trusted CA: check --nats-ca",
  ],
  // The server's reason is lost if it closes the connection while the client is still writing.
  [/ECONNRESET|EPIPE/, "it closed the connection; if it wants a client certificate, check --nats-cert"],
  [/Authorization Violation/i, "it does not accept the credentials"],
  [/CONNECTION_REFUSED/, "connection refused"],
  [/TIMEOUT/, "no answer in time"],
];

function explain(error: unknown): string {
  return HINTS.find(([pattern]) => pattern.test(messageOf(error)))?.[1] ?? messageOf(error);
}

/** Closes the others. */
async function firstOf(attempts: Promise<NatsConnection>[]): Promise<NatsConnection> {
  const first = await Promise.any(attempts);
  for (const attempt of attempts)
    attempt.then((other) => (other === first ? undefined : other.close())).catch(() => {});
  return first;
}

/**
 * Each server of a list is first asked by itself. The client would report only the one that it tried last, so a dead
 * one would hide a refused password; and it drops for good any that fails before its first connection. Nor may the
 * client hear of other servers yet: if refused, it would go from one to the next for ever.
 */
async function connectToAny(options: ConnectionOptions): Promise<NatsConnection> {
  const servers = [options.servers ?? []].flat();
  const alone = (server: string): Promise<NatsConnection> =>
    connect({ ...options, servers: server, ignoreClusterUpdates: true });
  const ask = async (server: string): Promise<string> => {
    await (await alone(server)).close();
    return server;
  };
  try {
    if (options.reconnect === false && servers.length > 1) return await firstOf(servers.map(alone));
    let [first = ""] = servers;
    if (servers.length === 1) {
      const connection = await alone(first);
      if (!connection.info?.cluster || options.ignoreClusterUpdates) return connection;
      await connection.close();
    } else first = await Promise.any(servers.map(ask));
    return await connect({
      ...options,
      servers: [first, ...servers.filter((one) => one !== first)],
      noRandomize: true,
    });
  } catch (error) {
    const each =
      error instanceof AggregateError && servers.length > 1
        ? servers.map((server, index) => `at ${server}: ${explain(error.errors[index])}`)
        : [`at ${servers.join()}: ${explain(error)}`];
    throw new Error(`cannot connect to NATS ${each.join(", nor ")}`, { cause: error });
  }
}

/** NATS gives a refused client no reason, so the login service is asked for it. */
async function whyRefused(options: ConnectionOptions, team: TeamLogin): Promise<string> {
  const lobby = await connectToAny({
    ...options,
    authenticator: jwtAuthenticator(team.lobby),
    reconnect: false,
  });
  const question = JSON.stringify({ team: team.name, token: tokenOf(team) });
  return lobby
    .request(WHY_REFUSED, question, { timeout: 4000 })
    .then((answer) => oneLine(answer.string()))
    .catch(() => "the login service, `sluice teams`, does not answer")
    .finally(() => lobby.close());
}

/** Makes one attempt. The connection then outlives any outage. `name` is what NATS's monitoring calls the client. */
export async function connectNats(settings: NatsSettings, name: string, own = RESILIENCE): Promise<NatsBus> {
  const { team, replicas } = settings;
  const options = { ...connectionOptions(settings), ...own, name };
  if (team) options.maxReconnectAttempts = TEAM_RECONNECTS;
  const connection = await connectToAny(options).catch(async (error: Error) => {
    const causes: unknown[] = error.cause instanceof AggregateError ? error.cause.errors : [error.cause];
    if (!team || !causes.some((cause) => REFUSED.test(messageOf(cause)))) throw error;
    const reason = await whyRefused(options, team).catch(() => undefined);
    throw reason ? new Error(`NATS refused the login: ${reason}`, { cause: error }) : error;
  });
  const Adapter = team && "viewerToken" in team ? ViewerBus : NatsBus;
  return new Adapter(connection, settings.serverName ?? String(options.servers), replicas);
}

const COMMAND_DEADLINE_S = 30;

/** For a command that someone is waiting on: no reconnect, and a deadline. */
export async function withNatsOnce<T>(
  settings: NatsSettings,
  name: string,
  task: (bus: NatsBus) => Promise<T>,
): Promise<T> {
  const bus = await connectNats(settings, name, { reconnect: false, timeout: 3000 });
  return scoped([], ({ signal }) => {
    const late = systemClock.sleep(COMMAND_DEADLINE_S * 1000, signal).then(() => {
      throw new Error(`reading from NATS at ${bus.address} took over ${COMMAND_DEADLINE_S} s`);
    });
    return Promise.race([task(bus), late]);
  }).finally(() => bus.close());
}
