// Recording what workers have done, and replaying it, with the real commands.
import { join } from "node:path";
import { tempDir } from "./cleanup.js";
import { sluice } from "./process.js";

/** Everything that the account's history holds. Resolves to the file. */
export async function recordHistory(env: Record<string, string>, ...flags: string[]): Promise<string> {
  const out = join(tempDir(), "capture.jsonl");
  const recorder = sluice(["record", "--since", "1h", "--out", out, ...flags], env);
  if ((await recorder.exited).code !== 0) throw new Error(recorder.stderr);
  return out;
}

/** The runs and the summary of `sluice replay --json`. */
export async function replayed(capture: string, file: string, env = {}) {
  const replay = sluice(["replay", capture, file, "--json"], env);
  if ((await replay.exited).code !== 0) throw new Error(replay.stderr);
  const steps = replay.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  return { runs: steps.filter(({ type }) => type === "run"), summary: steps.at(-1) };
}
