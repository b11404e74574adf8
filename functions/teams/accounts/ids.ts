// An account's id is a hash of its name, and nobody holds a private key for it. So `sluice manifests` can work it
// out, and an account keeps its id, and with that its streams, when the root key is replaced.
import { hash } from "node:crypto";
import { nkeyOf } from "./jwt.js";

const digest = (name: string): Buffer => hash("sha256", `kube-sluice.dev ${name}`, "buffer");
const accountId = (name: string): string => nkeyOf("Account", digest(name));

export const teamAccountId = (team: string): string => accountId(`team ${team}`);
export const viewerAccountId = (team: string): string => accountId(`viewers of ${team}`);
export const oncallAccountId = (team: string): string => accountId(`on call for ${team}`);
/** The team's own, and those of the people who read it and who send it commands. */
export const accountIdsOf = (team: string): string[] =>
  [teamAccountId, viewerAccountId, oncallAccountId].map((idOf) => idOf(team));
export const userId = (name: string): string => nkeyOf("User", digest(name));

/** The accounts that exist from the start. */
export const BUILT_IN = {
  /** NATS's own, through which accounts are made and deleted. */
  system: accountId("system"),
  /** Where NATS asks the login service about a token. */
  login: accountId("login"),
  /** Where a refused client asks for the reason. */
  lobby: accountId("lobby"),
  /** The streams of the function that reconciles Teams. */
  platform: accountId("platform"),
};
