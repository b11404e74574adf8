// Medians of the rounds, and their Markdown tables.
import { median } from "./statistics.js";
import type { Figures } from "./trial.js";

/** By figure, then by contender. */
export type Summary = Record<string, Record<string, { median: number; rounds: number[] }>>;

export interface Report {
  version: 1;
  setup: {
    /** By scenario. */
    sizes: Record<string, { objects: number; rounds: number; controllers?: number }>;
    cores: number;
    cpu: string;
    node: string;
    /** Absent if no scenario needed it. */
    kubernetes?: string;
  };
  /** By contender, why it could not be built. */
  skipped: Record<string, string>;
  scenarios: Record<string, Summary>;
}

/** `results` holds each contender's figures, round by round. */
export function summarize(results: Map<string, Figures[]>): Summary {
  // The contender with the most figures gives their order, so that parts follow their total.
  const labels = [...results.values()]
    .map(([first]) => Object.keys(first!))
    .sort((a, b) => b.length - a.length);
  const summary: Summary = {};
  for (const label of new Set(labels.flat())) {
    summary[label] = {};
    for (const [contender, figures] of results) {
      const rounds = figures.flatMap((round) => round[label] ?? []);
      if (rounds.length > 0) summary[label][contender] = { median: median(rounds), rounds };
    }
  }
  return summary;
}

export function markdown({ setup, skipped, scenarios }: Report): string {
  const { sizes, cores, cpu, node, kubernetes } = setup;
  const sections = Object.entries(scenarios).flatMap(([name, summary]) => {
    const { objects, rounds, controllers } = sizes[name]!;
    const sampling = rounds > 1 ? `medians of ${rounds} rounds, with Sluice's range` : "one round";
    const size = `${objects} objects${controllers ? ` and ${controllers} controllers` : ""}`;
    return [`${size}; ${sampling}.`, table(name, summary)];
  });
  return [
    `${cores} cores (${cpu}), Node ${node}${kubernetes ? `, Kubernetes ${kubernetes}` : ""}.`,
    ...Object.entries(skipped).map(([contender, reason]) => `The ${contender} was skipped: ${reason}`),
    ...sections,
  ].join("\n\n");
}

const number = (value: number) =>
  value.toFixed(value >= 100 || Number.isInteger(value) ? 0 : value >= 10 ? 1 : 2);

/** Sluice is divided by each of its peers. A variant of Sluice is divided by the informer, and by plain Sluice. */
function ratiosAmong(contenders: string[]): [string, string][] {
  const isVariant = (contender: string) => contender.startsWith("sluice ");
  const pairs = contenders.flatMap((contender): [string, string][] =>
    isVariant(contender)
      ? [
          [contender, "informer"],
          [contender, "sluice"],
        ]
      : [["sluice", contender]],
  );
  return pairs.filter(
    ([over, under]) => over !== under && contenders.includes(over) && contenders.includes(under),
  );
}

function table(name: string, summary: Summary): string {
  const contenders = [...new Set(Object.values(summary).flatMap(Object.keys))];
  const ratios = ratiosAmong(contenders);
  const rows = Object.entries(summary).map(([label, cells]) => {
    const cell = (contender: string) => {
      if (!cells[contender]) return "";
      const { median, rounds } = cells[contender];
      const [low, high] = [Math.min(...rounds), Math.max(...rounds)].map(number);
      const range = contender === "sluice" && low !== high ? ` (${low}-${high})` : "";
      return number(median) + range;
    };
    const ratio = ([over, under]: [string, string]) =>
      cells[over] && cells[under]?.median ? (cells[over].median / cells[under].median).toFixed(2) : "";
    return [label, ...contenders.map(cell), ...ratios.map(ratio)];
  });
  const head = [name, ...contenders, ...ratios.map((pair) => pair.join(" / "))];
  const widths = head.map((_, column) => Math.max(...[head, ...rows].map((row) => row[column]!.length)));
  const rule = widths.map((width, column) => (column ? ":" : "-").padStart(width, "-"));
  const pad = (text: string, column: number) => text[column ? "padStart" : "padEnd"](widths[column]!);
  return [head, rule, ...rows].map((row) => `| ${row.map(pad).join(" | ")} |`).join("\n");
}
