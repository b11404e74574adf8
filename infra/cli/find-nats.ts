// From flags to NATS settings. With --team, the cluster says where NATS is, and the login is a ServiceAccount token.
import { UsageError } from "../../shared/api/errors.js";
import type { NatsSettings } from "../../shared/ports/bus.js";
import { DEFAULT_NATS_URL, type KubeFlags, type NatsFlags, natsOf, type TeamFlags } from "./settings.js";

/** Call it before each connection. */
export type FindNats = () => Promise<NatsSettings>;

/** A "viewer" only reads, and "oncall" only sends commands. Their tokens are requested as needed. Throws UsageError. */
export function natsFinder(
  flags: KubeFlags & NatsFlags & TeamFlags,
  needs: "member" | "viewer" | "oncall",
): FindNats {
  const { team, natsTokenFile: tokenFile, sluiceNamespace: namespace = "sluice" } = flags;
  const given = natsOf(flags);
  if (!team && tokenFile)
    throw new UsageError("--nats-token-file (NATS_TOKEN_FILE) needs --team (SLUICE_TEAM)");
  if (!team) return () => Promise.resolve(given);
  if (!tokenFile && needs === "member")
    throw new UsageError(
      "--team (SLUICE_TEAM) needs --nats-token-file (NATS_TOKEN_FILE), with a member's token",
    );
  if (given.credsFile ?? given.nkeyFile)
    throw new UsageError("--team (SLUICE_TEAM) needs no key: unset NATS_CREDS and NATS_NKEY");

  const own = { ...given, url: given.url === DEFAULT_NATS_URL ? undefined : given.url };
  let finder: Promise<FindNats> | undefined;
  const load = async (): Promise<FindNats> =>
    (await import("../team/finder.js")).teamFinder(flags, {
      team,
      tokenFile,
      isOncall: needs === "oncall",
      namespace,
      own,
    });
  return async () => (await (finder ??= load()))();
}
