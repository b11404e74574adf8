// A NATS account as a hosting service issues it: by a JWT that an operator has signed. Only these can have tiers.
import { join } from "node:path";
import { nkeys } from "nats";
import { tempDir } from "./cleanup.js";

const base64 = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");

function jwt(issuer: any, subject: any, nats: object): string {
  const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { version: 2, ...nats } };
  const signed = `${base64({ typ: "JWT", alg: "ed25519-nkey" })}.${base64(claims)}`;
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
}

/** The servers' configuration, and a user's creds file. `tiers` has the JetStream limits of "R1", "R3" and so on. */
export function tieredAccount(tiers: Record<string, object>) {
  const [operator, user] = [nkeys.createOperator(), nkeys.createUser()];
  const [system, team] = [nkeys.createAccount(), nkeys.createAccount()];
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const account = (key: any, limits: object = {}) =>
    `${key.getPublicKey()}: "${jwt(operator, key, { type: "account", limits: { ...unlimited, conn: -1, ...limits } })}"`;
  const config = `
    operator: "${jwt(operator, operator, { type: "operator" })}"
    system_account: ${system.getPublicKey()}
    resolver: MEMORY
    resolver_preload { ${account(system)}, ${account(team, { tiered_limits: tiers })} }`;
  const block = (name: string, text: string) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
  const creds =
    block("NATS USER JWT", jwt(team, user, { type: "user", ...unlimited })) +
    block("USER NKEY SEED", Buffer.from(user.getSeed()).toString());
  return { config, credsFile: join(tempDir({ creds }), "creds") };
}
