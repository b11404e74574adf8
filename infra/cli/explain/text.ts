// An explanation as people read it: a block for each function.
import { objectId } from "../../../shared/api/objects.js";
import type { KeyExplanation } from "../../../shared/inspect/explain-key.js";
import type { Asked, Explanation, FunctionExplanation } from "../../../shared/inspect/explain.js";
import { describeScope } from "../../../shared/protocol/scope.js";
import { plain } from "../../../shared/util/terminal.js";
import type { PerTeam } from "../per-team.js";
import { span } from "../span.js";
import { historyLines } from "./history.js";
import { whyInWords } from "./why.js";

/** Room for a whole error, and for an RBAC rule after it. */
const MAX_LINE = 2000;

const STATES = {
  running: "running now",
  queued: "queued",
  waiting: "waiting for its timer",
  idle: "idle",
};

function keyRows({ now, state, last, interrupted, next, obstacles }: KeyExplanation): [string, string][] {
  const when = (at: string): string => {
    const ahead = Date.parse(at) - Date.parse(now);
    const relative = ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
    return `${at.replace(/\.\d+/, "")} (${relative})`;
  };
  const rows: [string, string][] = [["State", STATES[state]]];
  for (const { message } of obstacles) rows.push(["Held up", message]);
  if (interrupted) rows.push(["Cut short", "a run lost its worker or its lease, and will be made again"]);
  rows.push(["Last run", last ? when(last.at) : "none on record"]);
  if (last) {
    const streak = last.failures > 0 ? `, ${last.failures} in a row` : "";
    rows.push(["Because", whyInWords(last.why, next?.why === "interval")]);
    rows.push(["Outcome", last.paused ? "paused" : last.outcome + streak]);
  }
  if (last?.error) rows.push(["Error", last.error]);
  if (next?.why === "interval") rows.push(["Next run", `${when(next.at)}, at the function's interval`]);
  else if (next) rows.push([`Next ${next.why}`, when(next.at)]);
  else if (state === "idle" && obstacles.length === 0)
    rows.push(["Next run", "at the next change or resync"]);
  return rows;
}

function block(explained: FunctionExplanation, login: string[]): string[] {
  const { function: name, scope, object, role, seen, key, history } = explained;
  const rows = key ? keyRows(key) : [];
  if (key && role === "child")
    rows.unshift(["Child of", `${objectId(key.object)}, which the lines below describe`]);
  if (!key) {
    const but = seen ? "this object is not its child" : "the forwarder sees no such object";
    rows.push(["Relation", `the function owns or watches this kind, but ${but}`]);
  }
  return [
    `${objectId(object)}, function ${name} (${describeScope({ ...scope, namespaces: scope.namespaces && few(scope.namespaces) })})`,
    ...rows.map(([label, text]) => `  ${`${label}:`.padEnd(14)}${text}`),
    ...(key && history ? historyLines(history, key, login).map((line) => line && `  ${line}`) : []),
  ];
}

const few = (names: string[]): string[] => (names.length > 4 ? [...names.slice(0, 4), "..."] : names);

export function explanationText(asked: Asked, teams: PerTeam<Explanation>[], login: string[] = []): string {
  const blocks = teams.flatMap((team) => {
    const title = team.name === null ? "" : `Team ${team.name}. `;
    if ("error" in team) return [[`${title}Unknown: ${team.error}`]];
    const warnings = team.warnings.map((warning) => [`Warning: ${warning}`]);
    return [...warnings, ...team.functions.map((one) => block(one, login))].map(([first, ...rest]) => [
      `${title}${first}`,
      ...rest,
    ]);
  });
  const read = teams.flatMap((team) => ("error" in team ? [] : [team]));
  if (read.length > 0 && read.every(({ functions }) => functions.length === 0)) {
    const kinds = [...new Set(read.flatMap((team) => team.kinds))].sort();
    blocks.push([
      `No function reconciles, owns or watches the kind "${asked.kind}".`,
      kinds.length > 0 ? `There are functions for ${kinds.join(", ")}.` : "No function has subscribed.",
    ]);
  }
  const text = blocks.map((lines) => lines.map((line) => plain(line, MAX_LINE)).join("\n")).join("\n\n");
  return `${text || "There are no teams."}\n`;
}
