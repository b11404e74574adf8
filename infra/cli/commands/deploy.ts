// The commands that set a deployment up, and the two that it runs.
import { Option } from "commander";
import type { AccountsFlags } from "../accounts.js";
import type { ForwardFlags } from "../forward.js";
import type { ManifestsFlags } from "../manifests.js";
import type { RunFlags } from "../run.js";
import {
  duration,
  FORWARDER_DEFAULTS,
  kubeSettings,
  logSettings,
  metricsSettings,
  natsSettings,
  oneOf,
  platformSettings,
  scopeSettings,
  setting,
  teamSettings,
  text,
  webhookSettings,
  webhookUrlSettings,
  wholeNumber,
  WORKER_DEFAULTS,
} from "../settings.js";
import type { AddCommand } from "./group.js";

const repeated = (word: string, earlier: string[] = []): string[] => [...earlier, word];

export function deployCommands(command: AddCommand): void {
  // The NATS flags have no variables: a shell's NATS_URL is for this machine, and may hold a password.
  command(
    "manifests <files...>",
    "write the CRDs, RBAC and workloads that run functions; needs no cluster",
    "sluice manifests website.ts --team shop --namespace web --image example.com/website:1.0 | kubectl apply -f -",
    [scopeSettings],
  )
    .requiredOption("-n, --namespace <name>", "where the worker runs")
    .requiredOption("--image <image>", "holds the files, and has sluice as its entry point")
    .option("--team <name>", "log in to NATS as a member of this Team, with no key")
    .option(
      "--name <name>",
      "names the Deployment and ServiceAccount that all the functions share (default: the first function's)",
    )
    .option("--replicas <n>", "how many workers (default: 2); with --keda, the most (default: 5)")
    .addOption(
      new Option("--crds <which>", "the CRDs to write; own leaves out kinds that are only watched")
        .choices(["own", "all", "none"])
        .default("own"),
    )
    .option("--forwarder <namespace/name>", "the forwarder's ServiceAccount (default: sluice/forwarder)")
    .option(
      "--nats-url <urls>",
      "NATS as a Pod reaches it, with no login; NATS_URL is not read (default: found by a team's workers, else nats://nats.sluice.svc:4222)",
    )
    .option(
      "--nats-secret <name>",
      "without --team, a Secret whose key nkey holds the team's NATS key (default: sluice-nats)",
    )
    .option("--no-nats-secret", "for a NATS that asks for no login")
    .option("--webhook-port <port>", "where the Pods serve hooks (default: 9443); 10250 suits private GKE")
    .option("--env <NAME=VALUE>", "a further variable of the workers; may be repeated", repeated)
    .option("--pod-monitor", "add a PodMonitor, so that Prometheus scrapes the workers")
    .option("--alerts", "add the PrometheusRule for all functions; a cluster needs only one")
    .option("--dashboard", "add the Grafana dashboard for all functions; a cluster needs only one")
    .option("--monitoring-label <name=value>", "a label for those three objects; may be repeated", repeated)
    .option("--keda", "scale with the backlog, down to zero")
    .option(
      "--nats-account <name>",
      "for --keda, the NATS account (default: --team's, else default, or $G with no login)",
    )
    .option(
      "--nats-monitor <host:port>",
      "for --keda, NATS's monitor (default: port 8222 of --nats-url's host, or of the platform's NATS)",
    )
    .addOption(
      new Option("--olm", "write an Operator Lifecycle Manager bundle").conflicts([
        "keda",
        "podMonitor",
        "alerts",
        "dashboard",
      ]),
    )
    .option("--bundle-version <version>", "for --olm (default: 0.1.0)")
    .option(
      "--out <path>",
      "a file or, with --olm, a directory, which is overwritten (default: standard output)",
    )
    .action(async (files: string[], flags: ManifestsFlags) =>
      (await import("../manifests.js")).manifests(files, flags),
    );

  command(
    "accounts <teams-file>",
    "write a NATS account and keys for each team",
    "sluice accounts teams.yaml --out nats",
    [],
  )
    .requiredOption("--out <dir>", "where to write; keys that are there already are kept")
    .action(async (file: string, flags: AccountsFlags) =>
      (await import("../accounts.js")).accounts(file, flags),
    );

  command(
    "forward",
    "watch the cluster, and publish to NATS what workers ask for",
    "NATS_URL=nats://nats:4222 sluice forward",
    [kubeSettings, scopeSettings, platformSettings, natsSettings, metricsSettings, logSettings],
  )
    .addOption(
      setting(
        "--watch-timeout <duration>",
        "SLUICE_WATCH_TIMEOUT",
        "the longest that a watch request lasts, and so that a dead watch can go unseen",
        duration("1s", "1h"),
        FORWARDER_DEFAULTS.watchTimeout,
      ),
    )
    .addOption(
      setting(
        "--teams <file>",
        "SLUICE_TEAMS",
        "serve these teams, each with what its RBAC allows; with no teams, the forwarder itself is the only one",
        text,
      ),
    )
    .addOption(
      setting(
        "--team-objects <on|off>",
        "SLUICE_TEAM_OBJECTS",
        "serve the cluster's Teams, beside those of --teams; a Team replaces the entry of its name",
        oneOf(["on", "off"]),
        "off",
      ),
    )
    .addOption(
      setting(
        "--retire-after <duration>",
        "SLUICE_RETIRE_AFTER",
        "forget a function whose backlog no worker serves for this long",
        duration("1s", "3650d"),
        FORWARDER_DEFAULTS.retireAfter,
      ),
    )
    .addOption(
      setting(
        "--history <duration>",
        "SLUICE_HISTORY",
        "how long events are kept for sluice record, or off",
        (value) => (/^\s*(off|0s?)\s*$/i.test(value) ? 0 : duration("1s", "30d")(value)),
        FORWARDER_DEFAULTS.history,
      ),
    )
    .addOption(
      setting(
        "--history-mib <n>",
        "SLUICE_HISTORY_MIB",
        "the most MiB of history for each team",
        wholeNumber(1, 1_000_000),
        FORWARDER_DEFAULTS.historyMib,
      ),
    )
    .action(async (flags: ForwardFlags) => (await import("../forward.js")).forward(flags));

  command("run <files...>", "run functions as a worker", "WATCH_NAMESPACE=shop,blog sluice run website.ts", [
    kubeSettings,
    scopeSettings,
    teamSettings,
    natsSettings,
    webhookUrlSettings,
    webhookSettings,
    metricsSettings,
    logSettings,
  ])
    .addOption(
      setting(
        "--concurrency <n>",
        "SLUICE_CONCURRENCY",
        "runs at once, for each function",
        wholeNumber(1, 1000),
        String(WORKER_DEFAULTS.concurrency),
      ),
    )
    .addOption(
      setting(
        "--resync <duration>",
        "SLUICE_RESYNC",
        "how often every key runs without a change",
        duration("1s", "365d"),
        `${WORKER_DEFAULTS.resync / 3_600_000}h`,
      ),
    )
    .addOption(
      setting(
        "--drain-timeout <duration>",
        "SLUICE_DRAIN_TIMEOUT",
        "how long runs may go on after SIGTERM",
        duration("0s", "1h"),
        "25s",
      ),
    )
    .addOption(
      setting(
        "--block-timeout <duration>",
        "SLUICE_BLOCK_TIMEOUT",
        "how long a run's synchronous code may hold the process before it is ended",
        duration("1s", "24h"),
        "45s",
      ),
    )
    .addOption(
      setting(
        "--idle-exit <duration>",
        "SLUICE_IDLE_EXIT",
        "exit once there has been nothing to do for this long",
        duration("100ms", "365d"),
      ),
    )
    .addOption(
      setting(
        "--run-records <on|off>",
        "SLUICE_RUN_RECORDS",
        "whether each run leaves a record for sluice record",
        oneOf(["on", "off"]),
        "on",
      ),
    )
    .addOption(
      setting(
        "--with-forwarder <on|off>",
        "SLUICE_WITH_FORWARDER",
        "also be the forwarder, with its default settings, for an install of one team",
        oneOf(["on", "off"]),
        "off",
      ),
    )
    .action(async (files: string[], flags: RunFlags) => (await import("../run.js")).run(files, flags));
}
