// Who a ServiceAccount token is to a team. The API server vouches for the token, and the Team's status names the members.
import { z } from "zod";
import { isDnsLabel } from "../../../shared/api/names.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { oncallOf, TOKEN_AUDIENCE, VIEWER_TOKEN_S, viewerOf } from "../../../shared/protocol/login.js";
import { payloadOf } from "../accounts/jwt.js";
import { type Account, openAccountOf, Team } from "../kind.js";
import { names } from "../share.js";

export interface Login {
  team: string;
  token: string;
}

/** `who` is the ServiceAccount, as namespace/name. */
export type Admission =
  | { as: "member"; who: string; uid: string; account: Account }
  /** The API server's audit log tells who requested the token of that id. */
  | { as: "viewer" | "oncall"; who: string; tokenId?: string | undefined; expires: number; account: Account };

/** Its message is for the client, and holds no part of the token. */
export class Refusal extends Error {}

const Token = z.object({
  aud: z.union([z.string(), z.array(z.string())]).default([]),
  jti: z.string().optional(),
  iat: z.number().default(0),
  exp: z.number().default(Infinity),
});

interface Review {
  authenticated?: boolean;
  audiences?: string[];
  error?: string;
  user?: { username?: string; uid?: string };
}

/** Throws a `Refusal`, or the error of an API server that gave no answer. `platform` is the platform's namespace. */
export async function judge(
  api: KubeApi,
  platform: string,
  login: Login,
  signal: AbortSignal,
): Promise<Admission> {
  if (!isDnsLabel(login.team)) throw new Refusal("the login names no team");
  // What the token says of itself can only refuse it. That spares the API server, and gives plainer words.
  const { data: claims } = Token.safeParse(payloadOf(login.token));
  if (!claims) throw new Refusal("the token is not a ServiceAccount token");
  if (![claims.aud].flat().includes(TOKEN_AUDIENCE))
    throw new Refusal(`the token is for another audience, and not for ${TOKEN_AUDIENCE}`);

  const member = await review(api, login.token, signal);
  const who = `${member.namespace}/${member.name}`;
  const team = (await api.get({ ...Team, namespace: "", name: login.team }, signal)) as Team | undefined;
  if (!team) throw new Refusal(`there is no Team ${login.team}, so ${who} is no member of it`);
  const account = openAccountOf(team);
  // The spec counts too, since the status may not have caught up with a removal.
  if (names(team, member) && account?.members.some(({ uid }) => uid === member.uid))
    return { as: "member", who, uid: member.uid, account };
  const roles = { [viewerOf(login.team)]: "viewer", [oncallOf(login.team)]: "oncall" } as const;
  const as = member.namespace === platform && Object.hasOwn(roles, member.name) && roles[member.name];
  if (account && as) {
    // Whoever requests a token picks its lifetime, and it would outlast their right to request one.
    if (claims.exp - claims.iat <= VIEWER_TOKEN_S)
      return { as, who, tokenId: claims.jti, expires: claims.exp, account };
    throw new Refusal(
      `${as === "viewer" ? "a viewer's" : "an on-call"} token may last ${VIEWER_TOKEN_S} s at most`,
    );
  }
  throw new Refusal(
    as || names(team, member)
      ? `the Team ${login.team} has not accepted ${who}: see kubectl describe team ${login.team}`
      : `${who} is no member of the Team ${login.team}`,
  );
}

async function review(api: KubeApi, token: string, signal: AbortSignal): Promise<Account["members"][number]> {
  const spec = { token, audiences: [TOKEN_AUDIENCE] };
  const request = {
    apiVersion: "authentication.k8s.io/v1",
    kind: "TokenReview",
    metadata: { name: "" },
    spec,
  };
  const { status } = await api.create(request, { manager: "sluice", signal });
  const { authenticated, audiences = [], error = "", user } = (status ?? {}) as Review;
  if (!authenticated)
    throw new Refusal(
      /expired/i.test(error) ? "the token has expired" : `the API server refuses the token: ${error}`,
    );
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(user?.username ?? "") ?? [];
  // An authenticator that knows nothing of audiences vouches for the token, and names none.
  if (!namespace || !name || !user?.uid || !audiences.includes(TOKEN_AUDIENCE))
    throw new Refusal("the token is not a ServiceAccount token");
  return { namespace, name, uid: user.uid };
}
