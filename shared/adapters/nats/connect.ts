// From NATS settings to a connection.
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import {
  connect,
  type ConnectionOptions,
  credsAuthenticator,
  type NatsConnection,
  nkeyAuthenticator,
} from "nats";
import { messageOf, UsageError } from "../../api/errors.js";
import type { NatsSettings } from "../../ports/bus.js";
import { scoped } from "../../util/signals.js";
import { systemClock } from "../clock.js";
import { NatsBus } from "./bus.js";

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

/** Given an IP address, the client would check the certificate against "localhost". */
function identityAmong(addresses: string[]): typeof checkServerIdentity {
  return (_, certificate) => {
    const errors = addresses.map((address) => checkServerIdentity(address, certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
}

/** Checks `settings` and reads the files that they name. Throws UsageError. */
export function connectionOptions(settings: NatsSettings): ConnectionOptions {
  const { credsFile, nkeyFile, caFile, certFile, keyFile } = settings;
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
  const addresses = urls.map(({ url }) => url.hostname.replace(/^\[|\]$/g, ""));
  if (caFile || certFile || urls.some(({ url }) => url.protocol === "tls:")) {
    for (const [what, file] of Object.entries({ CA: caFile, cert: certFile, key: keyFile }))
      if (file) read(what, file);
    // Given their paths, the client reads the files again for each reconnect.
    options.tls = {
      ...(addresses.every(isIP) && { checkServerIdentity: identityAmong(addresses) }),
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

/**
 * Each server of a list is first asked by itself. The client would report only the one that it tried last, so a dead
 * one would hide a refused password; and it drops for good any that fails before its first connection.
 */
async function connectToAny(options: ConnectionOptions): Promise<NatsConnection> {
  const servers = [options.servers ?? []].flat();
  const ask = async (server: string): Promise<string> => {
    await (await connect({ ...options, servers: server })).close();
    return server;
  };
  try {
    if (servers.length === 1) return await connect(options);
    const first = await Promise.any(servers.map(ask));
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

/** Makes one attempt. The connection then outlives any outage. `name` is what NATS's monitoring calls the client. */
export async function connectNats(settings: NatsSettings, name: string, own = RESILIENCE): Promise<NatsBus> {
  const options = connectionOptions(settings);
  const connection = await connectToAny({ ...options, ...own, name });
  return new NatsBus(connection, String(options.servers), settings.replicas);
}

const COMMAND_DEADLINE_S = 30;

/** For a command that someone is waiting on: no reconnect, and a deadline. */
export async function withNatsOnce<T>(
  settings: NatsSettings,
  name: string,
  task: (bus: NatsBus) => Promise<T>,
): Promise<T> {
  const bus = await connectNats({ ...settings, replicas: 1 }, name, { reconnect: false, timeout: 3000 });
  return scoped([], ({ signal }) => {
    const late = systemClock.sleep(COMMAND_DEADLINE_S * 1000, signal).then(() => {
      throw new Error(`reading from NATS at ${bus.address} took over ${COMMAND_DEADLINE_S} s`);
    });
    return Promise.race([task(bus), late]);
  }).finally(() => bus.close());
}
