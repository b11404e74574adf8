// What goes into the page of `sluice replay --html`. test/slow/replay-page.test.ts opens it in a browser.
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { Page } from "../../infra/cli/replay/html/page.js";
import { rowOf } from "../../infra/cli/replay/html/rows.js";
import { markDifferences, paired } from "../../infra/cli/replay/html/sides.js";
import { compare, effectsOf } from "../../shared/replay/compare/effects.js";
import type { RunStep } from "../../shared/replay/steps.js";
import { tempDir } from "../support/cleanup.js";

const run = (name: string, more: Partial<RunStep> = {}): RunStep => ({
  type: "run",
  at: 0,
  function: "f",
  key: { namespace: "shop", name },
  why: "timer",
  event: 0,
  writes: [],
  logs: [],
  outcome: "reconciled",
  ...more,
});
const rowsOf = (steps: RunStep[]) => steps.map((step) => rowOf(step, 0, new Map()));

describe("the rows of a page", () => {
  it("show a run's effects, its recorded failures, and both sides of a divergence", () => {
    const diverges = { recorded: ["=> failed"], replayed: ["=> reconciled"] };
    const recorded = { revision: "r", durationMs: 1, failures: ["effect create role failed: down"] };
    const row = rowOf(run("a", { effects: [{ name: "create role" }], recorded, diverges }), 0, new Map());
    expect(row.marks).toEqual(["diverges"]);
    expect(row.after?.sections.slice(2)).toMatchObject([
      { heading: "Diverges: in the cluster", lines: diverges.recorded },
      { heading: "Diverges: in this replay", lines: diverges.replayed },
      { heading: "Effects", lines: ["create role"] },
      { heading: "Failed in the cluster", lines: recorded.failures },
    ]);
  });

  it("have no character that reorders a line", () => {
    const row = rowOf(run("a\u202e", { why: "\u202e", error: "b\u202ec" }), 0, new Map());
    expect(JSON.stringify(row)).not.toContain("\u202e");
  });

  it("keep the runs that only the old code made, and mark where the sides part", async () => {
    const failed = { outcome: "failed", error: "no" } as const;
    const before = [run("a", failed), run("b"), run("a", { ...failed, at: 5 })];
    const after = [run("a"), run("b")];
    const rows = paired(rowsOf(before), rowsOf(after));
    markDifferences(rows, compare(await effectsOf(before), await effectsOf(after)));
    expect(rows.map((row) => [row.subject, row.before?.outcome, row.after?.outcome, row.marks])).toEqual([
      ["f shop/a", "failed", "reconciled", ["differs"]],
      ["f shop/b", "reconciled", "reconciled", []],
      ["f shop/a", "failed", undefined, []],
    ]);
  });

  it("include a run that only an expectation has", async () => {
    const rows = rowsOf([run("a")]);
    markDifferences(rows, compare(await effectsOf([run("a"), run("b")]), await effectsOf([run("a")])));
    expect(rows[1]).toMatchObject({
      subject: "f shop/b",
      text: "expected, but did not run",
      marks: ["differs"],
    });
  });
});

describe("the file of a page", () => {
  it.each([
    ["bug.jsonl", "it exists, and is not a page of sluice replay"],
    ["index.html", "it exists, and is not a page of sluice replay"],
    [".", "it is a folder"],
    ["missing/page.html", "its folder does not exist"],
  ])("is not %s", async (name, reason) => {
    const dir = tempDir({ "bug.jsonl": "{}", "index.html": "<!doctype html>" });
    await expect(Page.at(join(dir, name))).rejects.toThrow(`cannot write ${join(dir, name)}: ${reason}`);
  });

  it("is refused once it would be too large for a browser", async () => {
    const logs = Array.from({ length: 100 }, () => ({ level: "info", message: "x".repeat(9000) }));
    async function* endless() {
      for (;;) yield run("a", { logs });
    }
    const steps = (await Page.at(join(tempDir(), "page.html"))).collect("after", endless());
    const drain = async () => {
      while (!(await steps.next()).done);
    };
    await expect(drain()).rejects.toThrow("over 100 MB; narrow the replay with --only or --until");
  });
});
