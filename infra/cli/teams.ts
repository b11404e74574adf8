// `sluice teams`: from flags to the login service, the sweep of accounts, and a worker that runs the Team function.
import { readFile } from "node:fs/promises";
import { Accounts } from "../../functions/teams/accounts/accounts.js";
import { BUILT_IN } from "../../functions/teams/accounts/ids.js";
import { bearer } from "../../functions/teams/accounts/keys.js";
import { teamFunction } from "../../functions/teams/function.js";
import { lobbyLogin, serveLogins } from "../../functions/teams/login/service.js";
import { natsWith, readOrMakeRoot } from "../../functions/teams/root.js";
import { sweep } from "../../functions/teams/sweep.js";
import { systemClock as clock } from "../../shared/adapters/clock.js";
import { connectKube } from "../../shared/adapters/kube/client.js";
import { connectionOptions } from "../../shared/adapters/nats/connect.js";
import { UsageError } from "../../shared/api/errors.js";
import { supervise } from "../../shared/loops/supervise.js";
import { DIRECTIONS, type Directions } from "../../shared/protocol/login.js";
import { createLogger } from "../../shared/telemetry/log.js";
import { untilDone } from "./reachable.js";
import { work } from "./run.js";
import {
  type KubeFlags,
  type LogFlags,
  logOf,
  type MetricsFlags,
  type NatsFlags,
  natsOf,
  type PlatformFlags,
  WORKER_DEFAULTS,
} from "./settings.js";
import { onTermination } from "./signals.js";

export type TeamsFlags = KubeFlags & PlatformFlags & NatsFlags & MetricsFlags & LogFlags;

const WORKER = { ...WORKER_DEFAULTS, drainTimeout: 10_000, blockTimeout: 45_000, runRecords: "off" } as const;
const PUBLISH_EVERY_MS = 30_000;

export async function teams(flags: TeamsFlags): Promise<void> {
  const { sluiceNamespace: namespace, natsUrl: url } = flags;
  const signal = onTermination().first;
  if (url.includes("@"))
    throw new UsageError("the NATS URL is shown to every user, so it must hold no login");
  connectionOptions(natsOf(flags));
  const api = await connectKube(flags);
  const log = await createLogger(logOf(flags));
  const root = await untilDone(() => readOrMakeRoot(api, namespace, clock.now()), log, signal);
  if (!root) return;
  const { keys } = root;
  const nats = natsWith(root, natsOf(flags));
  const accounts = new Accounts(keys, nats, clock);
  const context = { clock, log, signal };

  const publishDirections = supervise(context, async (healthy) => {
    const ca = nats.caFile ? await readFile(nats.caFile, "utf8") : nats.ca;
    const data: Directions = { version: "1", url, "ca.crt": ca, lobby: lobbyLogin(keys) };
    const metadata = { namespace, name: DIRECTIONS };
    await api.apply({ apiVersion: "v1", kind: "ConfigMap", metadata, data }, { manager: "sluice", signal });
    healthy();
    await clock.sleep(PUBLISH_EVERY_MS, signal);
  });
  // Every key runs four times a minute, so a new release needs no new revision.
  const functions = [{ fn: teamFunction({ keys, accounts, namespace, natsUrl: url }), revision: "1" }];
  const own = { ...nats, jwt: bearer(keys.platform, BUILT_IN.platform, "sluice teams") };
  await Promise.all([
    publishDirections,
    serveLogins({ api, keys, namespace, nats }, context),
    sweep(api, accounts, context),
    work({ functions, standalone: [] }, { ...flags, ...WORKER }, { findNats: () => Promise.resolve(own) }),
  ]);
}
