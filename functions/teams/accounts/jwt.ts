// NATS's keys and JWTs. They are signed with node:crypto, which is some 200 times as fast as NATS's own library.
import { createPrivateKey, createPublicKey, hash, type KeyObject, sign } from "node:crypto";
import { Codec } from "nkeys.js/lib/codec.js";
import { Prefix } from "nkeys.js/lib/nkeys.js";

/** What comes before an Ed25519 seed in PKCS #8. */
const PKCS8_HEADER = Buffer.from("302e020100300506032b657004220420", "hex");

type Role = "Operator" | "Account" | "User";

/** 32 bytes, written as a public key of that role. */
export const nkeyOf = (role: Role, bytes: Uint8Array): string =>
  Buffer.from(Codec.encode(Prefix[role], bytes)).toString();

export interface Claims {
  sub: string;
  name?: string;
  aud?: string;
  /** Defaults to a hash of the rest. */
  jti?: string;
  /** Both are in seconds. Of two JWTs of one account, NATS keeps the later `iat`. */
  iat?: number;
  exp?: number | undefined;
  nats: object;
}

const encode = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

export class Signer {
  /** Its public key. */
  readonly id: string;
  readonly #key: KeyObject;

  constructor(role: Role, seed: Uint8Array) {
    this.#key = createPrivateKey({ key: Buffer.concat([PKCS8_HEADER, seed]), format: "der", type: "pkcs8" });
    this.id = nkeyOf(role, Buffer.from(createPublicKey(this.#key).export({ format: "jwk" }).x!, "base64url"));
  }

  /** The same claims always give the same JWT. */
  sign({ nats, ...rest }: Claims): string {
    const claims = { ...rest, iss: this.id, nats: { version: 2, ...nats } };
    const jti = hash("sha256", JSON.stringify(claims));
    const text = `${encode({ typ: "JWT", alg: "ed25519-nkey" })}.${encode({ jti, ...claims })}`;
    return `${text}.${sign(null, Buffer.from(text), this.#key).toString("base64url")}`;
  }
}

/** What a JWT says, with no check of its signature. Undefined if the text is no JWT. */
export function payloadOf(jwt: string): unknown {
  try {
    return JSON.parse(Buffer.from(jwt.split(".")[1] ?? "", "base64url").toString());
  } catch {
    return undefined;
  }
}
