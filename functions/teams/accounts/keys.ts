// Every key is derived from the root seed and a label, so no key but the root is stored.
import { hkdfSync } from "node:crypto";
import { userId } from "./ids.js";
import { Signer } from "./jwt.js";

/** NATS takes a missing limit for zero. */
export const UNLIMITED = { subs: -1, data: -1, payload: -1 };

export class Keys {
  /** Signs accounts. */
  readonly operator: Signer;
  /** Signs the users of `sluice teams`. */
  readonly platform: Signer;

  constructor(private readonly seed: Uint8Array) {
    this.operator = this.#derive("Operator", "operator");
    this.platform = this.#derive("Account", "platform");
  }

  /**
   * Signs the logins of one member of a team, by the uid of its ServiceAccount, or those of its "forwarder", its
   * "viewers" or its "oncall". When an account stops listing a key, NATS closes the connections that the key signed for.
   */
  of(teamUid: string, who: string): Signer {
    return this.#derive("Account", `${teamUid} ${who}`);
  }

  #derive(role: "Operator" | "Account", label: string): Signer {
    return new Signer(role, new Uint8Array(hkdfSync("sha256", this.seed, "", label, 32)));
  }
}

/** A JWT that logs in to `account` by itself. `permissions` has NATS's `pub` and `sub`. */
export function bearer(signer: Signer, account: string, name: string, permissions: object = {}): string {
  const nats = { type: "user", issuer_account: account, bearer_token: true, ...UNLIMITED, ...permissions };
  return signer.sign({ sub: userId(name), name, nats });
}
