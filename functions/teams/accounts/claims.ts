// What each NATS account allows, as the claims of its JWT.
import { z } from "zod";
import { ACCOUNT_LIMITS } from "../../../shared/protocol/account-limits.js";
import { VIEWER_API } from "../../../shared/protocol/login.js";
import { subjects } from "../../../shared/protocol/subjects.js";
import { accountIdsOf, BUILT_IN, oncallAccountId, teamAccountId, userId, viewerAccountId } from "./ids.js";
import { type Claims, payloadOf } from "./jwt.js";
import { type Keys, UNLIMITED } from "./keys.js";

/** For all copies together. It holds the cluster's Teams and ServiceAccounts. */
export const PLATFORM_STORAGE = 384 * 2 ** 20;
export const LOGIN_SERVICE = "login service";
const MAX_VIEWERS = 32;

/**
 * The calls of the JetStream API that change nothing. Permissions could not hold a user to them, since JetStream
 * writes its answer to any reply subject. So viewers have an account of their own, which imports these calls.
 */
const READS = [
  "INFO",
  "STREAM.NAMES",
  "STREAM.LIST",
  "STREAM.INFO.*",
  "STREAM.MSG.GET.*",
  "DIRECT.GET.*",
  "CONSUMER.INFO.*.*",
];

/** Those who send commands have an account of their own for the same reason. */
const COMMANDS = { subject: subjects.command("*", "*"), type: "service" };

function account(keys: Keys, sub: string, name: string, own: { limits?: object; [claim: string]: unknown }) {
  const limits = { ...UNLIMITED, conn: -1, imports: -1, exports: -1, wildcards: true, ...own.limits };
  return { sub, name, nats: { type: "account", signing_keys: [keys.platform.id], ...own, limits } };
}

/** On a cluster only streams of three copies are allowed. With streams of one, a team could fill a single node. */
export function storageLimits(bytes: number, isCluster: boolean): object {
  const limits = { disk_storage: bytes, streams: ACCOUNT_LIMITS.streams, consumer: ACCOUNT_LIMITS.consumers };
  // A scan's consumer has one copy.
  return isCluster ? { tiered_limits: { R3: limits, R1: { ...limits, disk_storage: 1 } } } : limits;
}

export function builtInAccounts(keys: Keys): Claims[] {
  const authorization = { auth_users: [userId(LOGIN_SERVICE)], allowed_accounts: ["*"] };
  return [
    account(keys, BUILT_IN.system, "_system", {}),
    account(keys, BUILT_IN.login, "_login", { authorization }),
    account(keys, BUILT_IN.lobby, "_lobby", {}),
    account(keys, BUILT_IN.platform, "_platform", { limits: storageLimits(PLATFORM_STORAGE, false) }),
  ];
}

/** `signers` are the public keys of those who may log in. */
export function teamAccount(keys: Keys, team: string, storage: object, signers: string[]): Claims {
  return account(keys, teamAccountId(team), team, {
    signing_keys: [keys.platform.id, ...signers],
    limits: { ...storage, conn: ACCOUNT_LIMITS.connections },
    // Only an account that the operator has signed can import these.
    exports: [
      ...READS.map((call) => ({ subject: `$JS.API.${call}`, type: "service", response_type: "Stream" })),
      COMMANDS,
    ],
  });
}

export function viewerAccount(keys: Keys, team: string, signers: string[]): Claims {
  return account(keys, viewerAccountId(team), team, {
    signing_keys: signers,
    limits: { conn: MAX_VIEWERS },
    imports: READS.map((call) => ({
      account: teamAccountId(team),
      subject: `$JS.API.${call}`,
      local_subject: `${VIEWER_API}.${call}`,
      type: "service",
    })),
  });
}

export function oncallAccount(keys: Keys, team: string, signers: string[]): Claims {
  return account(keys, oncallAccountId(team), team, {
    signing_keys: signers,
    limits: { conn: MAX_VIEWERS },
    imports: [{ account: teamAccountId(team), ...COMMANDS }],
  });
}

const Stored = z.object({
  sub: z.string(),
  name: z.string(),
  iss: z.string(),
  iat: z.number().default(0),
  nats: z.looseObject({ limits: z.looseObject({}) }),
});

/** An account's JWT, as NATS holds it. Undefined if it is of no team. */
export function parseTeamAccount(jwt: string): z.infer<typeof Stored> | undefined {
  const { data } = Stored.safeParse(payloadOf(jwt));
  return data && accountIdsOf(data.name).includes(data.sub) ? data : undefined;
}
