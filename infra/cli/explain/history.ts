// A key's history as people read it: its runs, its fights, and the commands that take it to a laptop.
import { kindId, objectId } from "../../../shared/api/objects.js";
import type { KeyExplanation } from "../../../shared/inspect/explain-key.js";
import type { Fight, KeyHistory, PastRun } from "../../../shared/inspect/history.js";
import { shellLine } from "../../local/dev/shell.js";
import { columns } from "../columns.js";
import { span } from "../span.js";
import { whyInWords } from "./why.js";

const WRITTEN_SHOWN = 3;
const MINUTE_MS = 60_000;

export function historyLines(history: KeyHistory, key: KeyExplanation, login: string[]): string[] {
  const { kept, total, runs, fights } = history;
  if (!kept) return ["", "This account keeps no history: see the forwarder's --history."];
  if (total === 0)
    return ["", "No run is on record: the history has dropped them, or the workers have --run-records off."];
  return [
    "",
    total > runs.length ? `The last ${runs.length} of ${total} runs on record:` : "Runs on record:",
    ...runLines(runs, key),
    ...(fights.length > 0 ? ["", ...fights.map(fightLine)] : []),
    "",
    "To replay this key, with the function's own file for FILE:",
    ...takeHome(history, key, login).map((words) => `  ${shellLine(words)}`),
  ];
}

function runLines(runs: PastRun[], { object, next }: KeyExplanation): string[] {
  // The key's own namespace goes without saying.
  const short = (text: string): string =>
    text.replaceAll(objectId(object), "the primary").replaceAll(` ${object.namespace}/`, " ");
  const rows = runs.map(({ at, why, durationMs, written, outcome }) => {
    const more = written.length > WRITTEN_SHOWN ? ` and ${written.length - WRITTEN_SHOWN} more` : "";
    const wrote = written.slice(0, WRITTEN_SHOWN).map(short).join(", ") + more;
    const because = short(whyInWords(why, next?.why === "interval"));
    return [at.replace(/\.\d+/, ""), span(durationMs), outcome, because, wrote || "nothing"];
  });
  const [heading, ...lines] = columns([["WHEN", "TOOK", "OUTCOME", "BECAUSE", "WROTE"], ...rows]);
  return [
    heading!,
    ...lines.flatMap((line, index) => {
      const { error, traceId } = runs[index]!;
      const isNew = error && error !== runs[index - 1]?.error;
      return [line, ...(isNew ? [`  ${error}`] : []), ...(isNew && traceId ? [`  trace ${traceId}`] : [])];
    }),
  ].map((line) => `  ${line}`);
}

function fightLine({ object, field, manager, times, from, to }: Fight): string {
  const deed = manager
    ? `changed back by manager ${manager}`
    : `${field ? "removed" : "deleted"} by someone else`;
  return `Fight: ${field && `${field} of `}${object} was ${deed}, ${times} times in ${span(Date.parse(to) - Date.parse(from))}`;
}

function takeHome(
  { runs, leavesNamespace }: KeyHistory,
  { object, now }: KeyExplanation,
  login: string[],
): string[][] {
  const { namespace, name } = object;
  // The margin leaves time to read this, and to type.
  const minutes = Math.ceil((Date.parse(now) - Date.parse(runs[0]!.at)) / MINUTE_MS) + 2;
  const file = `${name.replace(/[^\w.-]/g, "_").slice(0, 100)}.jsonl.gz`;
  const within = namespace && !leavesNamespace ? ["-n", namespace] : [];
  const only = [kindId(object), namespace, name].filter(Boolean).join("/");
  return [
    ["sluice", "record", ...login, ...within, "--since", `${minutes}m`, "--out", file],
    ["sluice", "replay", file, "FILE", "--only", only],
  ];
}
