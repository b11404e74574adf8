// Which functions a capture holds effects of. They are sealed from their first run, however late that effect comes.
import { statSync } from "node:fs";
import { z } from "zod";
import { parseAs } from "../../util/json.js";
import { readLines } from "./lines.js";

const RunLine = z.object({
  type: z.literal("run"),
  run: z.object({ function: z.string(), calls: z.array(z.object({ verb: z.string() })) }),
});

/** Finds none in a pipe, which can be read only once. */
export async function functionsWithEffects(path: string): Promise<Set<string>> {
  const names = new Set<string>();
  try {
    if (path === "-" || !statSync(path).isFile()) return names;
    for await (const lines of readLines(path, () => {})) {
      for (const { text } of lines) {
        const run = text.includes('"effect"') ? parseAs(RunLine, text)?.run : undefined;
        if (run?.calls.some(({ verb }) => verb === "effect")) names.add(run.function);
      }
    }
  } catch {
    // The replay stops at the same place, and says what is wrong with the file.
  }
  return names;
}
