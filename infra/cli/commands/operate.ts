// The commands that look into a running deployment, or tidy it.
import { Option } from "commander";
import type { ExplainFlags } from "../explain/index.js";
import type { ForgetFlags } from "../forget.js";
import type { StatusFlags } from "../per-team.js";
import { kubeSettings, natsSettings, scopeSettings, setting, teamSettings, text } from "../settings.js";
import type { AddCommand } from "./group.js";

export function operateCommands(command: AddCommand): void {
  command("status", "show each function's grants, backlog and failing keys", "sluice status --team shop", [
    teamSettings,
    kubeSettings,
    natsSettings,
  ])
    .addOption(setting("--teams <file>", "SLUICE_TEAMS", "show every team in a teams file", text))
    .option("--json", "print JSON, with every namespace")
    .action(async (flags: StatusFlags) => (await import("../status/index.js")).status(flags));

  command(
    "explain <kind/name...>",
    "say why an object's last run happened, or why it is not being reconciled",
    "sluice explain website/hello -n shop",
    [teamSettings, kubeSettings, natsSettings],
  )
    .option("-n, --namespace <name>", "the object's namespace", "default")
    .addOption(setting("--teams <file>", "SLUICE_TEAMS", "ask every team in a teams file", text))
    .option("--json", "print JSON")
    .action(async (words: string[], flags: ExplainFlags) =>
      (await import("../explain/index.js")).explain(words, flags),
    );

  command(
    "forget <function>",
    "retire a function that has no workers",
    "sluice forget website --release-finalizers",
    [teamSettings, kubeSettings, scopeSettings, natsSettings],
  )
    .option("--release-finalizers", "first remove its finalizer from every object, with no clean-up")
    .option("--kind <apiVersion/Kind>", "the kind to release, if the subscription or its grants are gone")
    .addOption(
      new Option(
        "--webhooks",
        "only remove its webhook configurations, as after dropping its hooks",
      ).conflicts("releaseFinalizers"),
    )
    .action(async (name: string, flags: ForgetFlags) => (await import("../forget.js")).forget(name, flags));
}
