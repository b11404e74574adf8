// The reference pages, made from the definitions of the commands and of the metrics.
import type { Command, Option } from "commander";
import { format } from "prettier";
import { Registry } from "prom-client";
import { program } from "../../infra/cli/program.js";
import { systemClock } from "../../shared/adapters/clock.js";
import { functionMetrics } from "../../shared/telemetry/function-metrics.js";
import { runMetrics } from "../../shared/telemetry/run-metrics.js";
import { stateMetrics } from "../../shared/telemetry/state-metrics.js";
import { LastContact, Vitals } from "../../shared/telemetry/vitals.js";

const notice = (source: string) => `<!-- Written by \`npm run docs\`. To change it, edit ${source}. -->`;
const code = (text: string | undefined) => (text ? `\`${text}\`` : "");
const capitalized = (text: string) => text.replace(/^./, (first) => first.toUpperCase());
/** Help is plain text, so nothing in it may be taken for Markdown. */
const prose = (text: string) => text.replace(/[*<[~$]/g, "\\$&");

/** Leaves out the columns that are empty. */
function table(heads: string[], rows: string[][]): string {
  if (rows.length === 0) return "";
  const line = (cells: string[]) =>
    `| ${cells
      .filter((_, column) => rows.some((row) => row[column]))
      .map((cell) => cell.replaceAll("|", "\\|"))
      .join(" | ")} |`;
  return [heads, heads.map(() => "---"), ...rows].map(line).join("\n");
}

function flagTable(options: Option[]): string {
  const rows = options.map((option) => [
    code(option.flags),
    code(option.envVar),
    option.mandatory ? "required" : code(option.defaultValueDescription ?? option.defaultValue),
    prose(option.description) + (option.argChoices ? ` (${option.argChoices.map(code).join(", ")})` : ""),
  ]);
  return table(["flag", "variable", "default", "meaning"], rows);
}

/** The settings that commands share, by their heading in `--help`. */
function sharedSettings(commands: readonly Command[]): Map<string, Option[]> {
  const groups = new Map<string, Option[]>();
  for (const option of commands.flatMap(({ options }) => options)) {
    const heading = option.helpGroupHeading?.replace(/:$/, "");
    if (heading === undefined) continue;
    const known = groups.get(heading) ?? [];
    if (!known.some(({ flags }) => flags === option.flags)) groups.set(heading, [...known, option]);
  }
  return groups;
}

function commandSection(command: Command, allShared: Map<string, Option[]>): string[] {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  const [, example] = /^Example:\n +(.*)/m.exec(help)!;
  const shared = [...sharedSettings([command])].map(([heading, options]) => {
    const link = `[${heading}](#${heading.toLowerCase()})`;
    if (options.length === allShared.get(heading)!.length) return link;
    return `${link} (only ${options.map(({ long }) => code(long)).join(" and ")})`;
  });
  return [
    `## \`sluice ${command.name()}\``,
    `${code(`sluice ${command.name()} ${command.usage()}`)}: ${prose(command.description())}.`,
    `\`\`\`sh\n${example}\n\`\`\``,
    flagTable(command.options.filter((option) => !option.helpGroupHeading)),
    shared.length > 0 ? `Shared settings: ${shared.join(", ")}.` : "",
  ];
}

function settingsPage(): string[] {
  const shared = sharedSettings(program.commands);
  return [
    "# Commands, flags and variables",
    notice("the help texts in infra/cli"),
    "A flag wins over its variable, and an empty variable counts as unset. [The command line](command-line.md) has the " +
      "exit codes, and the variables that have no flag.",
    ...program.commands.flatMap((command) => commandSection(command, shared)),
    "## Shared settings",
    ...[...shared].flatMap(([heading, options]) => [`### ${capitalized(heading)}`, flagTable(options)]),
  ];
}

function metricTable(register: (registry: Registry, vitals: Vitals) => unknown): string {
  const registry = new Registry();
  register(registry, new Vitals(systemClock));
  const rows = (registry.getMetricsAsArray() as any[])
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .map(({ name, type, labelNames, help }) => [
      code(name),
      type,
      labelNames.map(code).join(", "),
      prose(help),
    ]);
  return table(["metric", "type", "labels", "meaning"], rows);
}

function metricsPage(): string[] {
  return [
    "# Metrics",
    notice("the help texts in shared/telemetry"),
    "[Monitoring](monitoring.md#reading-the-metrics) explains the labels, and which series must not be added up. Node's " +
      "`process_*` and `nodejs_*` metrics are served too, and so are [a function's own](own-metrics.md).",
    "## Runs and queues",
    "Workers report these.",
    metricTable(runMetrics),
    "## Functions",
    "The active forwarder reads these from NATS at each scrape, so they exist while no worker runs.",
    metricTable(functionMetrics),
    "## Connections, grants and watches",
    "Only forwarders report watches, leadership and storage, and only workers report consumers. Both report the rest.",
    metricTable((registry, vitals) => stateMetrics(registry, vitals, new LastContact(systemClock))),
  ];
}

/** The text of each generated page, by its path. */
export async function referencePages(): Promise<Record<string, string>> {
  const markdown = (parts: string[]) => format(parts.join("\n\n"), { parser: "markdown" });
  return {
    "docs/settings.md": await markdown(settingsPage()),
    "docs/metrics.md": await markdown(metricsPage()),
  };
}
