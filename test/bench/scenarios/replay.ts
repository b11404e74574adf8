// `sluice replay`, from start to exit, with its timeline read from a pipe. How fast is it, and what does its memory
// follow: the length of the capture, or the objects that exist at once?
import assert from "node:assert/strict";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { spawnTied } from "../../../infra/local/leftovers.js";
import { encodeRecord, HEADER } from "../../../shared/replay/capture/format.js";
import { FUNCTION, sluiceCommand } from "../contenders/index.js";
import { ConfigMap, NAMESPACES, Note } from "../stage.js";
import type { Figures, OfflineScenario } from "../trial.js";

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const TRIVIAL = path("../contenders/trivial.ts");
const START = Date.UTC(2030, 0, 1);
const EVENT_EVERY_MS = 10;

/** Of ten events, eight edit a Note, one deletes a Note, and one creates another under a name never used before. */
function* capture(live: number, events: number): Generator<string> {
  let [at, version, born] = [START, 0, 0];
  const create = () => ({ id: born++, generation: 1 });
  const line = (type: "snapshot" | "upsert" | "delete", { id, generation }: ReturnType<typeof create>) => {
    const metadata = {
      name: `note-${id}`,
      namespace: NAMESPACES[id % NAMESPACES.length],
      uid: `00000000-0000-4000-8000-${String(id).padStart(12, "0")}`,
      resourceVersion: String(++version),
      generation,
      creationTimestamp: "2030-01-01T00:00:00Z",
      labels: { app: "notes" },
    };
    const object = { ...Note, metadata, spec: { text: `text ${generation}` } };
    return encodeRecord({ type, at, object, partial: false });
  };

  yield HEADER;
  for (const kind of [Note, ConfigMap]) yield encodeRecord({ type: "covered", at, kind, namespaces: "all" });
  const notes = Array.from({ length: live }, create);
  for (const note of notes) yield line("snapshot", note);
  for (let event = 0; event < events; event++) {
    at += EVENT_EVERY_MS;
    const replaced = Math.floor(event / 10) % live;
    if (event % 10 === 8) yield line("delete", notes[replaced]!);
    else if (event % 10 === 9) yield line("upsert", (notes[replaced] = create()));
    else {
      const note = notes[(event * 7919) % live]!;
      note.generation++;
      yield line("upsert", note);
    }
  }
  yield encodeRecord({ type: "end", at });
}

async function measure(command: string, dir: string, fn: string, live: number, events: number) {
  const file = join(dir, "capture.jsonl");
  await pipeline(capture(live, events), createWriteStream(file, { highWaterMark: 1 << 20 }));
  const started = performance.now();
  const child = spawnTied(
    process.execPath,
    ["--import", path("../contenders/peak.mjs"), command, "replay", file, fn],
    { stdio: ["ignore", "pipe", "inherit", "pipe"] },
  );
  let tail = Buffer.alloc(0);
  child.stdout!.on(
    "data",
    (chunk: Buffer) => (tail = Buffer.concat([tail, chunk.subarray(-200)]).subarray(-200)),
  );
  const [status, [code]] = await Promise.all([text(child.stdio[3] as Readable), once(child, "close")]);
  const seconds = (performance.now() - started) / 1000;
  await rm(file);

  assert.equal(code, 0);
  const [, read, runs] =
    /^(\d+) events, (\d+) runs, \d+ writes\.\n$/m.exec(tail.toString()) ?? assert.fail(`${tail}`);
  assert.equal(Number(read), events);
  assert(Number(runs) >= events * 0.9, `only ${runs} runs for ${events} events`);
  return { rate: events / seconds, rss: Number(/^VmHWM:\s*(\d+)/m.exec(status)![1]) / 1024 };
}

export const replay: OfflineScenario = {
  name: "replay",
  contenders: ["release", "sluice"],
  async offline(dir, objects, contender) {
    const command = await sluiceCommand(contender);
    const [short, long] = [objects * 50, objects * 500];
    const cases = [
      ["trivial", TRIVIAL, objects, long],
      ["trivial", TRIVIAL, objects, short],
      ["trivial", TRIVIAL, objects * 10, long],
      ["two writes a run", FUNCTION, objects, short],
    ] as const;
    const figures: Figures = {};
    for (const [name, fn, live, events] of cases) {
      const { rate, rss } = await measure(command, dir, fn, live, events);
      figures[`${name}, ${events} events, ${live} live: speed (events/s)`] = rate;
      figures[`${name}, ${events} events, ${live} live: peak RSS (MiB)`] = rss;
    }
    return figures;
  },
};
