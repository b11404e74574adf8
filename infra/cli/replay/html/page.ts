// `sluice replay --html`: collects the steps of a replay as they pass, and writes them to a file as one page.
import { createReadStream, existsSync, statSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { text } from "node:stream/consumers";
import { reasonOf, UsageError } from "../../../../shared/api/errors.js";
import { objectId } from "../../../../shared/api/objects.js";
import type { Difference } from "../../../../shared/replay/compare/effects.js";
import type { Step } from "../../../../shared/replay/steps.js";
import { counted, plain } from "../../../../shared/util/terminal.js";
import { documentOf, SIGNATURE } from "./document.js";
import type { Mark, Row } from "./model.js";
import { rowOf, shown } from "./rows.js";
import { markDifferences, paired } from "./sides.js";

/** A browser has to parse all of a page before it shows any. */
const MAX_MEGABYTES = 100;

export class Page {
  /** What a comparison found, if there was one. */
  differences: Difference[] | undefined;
  readonly #rows = { before: [] as Row[], after: [] as Row[] };
  #size = 0;
  #matched = 0;

  private constructor(private readonly path: string) {}

  /** Refuses a bad path at once, and not after a long replay. */
  static async at(path: string): Promise<Page> {
    const page = new Page(path);
    await page.#explaining(() => checkTarget(path));
    return page;
  }

  /** Passes `steps` on. "before" is the version of `--against`. */
  async *collect(side: "before" | "after", steps: AsyncIterable<Step>): AsyncGenerator<Step> {
    let event = 0;
    const latest = new Map<string, number>();
    for await (const step of steps) {
      if (step.type === "event") {
        event = step.number;
        latest.set(objectId(step.ref), event);
      }
      if (step.type === "run" && step.matches && side === "after") this.#matched++;
      const row = rowOf(step, event, latest);
      this.#rows[side].push(row);
      this.#size += JSON.stringify(row).length;
      if (this.#size > MAX_MEGABYTES * 1e6)
        throw this.#refusal(`it would be over ${MAX_MEGABYTES} MB; narrow the replay with --only or --until`);
      yield step;
    }
  }

  async write(capture: string, files: string[], against: string[] | undefined): Promise<void> {
    const { before, after } = this.#rows;
    const summary = this.#summary();
    const rows = against ? paired(before, after) : after;
    markDifferences(rows, this.differences ?? []);
    const html = documentOf({
      capture: capture === "-" ? "standard input" : shown(basename(capture)),
      files: shown(files.join(" ")),
      against: against && shown(against.join(" ")),
      summary,
      rows,
    });
    await this.#explaining(async () => {
      // Again, since --save may have just written to the same path.
      await checkTarget(this.path);
      await writeFile(this.path, html);
    });
  }

  #summary(): string {
    const { after } = this.#rows;
    const ofType = (type: Row["type"]): number => after.filter((row) => row.type === type).length;
    const marked = (mark: Mark): number => after.filter((row) => row.marks.includes(mark)).length;
    const ifAny = (count: number, words: string): string[] => (count > 0 ? [words] : []);
    const compared = this.#matched + marked("diverges");
    return [
      counted(ofType("event"), "event"),
      counted(ofType("run"), "run"),
      ...ifAny(marked("failed"), counted(marked("failed"), "failed run")),
      ...ifAny(compared, `${this.#matched} of ${counted(compared, "recorded run")} matched`),
      ...ifAny(ofType("unsettled"), `${ofType("unsettled")} never settled`),
      ...ifAny(ofType("warning"), counted(ofType("warning"), "warning")),
      ...(this.differences ? [counted(this.differences.length, "difference")] : []),
    ].join(", ");
  }

  #refusal(reason: string, cause?: unknown): UsageError {
    return new UsageError(plain(`cannot write ${this.path}: ${reason}`), { cause });
  }

  async #explaining(action: () => Promise<void>): Promise<void> {
    await action().catch((error: unknown) => {
      throw this.#refusal(reasonOf(error, { EISDIR: "it is a folder", EACCES: "permission denied" }), error);
    });
  }
}

/** An earlier page may be replaced, and no other file: a slip on the command line must not cost a capture. */
async function checkTarget(path: string): Promise<void> {
  if (path === "" || path === "-") throw new Error("--html needs the name of a file");
  if (!existsSync(dirname(path))) throw new Error("its folder does not exist");
  if (!statSync(path, { throwIfNoEntry: false })?.size) return;
  const start = await text(createReadStream(path, { end: 255 }));
  if (!start.startsWith("<!doctype html>") || !start.includes(SIGNATURE))
    throw new Error("it exists, and is not a page of sluice replay");
}
