// The `accounts` block of a nats-server configuration.
import { newSeed, publicKeyOf } from "../../shared/adapters/nats/nkeys.js";
import { ACCOUNT_LIMITS } from "../../shared/protocol/account-limits.js";

export type User = { nkey: string } | { user: string; password: string };

export interface Account {
  name: string;
  storageBytes: number;
  forwarder?: User;
  /** A removed team has none. */
  worker?: User;
}

/** Quoted, so that "$" is no variable, and with every byte escaped that could end the string. */
function quote(text: string): string {
  const escape = (run: string): string => Buffer.from(run).toString("hex").replace(/../g, "\\x$&");
  return `"${text.replace(/[^\w.-]+/gu, escape)}"`;
}

function userText(user: User): string {
  const fields = Object.entries(user).map(([key, value]) => `${key}: ${quote(value)}`);
  return `{ ${fields.join(", ")} }`;
}

function accountText({ name, storageBytes, forwarder, worker }: Account): string {
  const { streams, consumers, connections } = ACCOUNT_LIMITS;
  const line = (who: string, user?: User): string =>
    user ? `      # ${who}\n      ${userText(user)}\n` : "";
  return `  ${quote(name)}: {
    jetstream: { max_file: ${storageBytes}, max_mem: 0, max_streams: ${streams}, max_consumers: ${consumers} }
    limits: { max_connections: ${connections} }
    users: [
${line("the forwarder", forwarder)}${line("the team's workers", worker)}    ]
  }
`;
}

export function accountsConfig(accounts: Account[]): string {
  const lock = `  # A server with no users lets everyone in. Nobody holds this key.
  _nobody: { users: [${userText({ nkey: publicKeyOf(newSeed()) })}] }
`;
  return `accounts: {\n${accounts.map(accountText).join("")}${accounts.some(({ forwarder }) => forwarder) ? "" : lock}}\n`;
}

/** The accounts, without their users, in what `accountsConfig` wrote. */
export function accountsIn(config: string): Account[] {
  return [...config.matchAll(/^ {2}"([\w-]+)": \{\s+jetstream: \{ max_file: (\d+)/gm)].map(
    ([, name = "", bytes]) => ({
      name,
      storageBytes: Number(bytes),
    }),
  );
}
