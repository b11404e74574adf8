// The status as people read it: a row for each function, then what is wrong. Long lists are cut; JSON has them.
import type { GrantStatus } from "../../../shared/inspect/grant-status.js";
import type { AccountStatus, FunctionStatus } from "../../../shared/inspect/status.js";
import { describeKey } from "../../../shared/protocol/keys.js";
import { plain } from "../../../shared/util/terminal.js";
import { columns } from "../columns.js";
import type { PerTeam } from "../per-team.js";
import { span } from "../span.js";

export type TeamStatus = PerTeam<AccountStatus>;

const MAX_NAMES = 4;
const MAX_DETAILS = 5;
const LONG_WAIT_S = 30;

function some(names: string[]): string {
  const shown = names.slice(0, MAX_NAMES).join(",");
  return names.length > MAX_NAMES ? `${shown} and ${names.length - MAX_NAMES} more` : shown;
}

function scopeOf({ scope: { namespaces, selector } }: FunctionStatus): string {
  return [namespaces && some(namespaces), selector].filter(Boolean).join(" with ") || "(all)";
}

/** Such as "998 synced, 2 forbidden". A namespace counts under its worst state. */
function summaryOf(grants: GrantStatus[]): string {
  const states = [...new Set(grants.map(({ state }) => state))];
  const all = grants.flatMap(({ namespaces, state }) => namespaces.map((name) => [name, state] as const));
  if (states.length === 1 || all.some(([name]) => name === "*" || name === "")) return states.join(", ");
  const worst = [...new Map(all.reverse()).values()];
  return states
    .map((state) => [worst.filter((one) => one === state).length, state] as const)
    .flatMap(([count, state]) => (count > 0 ? [`${count} ${state}`] : []))
    .join(", ");
}

function detailsOf(fn: FunctionStatus): string[] {
  const { grants, failing, paused, pauses, setup, oldest, oldestWaitSeconds } = fn;
  const lines = setup ? [setup] : [];
  if (oldest && oldestWaitSeconds >= LONG_WAIT_S)
    lines.push(`unfinished for ${span(oldestWaitSeconds * 1000)}: ${oldest}`);
  for (const { namespace, by, at } of pauses.slice(0, MAX_DETAILS))
    lines.push(`paused: ${namespace === "*" ? "all keys" : `the keys in ${namespace}`}, by ${by} at ${at}`);
  if (pauses.length > MAX_DETAILS)
    lines.push(`paused: ${pauses.length - MAX_DETAILS} more namespaces; see --json`);
  if (paused.keys.length > 0) lines.push(`paused by annotation: ${some(paused.keys.map(describeKey))}`);
  // Beside "all other namespaces", it matters which ones are served.
  const hasRest = grants.some(({ state, namespaces }) => state === "forbidden" && namespaces.includes("*"));
  const faults = grants.filter(({ state }) => hasRest || state !== "synced");
  for (const state of new Set(faults.map((grant) => grant.state))) {
    const alike = faults.filter((grant) => grant.state === state);
    for (const { kinds, namespaces, reason } of alike.slice(0, MAX_DETAILS)) {
      const others = grants.some((grant) => grant.namespaces.some((name) => name && name !== "*"));
      const names = namespaces.map((name) =>
        name === "*" ? `all ${others ? "other " : ""}namespaces` : name || "cluster scope",
      );
      lines.push(`${state}: ${some(kinds)} in ${some(names)}`, ...(reason ? [`  ${reason}`] : []));
    }
    if (alike.length > MAX_DETAILS) lines.push(`${state}: ${alike.length - MAX_DETAILS} more; see --json`);
  }
  for (const { namespace, name, terminal, failures, error } of failing.keys.slice(0, MAX_DETAILS)) {
    const how = terminal ? "not retried" : `${failures} in a row`;
    lines.push(`failing: ${namespace && `${namespace}/`}${name} (${how})`, `  ${error}`);
  }
  if (failing.count > MAX_DETAILS) lines.push(`failing: ${failing.count - MAX_DETAILS} more`);
  return lines;
}

type Columns = Record<string, (fn: FunctionStatus) => string | number>;

const NAMES: Columns = { FUNCTION: ({ name }) => name, NAMESPACES: scopeOf };
const FAILING: Columns = { FAILING: ({ failing }) => failing.count };
const PAUSED: Columns = { PAUSED: ({ paused }) => paused.count };

const ONCE: Columns = {
  ...NAMES,
  WORKERS: ({ workersAlive }) => (workersAlive ? "alive" : "none"),
  GRANTS: ({ grants }) => summaryOf(grants),
  BACKLOG: ({ backlog }) => backlog,
  ...FAILING,
};

export const LIVE: Columns = {
  ...NAMES,
  "RUNS/S": ({ runsPerSecond }) => runsPerSecond.toFixed(1),
  "ERRORS/S": ({ errorsPerSecond }) => errorsPerSecond.toFixed(1),
  BACKLOG: ({ backlog }) => backlog,
  OLDEST: ({ backlog, oldestWaitSeconds }) => (backlog > 0 ? span(oldestWaitSeconds * 1000) : "-"),
  ...FAILING,
  ...PAUSED,
  REPLICAS: ({ replicas }) => replicas,
  REVISIONS: ({ revisions }) => some(revisions.map((one) => `${one.revision}(${one.replicas})`)) || "-",
};

function linesOf(team: TeamStatus, chosen: Columns): string[] {
  const title = team.name === null ? "" : `Team ${team.name}. `;
  if ("error" in team) return [plain(`${title}Unknown: ${team.error}`)];
  const { forwarderAlive, functions, warnings } = team;
  const lines = [`${title}${forwarderAlive ? "A forwarder is active." : "No forwarder is active."}`];
  lines.push(...warnings.slice(0, MAX_DETAILS).map((warning) => plain(`Warning: ${warning}`)));
  if (warnings.length > MAX_DETAILS) lines.push(`Warning: ${warnings.length - MAX_DETAILS} more; see --json`);
  if (functions.length === 0) return [...lines, "No function has subscribed."];

  const shown = { ...chosen, ...(functions.some(({ paused }) => paused.count > 0) && PAUSED) };
  const rows = functions.map((fn) => Object.values(shown).map((cell) => String(cell(fn))));
  lines.push("", ...columns([Object.keys(shown), ...rows]));
  for (const fn of functions) {
    const details = detailsOf(fn).map((line) => `  ${line}`);
    if (details.length > 0)
      lines.push("", ...[`${fn.name} in ${scopeOf(fn)}`, ...details].map((line) => plain(line)));
  }
  return lines;
}

export function statusTable(teams: TeamStatus[], shown = ONCE): string {
  return `${teams.map((team) => linesOf(team, shown).join("\n")).join("\n\n") || "There are no teams."}\n`;
}
