// An expectation: a replay's effects, saved as indented JSON with its fields in one order, to be kept in git.
import { createReadStream, existsSync, statSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { reasonOf, UsageError } from "../../api/errors.js";
import { parseExact } from "../../util/exact-json.js";
import { isRecord } from "../../util/json.js";
import { plain, safeJson } from "../../util/terminal.js";
import { Effect } from "./effects.js";

const FORMAT = "sluice-expectation";
const Expectation = z.object({ effects: z.array(Effect) });

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isRecord(value)) return value;
  const names = Object.keys(value).sort();
  return Object.fromEntries(names.map((name) => [name, sorted(value[name])]));
}

function refusal(action: string, cause: unknown): UsageError {
  const reason = reasonOf(cause, { ENOENT: "no such file or folder" });
  return new UsageError(plain(`cannot ${action}: ${reason}`), { cause });
}

/** Replaces an earlier expectation, and no other file: a slip on the command line must not cost a capture. */
export async function writeExpectation(path: string, effects: Effect[]): Promise<void> {
  try {
    if (existsSync(path) && statSync(path).size > 0) {
      const start = await text(createReadStream(path, { end: 1023 }));
      if (!start.includes(`"${FORMAT}"`)) throw new Error("it exists, and is not an expectation");
    }
    const tidy = effects.map((effect) => ({ ...effect, writes: sorted(effect.writes) }));
    await writeFile(path, `${safeJson({ format: FORMAT, version: 1, effects: tidy }, 2)}\n`);
  } catch (error) {
    throw refusal(`write ${path}`, error);
  }
}

export async function readExpectation(path: string): Promise<Effect[]> {
  try {
    const value: unknown = parseExact(new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path)));
    if (!isRecord(value) || value.format !== FORMAT) throw new Error(`it lacks "format": "${FORMAT}"`);
    if (value.version !== 1)
      throw new Error(`it has version ${JSON.stringify(value.version)}, and this Sluice reads version 1`);
    const { data, error } = Expectation.safeParse(value);
    if (data) return data.effects;
    throw new Error(`${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message}`);
  } catch (error) {
    throw refusal(`read the expectation ${path}`, error);
  }
}
