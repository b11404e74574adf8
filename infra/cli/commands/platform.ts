// The commands of the chart's own Pods, beside `sluice forward`.
import type { NatsConfigFlags } from "../nats-config.js";
import { kubeSettings, logSettings, metricsSettings, natsSettings, platformSettings } from "../settings.js";
import type { TeamsFlags } from "../teams.js";
import type { AddCommand } from "./group.js";

export function platformCommands(command: AddCommand): void {
  command(
    "teams",
    "make a NATS account for each Team, and check the tokens of those who log in",
    "NATS_URL=tls://nats-0.nats.sluice.svc:4222 sluice teams",
    [kubeSettings, platformSettings, natsSettings, metricsSettings, logSettings],
  ).action(async (flags: TeamsFlags) => (await import("../teams.js")).teams(flags));

  command(
    "nats-config",
    "print the part of a nats-server's configuration that Teams need",
    "sluice nats-config --accounts-dir /var/lib/nats/accounts > sluice.conf",
    [kubeSettings, platformSettings],
  )
    .requiredOption("--accounts-dir <dir>", "where the server keeps its accounts, on the volume of its store")
    .option(
      "--out <dir>",
      "on the server's host: write sluice.conf there, and sign the accounts anew if the root key was replaced",
    )
    .option("--hosts <names>", "with --out, also write ca.crt, tls.crt and tls.key for this comma list")
    .action(async (flags: NatsConfigFlags) => (await import("../nats-config.js")).natsConfig(flags));
}
