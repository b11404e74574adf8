// How a team's workers and its viewers find NATS, and log in with no key.
import { z } from "zod";

/** The audience of a ServiceAccount token for NATS. The API server accepts no such token, so NATS cannot act with it. */
export const TOKEN_AUDIENCE = "nats.kube-sluice.dev";

/** The ConfigMap, in the platform's namespace, that says where NATS is. Every authenticated user may read it. */
export const DIRECTIONS = "sluice-nats";

export const Directions = z.object({
  version: z.literal("1"),
  /** A comma list. */
  url: z.string(),
  "ca.crt": z.string().optional(),
  /** A login that can only ask why another login was refused. */
  lobby: z.string(),
});
export type Directions = z.infer<typeof Directions>;

/** NATS tells a refused client no reason. So the client sends its team and token here, from the lobby. "" means none. */
export const WHY_REFUSED = "login.why";

/** Takes the place of "$JS.API" in a viewer's account. */
export const VIEWER_API = "team.api";

/** The shortest lifetime that the API server gives a token. A person who loses the Role is out this much later. */
export const VIEWER_TOKEN_S = 600;

/** The ServiceAccount whose token reads a team, and the Role that may request that token. */
export const viewerOf = (team: string): string => `${team}-viewer`;

/** The same for a token that may send a team's commands: pause, resume and retry. */
export const oncallOf = (team: string): string => `${team}-oncall`;

/** The servers of `url` that are Pods of the platform, as in "tls://nats-0.nats.sluice.svc:4222". */
export function podsIn(url: string, namespace: string): { pod: string; host: string; port: number }[] {
  return url.split(",").flatMap((one) => {
    const [, host, pod, where, port = 4222] =
      /^\s*\w+:\/\/(([\w-]+)\.[\w-]+\.([\w-]+)\.svc[\w.-]*)(?::(\d+))?\s*$/.exec(one) ?? [];
    return host && pod && where === namespace ? [{ pod, host, port: Number(port) }] : [];
  });
}
