// Puts two replays of one capture on one timeline, and marks where a comparison found them to differ.
import { isDeepStrictEqual } from "node:util";
import type { Difference } from "../../../../shared/replay/compare/effects.js";
import { changeLines } from "../../../../shared/replay/compare/fields.js";
import type { Row } from "./model.js";
import { shown } from "./rows.js";

const NOTES = { added: " (new)", removed: " (no longer)", changed: "" };

/** Comparisons are made for each key after each event. */
const placeOf = ({ event, subject }: Pick<Row, "event" | "subject">): string => `${event} ${subject}`;

function runsByPlace(rows: Row[]): Map<string, Row[]> {
  const places = new Map<string, Row[]>();
  for (const row of rows) {
    if (row.type !== "run") continue;
    const runs = places.get(placeOf(row)) ?? [];
    places.set(placeOf(row), runs);
    runs.push(row);
  }
  return places;
}

/** A key's first run after an event is paired with the other side's first, and so on. The rest get rows of their own. */
export function paired(before: Row[], after: Row[]): Row[] {
  const waiting = runsByPlace(before);
  const rows = after.map((row) =>
    row.type === "run" ? { ...row, before: waiting.get(placeOf(row))?.shift()?.after } : row,
  );
  // Marks describe the new code, so a failure that it has fixed is not counted as a failure.
  const unpaired = [...waiting.values()]
    .flat()
    .map((row) => ({ ...row, marks: [], before: row.after, after: undefined }));
  return [...rows, ...unpaired].sort((a, b) => a.event - b.event || Date.parse(a.time) - Date.parse(b.time));
}

/** Each difference goes to the first run of its key and event in which the sides are not alike. */
export function markDifferences(rows: Row[], differences: Difference[]): void {
  const places = runsByPlace(rows);
  for (const { function: fn, object, event, what, how, changes } of differences) {
    const subject = shown(`${fn} ${object}`);
    const runs = places.get(placeOf({ event, subject })) ?? [];
    let row = runs.find(({ before, after }) => !isDeepStrictEqual(before, after)) ?? runs[0];
    if (!row) {
      // Only an expectation has this run, and an expectation has no times.
      const index = rows.findLastIndex((other) => other.event <= event);
      const time = (rows[index] ?? rows[0])?.time ?? "";
      row = { type: "run", time, event, subject, text: "expected, but did not run", marks: [] };
      rows.splice(index + 1, 0, row);
      places.set(placeOf(row), [row]);
    }
    if (!row.differences) row.marks = [...row.marks, "differs"];
    const heading = shown(`Differs: ${what}${NOTES[how]}`);
    (row.differences ??= []).push({ heading, lines: changes.flatMap(changeLines), isProblem: true });
  }
}
