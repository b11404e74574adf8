// What a nats-server needs before it starts: whom it trusts, and the accounts that exist from the start.
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { builtInAccounts, parseTeamAccount, teamAccount } from "./claims.js";
import { BUILT_IN, teamAccountId } from "./ids.js";
import { bearer, type Keys } from "./keys.js";

/** A ServiceAccount token travels in the first line of a connection, and can pass NATS's default of 4 KiB. */
const MAX_CONTROL_LINE = 16_384;

/** It holds nothing secret. `dir` is where the server keeps the accounts that it is sent. */
export function serverConfig(keys: Keys, dir: string, now: number): string {
  const { operator } = keys;
  const iat = Math.floor(now / 1000);
  const nothing = { pub: { deny: [">"] }, sub: { deny: [">"] } };
  const preloaded = builtInAccounts(keys).map(
    (claims) => `  ${claims.sub}: "${operator.sign({ ...claims, iat })}"`,
  );
  return `# Written by \`sluice nats-config\`, format 1.
operator: "${operator.sign({ sub: operator.id, name: "sluice", nats: { type: "operator" } })}"
system_account: ${BUILT_IN.system}
resolver { type: full, dir: ${JSON.stringify(dir)}, allow_delete: true, hard_delete: true }
resolver_preload {
${preloaded.join("\n")}
}
# A client that brings no JWT is sent to the login service.
default_sentinel: "${bearer(keys.platform, BUILT_IN.login, "not logged in", nothing)}"
max_control_line: ${MAX_CONTROL_LINE}
`;
}

/**
 * After the root key was replaced, the server could not open the streams of accounts that the old one signed. So each
 * team's account is signed anew, with nobody let in until its Team is reconciled. Any other account is dropped: the
 * holder of a stolen key may have made it.
 */
export async function signAccountsAnew(keys: Keys, dir: string): Promise<void> {
  await mkdir(dir, { recursive: true });
  for (const file of (await readdir(dir)).filter((name) => name.endsWith(".jwt"))) {
    const path = join(dir, file);
    const held = parseTeamAccount(await readFile(path, "utf8"));
    if (held?.iss === keys.operator.id) continue;
    if (held?.sub === teamAccountId(held?.name ?? "")) {
      const claims = teamAccount(keys, held.name, held.nats.limits, []);
      // The oldest possible, so that it replaces nothing that another node has been sent since.
      await writeFile(path, keys.operator.sign({ ...claims, iat: 1 }));
    } else await rm(path);
  }
}
