// How a worker or a person reaches a Team's account with nothing but access to the API server.
import { systemClock } from "../../shared/adapters/clock.js";
import { connectKube, type KubeClient } from "../../shared/adapters/kube/client.js";
import type { KubeSettings } from "../../shared/adapters/kube/kubeconfig.js";
import { isInPod } from "../../shared/admission/place.js";
import { hasCode } from "../../shared/api/errors.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import {
  DIRECTIONS,
  Directions,
  oncallOf,
  podsIn,
  TOKEN_AUDIENCE,
  VIEWER_TOKEN_S,
  viewerOf,
} from "../../shared/protocol/login.js";
import { Tunnel } from "./tunnel.js";

const RENEW_EVERY_MS = 120_000;

interface Wanted {
  team: string;
  /** Without it, the login is a person's: one that sends commands, or else a viewer's. */
  tokenFile: string | undefined;
  isOncall: boolean;
  /** The platform's. */
  namespace: string;
  /** What the user has set, which wins over what the cluster says. */
  own: Partial<NatsSettings>;
}

export async function teamFinder(
  kubeSettings: KubeSettings,
  { team: name, tokenFile, isOncall, namespace, own }: Wanted,
): Promise<() => Promise<NatsSettings>> {
  const api = await connectKube(kubeSettings);
  const tunnel = new Tunnel(api, namespace);
  let viewerToken: (() => string) | undefined;

  return async () => {
    const { url, lobby, "ca.crt": ca } = await readDirections(api, namespace);
    const token = tokenFile
      ? { tokenFile }
      : { viewerToken: (viewerToken ??= await renewedToken(api, namespace, name, isOncall)) };
    const pods = own.url || isInPod(kubeSettings) ? [] : podsIn(url, namespace);
    return {
      ...own,
      ...(pods.length > 0 ? await tunnel.toAnyOf(pods) : { url: own.url ?? url }),
      ca: own.caFile ? undefined : ca,
      team: { name, lobby, ...token },
    };
  };
}

async function readDirections(api: KubeClient, namespace: string): Promise<Directions> {
  const where = `the ConfigMap ${namespace}/${DIRECTIONS}`;
  const advice = "is the chart installed, and in that namespace? --sluice-namespace names another";
  const found = await api
    .get({ apiVersion: "v1", kind: "ConfigMap", namespace, name: DIRECTIONS })
    .catch((error: unknown) => {
      // The right to read it comes with the chart.
      if (!hasCode(error, 403)) throw error;
    });
  if (!found) throw new Error(`cannot find NATS without ${where}: ${advice}`);
  const { data } = Directions.safeParse(found.data);
  if (!data) throw new Error(`${where} is not of version 1, which this Sluice reads`);
  return data;
}

async function renewedToken(
  api: KubeClient,
  namespace: string,
  team: string,
  isOncall: boolean,
): Promise<() => string> {
  const [name, deed] = isOncall ? [oncallOf(team), "pause, resume or retry in"] : [viewerOf(team), "read"];
  const request = (): Promise<string> =>
    api.requestToken({ namespace, name }, TOKEN_AUDIENCE, VIEWER_TOKEN_S);
  let token = await request().catch((cause: unknown) => {
    if (hasCode(cause, 403))
      throw new Error(
        `you may not ${deed} the Team ${team}: that takes a RoleBinding to the Role ${name} in ${namespace}`,
        { cause },
      );
    throw hasCode(cause, 404)
      ? new Error(`there is no Team ${team}, or it has no account yet`, { cause })
      : cause;
  });
  void (async () => {
    for (;;) {
      await systemClock.sleep(RENEW_EVERY_MS);
      // If this goes on failing, NATS says in the end that the token has expired.
      token = await request().catch(() => token);
    }
  })();
  return () => token;
}
