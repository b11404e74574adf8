// An alert is complete only with a runbook entry, a promtool case and a drill.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ENTRIES } from "../runbook/entries.js";
import { ROOT } from "../support/process.js";
import { ALERTS } from "../support/prometheus.js";

const DIR = join(ROOT, "test/runbook");
const names = ALERTS.map(({ alert }) => alert).sort();

function namesIn(suffix: string, pattern: RegExp): string[] {
  const files = readdirSync(DIR).filter((name) => name.endsWith(suffix));
  const text = files.map((name) => readFileSync(join(DIR, name), "utf8")).join("\n");
  return [...new Set(text.match(pattern))].sort();
}

it("has a runbook entry, a promtool case and a drill for each alert, and for nothing else", () => {
  expect(Object.keys(ENTRIES).sort()).toEqual(names);
  expect(namesIn(".test.yaml", /(?<=alertname=")\w+/g)).toEqual(names);
  expect(namesIn(".drill.ts", /(?<=^drill\(")\w+/gm)).toEqual(names);
});

it("links each alert to an entry with a command, and reads only the series of Sluice's jobs", () => {
  for (const { alert, expr, annotations } of ALERTS) {
    expect(annotations.runbook).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
    expect(ENTRIES[alert].cause, alert).not.toEqual([]);
    const withoutSelectors = expr.replace(/\w+\{job=~?"sluice-.*?\}/g, "");
    expect(withoutSelectors, alert).not.toMatch(/\{|\b(sluice|controller|workqueue|leader|process)_/);
  }
});
