// Compose's first step: `keys.js VOLUMES URL HOST_URL` gives each service its credentials, in a volume of its own.
// It runs at every `up`, beside servers that may be running, so whatever is still good stays as it is.
import { execFileSync } from "node:child_process";
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { authority, nodeCertificate, type Pair } from "../../functions/elasticsearch/certificates.js";
import { parseTeams } from "../../functions/authorizer/teams/format.js";
import { replace } from "../accounts/output.js";
import { composeFile } from "./files.js";

/** In the API server's certificate. Each kubeconfig asks for it, so any address will do. */
const SERVER_NAME = "kubernetes";

const [volumes, url, hostUrl] = process.argv.slice(2) as [string, string, string];

const read = (path: string): string => readFileSync(join(volumes, path), "utf8");
const exists = (path: string): boolean => existsSync(join(volumes, path));

/** A service's files are open to any user, since the images differ in theirs: the mount is what guards them. */
function write(path: string, text: string): string {
  replace(join(volumes, path), text, path.startsWith("admin/") ? 0o600 : 0o644);
  return text;
}

const kept = (path: string, make: () => string): string => (exists(path) ? read(path) : write(path, make()));

async function renewed(path: string, renew: (stored: Partial<Pair>) => Promise<Pair>): Promise<Pair> {
  const pair = await renew(exists(path) ? (JSON.parse(read(path)) as Pair) : {});
  write(path, JSON.stringify(pair));
  return pair;
}

process.umask(0o022);
const now = new Date();
const ca = await renewed("admin/ca.json", (stored) => authority(stored, "sluice-compose", now));
const serving = await renewed("admin/serving.json", (stored) =>
  nodeCertificate(stored, ca, SERVER_NAME, now),
);
for (const [name, text] of Object.entries(serving)) write(`control-plane/${name}`, text);
kept("control-plane/service-accounts.key", () => {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "sec1", format: "pem" }).toString();
});

const tokens: string[] = [];

function admit(volume: string, user: string, groups: string, server = url): void {
  const token = kept(`admin/${volume}.token`, () => randomBytes(24).toString("hex"));
  tokens.push(`${token},${user},${user},"${groups}"\n`);
  const name = "sluice-compose";
  const cluster = {
    server,
    "tls-server-name": SERVER_NAME,
    "certificate-authority-data": btoa(ca["tls.crt"]),
  };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  write(`${volume}/kubeconfig`, JSON.stringify(config, null, 2));
}

/** A static token under the ServiceAccount's name: no kubelet is here to renew a real one. */
function admitAccount(volume: string, account: string): void {
  const [namespace, name] = account.split("/");
  const groups = `system:serviceaccounts,system:serviceaccounts:${namespace}`;
  admit(volume, `system:serviceaccount:${namespace}:${name}`, groups);
}

const teamsFile = composeFile("teams.yaml");
const sluice = fileURLToPath(new URL("../cli/main.js", import.meta.url));
execFileSync(process.execPath, [sluice, "accounts", teamsFile, "--out", join(volumes, "admin")]);
write("nats/accounts.conf", read("admin/accounts.conf"));
write("nats/nats.conf", readFileSync(composeFile("nats.conf"), "utf8"));
for (const { name, serviceAccount } of parseTeams(teamsFile, readFileSync(teamsFile, "utf8"))) {
  write(`forwarder/${name}.nk`, read(`admin/forwarder/${name}.nk`));
  write(`${name}/nkey`, read(`admin/workers/${name}.nk`));
  admitAccount(name, serviceAccount);
}
write("forwarder/teams.yaml", read("admin/forwarder/teams.yaml"));
admitAccount("forwarder", "sluice/forwarder");
admit("control-plane", "control-plane", "system:masters");
admit("admin", "admin", "system:masters", hostUrl);
write("control-plane/tokens.csv", tokens.join(""));
