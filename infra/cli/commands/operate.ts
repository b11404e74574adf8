// The commands that look into a running deployment, act on it, or tidy it.
import { type Command, Option } from "commander";
import type { ActFlags, sendCommand } from "../act.js";
import type { ExplainFlags } from "../explain/index.js";
import type { ForgetFlags } from "../forget.js";
import { kubeSettings, natsSettings, scopeSettings, setting, teamSettings, text } from "../settings.js";
import type { WatchFlags } from "../status/index.js";
import type { AddCommand } from "./group.js";

export function operateCommands(command: AddCommand): void {
  command("status", "show each function's grants, backlog and failing keys", "sluice status --team shop", [
    teamSettings,
    kubeSettings,
    natsSettings,
  ])
    .addOption(setting("--teams <file>", "SLUICE_TEAMS", "show every team in a teams file", text))
    .option("-w, --watch", "keep a live table of runs, errors and waits, until Ctrl-C")
    .option("--json", "print JSON, with every namespace; with --watch, a line each time")
    .action(async (flags: WatchFlags) => (await import("../status/index.js")).status(flags));

  command(
    "explain <kind/name...>",
    "say why an object's last run happened, or why it is not being reconciled",
    "sluice explain website/hello -n shop",
    [teamSettings, kubeSettings, natsSettings],
  )
    .option("-n, --namespace <name>", "the object's namespace; ignored for a cluster-scoped kind", "default")
    .addOption(setting("--teams <file>", "SLUICE_TEAMS", "ask every team in a teams file", text))
    .option("--history", "also list its recent runs, and any fight over a field")
    .option("--json", "print JSON")
    .action(async (words: string[], flags: ExplainFlags) =>
      (await import("../explain/index.js")).explain(words, flags),
    );

  const act = (usage: string, description: string, example: string, namespace: string): Command =>
    command(usage, description, example, [teamSettings, kubeSettings, natsSettings])
      .option("-n, --namespace <name>", namespace)
      .option("--json", "print JSON");
  const send = async (...given: Parameters<typeof sendCommand>): Promise<void> =>
    (await import("../act.js")).sendCommand(...given);

  act(
    "pause <function>",
    "hold a function's keys on all replicas",
    "sluice pause website -n shop",
    "only this namespace",
  )
    .option("--force", "also if no worker has subscribed yet")
    .action((fn: string, flags: ActFlags) => send("pause", fn, flags));
  act(
    "resume <function>",
    "end a pause, and catch up",
    "sluice resume website -n shop",
    "only the pause of this namespace",
  ).action((fn: string, flags: ActFlags) => send("resume", fn, flags));
  act(
    "retry <function> [name]",
    "run one key now, or all of them",
    "sluice retry website --failing",
    'only this namespace; with a name, it defaults to "default"',
  )
    .option("--failing", "only keys that are in backoff, or have a terminal error")
    .action((fn: string, name: string | undefined, flags: ActFlags) => send("retry", fn, flags, name));

  command(
    "forget <function>",
    "retire a function that has no workers",
    "sluice forget website --release-finalizers",
    [teamSettings, kubeSettings, scopeSettings, natsSettings],
  )
    .option("--release-finalizers", "first remove its finalizer from every object, with no clean-up")
    .option(
      "--kind <apiVersion/Kind>",
      "the kind to release, such as example.com/v1/Widget, if the subscription or its grants are gone",
    )
    .addOption(
      new Option(
        "--webhooks",
        "only remove its webhook configurations, as after dropping its hooks; needs no NATS",
      ).conflicts("releaseFinalizers"),
    )
    .action(async (name: string, flags: ForgetFlags) => (await import("../forget.js")).forget(name, flags));
}
