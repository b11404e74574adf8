// The login service: NATS's auth callout. It keeps no state, so any replica can answer, and a connection that it has
// admitted lives on without it.
import { z } from "zod";
import { connectNats } from "../../../shared/adapters/nats/connect.js";
import { messageOf } from "../../../shared/api/errors.js";
import { FailureLog, type LoopContext } from "../../../shared/loops/supervise.js";
import type { NatsSettings } from "../../../shared/ports/bus.js";
import type { KubeApi } from "../../../shared/ports/kube.js";
import { WHY_REFUSED } from "../../../shared/protocol/login.js";
import { withBus } from "../../../shared/records/connection.js";
import { parseAs } from "../../../shared/util/json.js";
import { aborted } from "../../../shared/util/signals.js";
import { oneLine } from "../../../shared/util/terminal.js";
import { LOGIN_SERVICE } from "../accounts/claims.js";
import { BUILT_IN, oncallAccountId, viewerAccountId } from "../accounts/ids.js";
import { payloadOf } from "../accounts/jwt.js";
import { bearer, type Keys, UNLIMITED } from "../accounts/keys.js";
import { type Admission, judge, type Login, Refusal } from "./judge.js";

const CALLOUT = "$SYS.REQ.USER.AUTH";
/** NATS gives up on a login after about this long. */
const DEADLINE_MS = 3000;
const MAX_AT_ONCE = { logins: 256, questions: 16 };

/** Only a server can send one, so its signature needs no check. The user is the team, and the password the token. */
const Callout = z.object({
  nats: z.object({
    user_nkey: z.string(),
    server_id: z.object({ id: z.string() }),
    connect_opts: z.object({ user: z.string().default(""), pass: z.string().default("") }),
  }),
});
const Question = z.object({ team: z.string(), token: z.string() });

/** Its holder can ask, and hear answers, but cannot hear the questions of others, which hold their tokens. */
export const lobbyLogin = (keys: Keys): string =>
  bearer(keys.platform, BUILT_IN.lobby, "refused client", {
    pub: { allow: [WHY_REFUSED] },
    sub: { allow: ["_INBOX.>"] },
    subs: 4,
    payload: 16_384,
  });

export async function serveLogins(
  { api, keys, namespace, nats }: { api: KubeApi; keys: Keys; namespace: string; nats: NatsSettings },
  context: LoopContext,
): Promise<void> {
  const refusals = new FailureLog(context, "");
  const atOnce = { logins: 0, questions: 0 };

  /** Resolves to the reason for a refusal, as text. */
  async function decide(login: Login, kind: keyof typeof atOnce): Promise<Admission | string> {
    try {
      if (++atOnce[kind] > MAX_AT_ONCE[kind]) return `the login service is busy with other ${kind}`;
      return await judge(api, namespace, login, AbortSignal.timeout(DEADLINE_MS));
    } catch (error) {
      return oneLine(
        `${error instanceof Refusal ? "" : "the token could not be checked: "}${messageOf(error)}`,
      );
    } finally {
      atOnce[kind]--;
    }
  }

  async function answerCallout(request: string): Promise<string> {
    const { user_nkey: sub, server_id, connect_opts } = Callout.parse(payloadOf(request)).nats;
    const team = connect_opts.user;
    const decision = await decide({ team, token: connect_opts.pass }, "logins");
    if (typeof decision === "string") refusals.raise(`refused a login: ${decision}`);
    else {
      const tokenId = decision.as === "member" ? undefined : decision.tokenId;
      context.log.info({ team, who: decision.who, as: decision.as, tokenId }, "logged in");
    }
    const verdict =
      typeof decision === "string" ? { error: decision } : { jwt: userJwt(keys, sub, team, decision) };
    const response = { type: "authorization_response", issuer_account: BUILT_IN.login, ...verdict };
    return keys.platform.sign({ sub, aud: server_id.id, nats: response });
  }

  async function answerWhy(request: string): Promise<string> {
    const decision = await decide(parseAs(Question, request) ?? { team: "", token: "" }, "questions");
    return typeof decision === "string" ? decision : "";
  }

  const serve = (
    account: string,
    subject: string,
    answer: (request: string) => Promise<string>,
  ): Promise<void> =>
    withBus(
      () => connectNats({ ...nats, jwt: bearer(keys.platform, account, LOGIN_SERVICE) }, "sluice logins"),
      context,
      (bus, signal) => {
        bus.serve(subject, signal, (request) =>
          answer(request).catch((error: unknown) => {
            refusals.raise(error);
            throw error;
          }),
        );
        return aborted(signal).then(() => {});
      },
    );
  await Promise.all([
    serve(BUILT_IN.login, CALLOUT, answerCallout),
    serve(BUILT_IN.lobby, WHY_REFUSED, answerWhy),
  ]);
}

/** A member's login has no end, since its key leaves the account with it. A person's ends with its token. */
function userJwt(keys: Keys, sub: string, team: string, admitted: Admission): string {
  const user = (account: string): object => ({ type: "user", issuer_account: account, ...UNLIMITED });
  const name = admitted.who;
  const { teamUid, id } = admitted.account;
  if (admitted.as === "member") return keys.of(teamUid, admitted.uid).sign({ sub, name, nats: user(id) });
  const [signer, account] =
    admitted.as === "viewer" ? ["viewers", viewerAccountId(team)] : ["oncall", oncallAccountId(team)];
  return keys.of(teamUid, signer).sign({ sub, name, exp: admitted.expires, nats: user(account) });
}
