// A diff as people read it.
import { objectId } from "../../../shared/api/objects.js";
import type { Change } from "../../../shared/diff/changes.js";
import { type Verdict, verdictOf } from "../../../shared/diff/diff.js";
import type { KeyDiff } from "../../../shared/diff/run.js";
import { describeKey } from "../../../shared/protocol/keys.js";
import { changeLines } from "../../../shared/replay/compare/fields.js";
import { counted, plain } from "../../../shared/util/terminal.js";

/** How many keys there are, and how many have each verdict. */
export type Summary = Record<"keys" | Verdict, number>;

const MAX_TEXT = 2000;
const COLOURS: [RegExp, number][] = [
  [/^\S/, 1],
  [/^ +(-|delete|evict|REFUSED|FAILS)/, 31],
  [/^ +(\+|create)/, 32],
  [/^ +(~|NOT FULLY KNOWN)/, 33],
];

/** Nothing, for a key that would change nothing. */
export function keyLines(diff: KeyDiff): string[] {
  if (verdictOf(diff) === "unchanged") return [];
  const { outcome, error, changes, refusals, events } = diff;
  const ending = outcome === "unknown" ? "NOT FULLY KNOWN" : "FAILS";
  const body = [
    ...changes.flatMap(linesOf),
    ...events.map(({ type, reason, message }) => `Event ${type} ${reason}: ${message}`),
    ...refusals.map((message) => `REFUSED: ${message}`),
    ...(error === undefined || refusals.includes(error) ? [] : [`${ending}: ${error}`]),
  ];
  const heading = `${diff.function} ${describeKey(diff.key)}`;
  return [heading, ...body.map((line) => `  ${line}`), ""].map((line) => plain(line, MAX_TEXT));
}

function linesOf({ action, ref, fields, unchecked, propagationPolicy }: Change): string[] {
  const remark = unchecked ? "not fully checked by the API server" : propagationPolicy;
  const note = remark ? ` (${remark})` : "";
  return [`${action} ${objectId(ref)}${note}`, ...fields.flatMap(changeLines).map((line) => `  ${line}`)];
}

export function summaryLine({ keys, changed, unknown, trouble, unchanged }: Summary): string {
  const parts = [
    changed > 0 && `${changed} would change`,
    unknown > 0 && `${unknown} not fully known`,
    trouble > 0 && `${trouble} in trouble`,
    unchanged > 0 && `${unchanged} unchanged`,
  ];
  return keys === 0
    ? "No object to reconcile."
    : `${counted(keys, "key")}: ${parts.filter(Boolean).join(", ")}.`;
}

export function painted(line: string): string {
  const [, colour] = COLOURS.find(([pattern]) => pattern.test(line)) ?? [];
  return colour ? `\u001b[${colour}m${line}\u001b[0m` : line;
}
