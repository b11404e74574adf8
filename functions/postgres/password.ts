// Passwords, and the hashed form in which PostgreSQL gets them.
import { createHmac, hash, pbkdf2, randomBytes } from "node:crypto";
import { promisify } from "node:util";

/** PostgreSQL's default. */
const ROUNDS = 4096;

export const newPassword = (): string => randomBytes(24).toString("base64url");

/**
 * What PostgreSQL stores for SCRAM-SHA-256 (RFC 5803). Sending this keeps the password out of the server's log and
 * errors. The salt comes from `owner`, so setting the same password again changes nothing.
 */
export async function scramVerifier(password: string, owner: string): Promise<string> {
  const salt = hash("sha256", owner, "buffer").subarray(0, 16);
  const salted = await promisify(pbkdf2)(password.normalize("NFKC"), salt, ROUNDS, 32, "sha256");
  const key = (label: string): Buffer => createHmac("sha256", salted).update(label).digest();
  const keys = `${hash("sha256", key("Client Key"), "base64")}:${key("Server Key").toString("base64")}`;
  return `SCRAM-SHA-256$${ROUNDS}:${salt.toString("base64")}$${keys}`;
}
