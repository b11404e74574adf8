// NATS user keys. The client keeps the seed, and the server needs only the public key.
import { readFileSync } from "node:fs";
import { nkeys } from "nats";
import { messageOf, UsageError } from "../../api/errors.js";

interface KeyPair {
  getSeed(): Uint8Array;
  getPublicKey(): string;
}
const keys = nkeys as { createUser(): KeyPair; fromSeed(seed: Uint8Array): KeyPair };

export function newSeed(): string {
  return Buffer.from(keys.createUser().getSeed()).toString();
}

/** Throws if the seed's checksum is wrong. */
export function publicKeyOf(seed: string): string {
  return keys.fromSeed(Buffer.from(seed)).getPublicKey();
}

/** The user seed in an nkey file or a creds file. */
export function seedIn(file: string): string {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (error) {
    throw new UsageError(`cannot read ${file}: ${messageOf(error)}`, { cause: error });
  }
  const seed = /^\s*(SU[A-Z2-7]{56})\s*$/m.exec(text)?.[1];
  if (!seed) throw new UsageError(`${file} holds no NATS user seed`);
  return seed;
}
