// How the forwarder reaches a team's account, and as whom. The login alone picks the account, so two teams with
// one login would read each other's objects.
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { connectionOptions } from "../../../shared/adapters/nats/connect.js";
import { seedIn } from "../../../shared/adapters/nats/nkeys.js";
import { messageOf } from "../../../shared/api/errors.js";
import type { NatsSettings } from "../../../shared/ports/bus.js";
import type { TeamEntry } from "./format.js";

type Login =
  | { by: "nkey"; seed: string }
  | { by: "password"; user: string; password: string }
  | { by: "token"; token: string }
  | { by: "nothing" };

export interface Access {
  team: TeamEntry;
  nats: NatsSettings;
  login: Login;
  servers: string[];
}

/** `file` is the teams file. It is not followed if it is a link: in a mounted volume, the target comes and goes. */
export function accessOf(team: TeamEntry, file: string, defaults: NatsSettings): Access {
  const { url, urlEnv, ...files } = team.nats ?? {};
  if (url && urlEnv) throw team.fault("give url or urlEnv, not both", "nats", "urlEnv");
  const ownUrl = urlEnv ? process.env[urlEnv]?.trim() : url;
  if (urlEnv && !ownUrl) throw team.fault(`the variable ${urlEnv} is not set`, "nats", "urlEnv");

  const nats: NatsSettings = ownUrl ? { url: ownUrl } : withoutLogin(defaults);
  if (files.certFile ?? files.keyFile) nats.certFile = nats.keyFile = undefined;
  for (const [key, path] of Object.entries(files))
    nats[key as keyof typeof files] = resolve(dirname(file), path);

  try {
    const { credsFile, nkeyFile, ...rest } = nats;
    const { servers = [], user, pass = "", token } = connectionOptions(rest);
    if ([credsFile, nkeyFile, user ?? token].filter(Boolean).length > 1)
      throw new Error("give one login: in the URL, or credsFile, or nkeyFile");
    const keyFile = credsFile ?? nkeyFile;
    let login: Login = { by: "nothing" };
    if (keyFile) login = { by: "nkey", seed: seedIn(keyFile) };
    else if (user) login = { by: "password", user, password: pass };
    else if (token) login = { by: "token", token };
    return { team, nats, login, servers: [servers].flat() };
  } catch (error) {
    throw team.fault(messageOf(error), "nats");
  }
}

function withoutLogin({ url, caFile, certFile, keyFile, replicas }: NatsSettings): NatsSettings {
  // In a URL that does not parse, there is no telling where the password ends.
  connectionOptions({ url });
  const urls = url.split(",").map((one) => one.trim().replace(/^(\w+:\/\/)?.*@/, "$1"));
  return { url: urls.join(","), caFile, certFile, keyFile, replicas };
}

export function refuseSharedLogins(accesses: Access[]): void {
  const owners = new Map<string, string>();
  for (const access of accesses) {
    const { team, login } = access;
    for (const identity of new Set(identitiesOf(access))) {
      const other = owners.get(identity);
      owners.set(identity, team.name);
      if (!other) continue;
      throw team.fault(
        login.by === "nothing"
          ? `it has no NATS login, nor has team ${other}, so they would share an account; \`sluice accounts\` writes a teams file with logins`
          : `it has the same NATS login as team ${other}, so they would share an account`,
        "nats",
      );
    }
  }
}

/** A user's name means something on one server only. Secrets are the same whatever the server is called. */
function identitiesOf({ login, servers, nats }: Access): string[] {
  const onEachServer = (who: string): string[] =>
    servers.map((server) => {
      const host = server.toLowerCase().replace(/^(localhost|\[::1\])(?=:|$)/, "127.0.0.1");
      return `${host.replace(/:4222$/, "")} ${who}`;
    });
  switch (login.by) {
    case "nkey":
    case "token":
      return [JSON.stringify(login)];
    case "password":
      return [JSON.stringify(login), ...onEachServer(`user ${login.user}`)];
    case "nothing":
      // A server may map a client certificate to a user.
      return onEachServer(nats.certFile ? readFileSync(nats.certFile, "utf8") : "");
  }
}
