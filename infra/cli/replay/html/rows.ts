// The steps of a replay, worded as the rows of a page.
import { objectId } from "../../../../shared/api/objects.js";
import { timerOf } from "../../../../shared/protocol/memo.js";
import { changeLines, fieldChanges } from "../../../../shared/replay/compare/fields.js";
import type { RunStep, Step, Write } from "../../../../shared/replay/steps.js";
import { isRecord } from "../../../../shared/util/json.js";
import { plain, safeJson } from "../../../../shared/util/terminal.js";
import { span } from "../../span.js";
import { content, keyText } from "../timeline.js";
import type { Mark, Row, Section } from "./model.js";

const MAX_TEXT = 10_000;

/** A browser obeys the characters that reorder a line, as a terminal does. */
export const shown = (text: string): string => plain(text, MAX_TEXT);

/** `event` is how many events have been read. `latest` has the number of each object's latest event, by its id. */
export function rowOf(step: Step, event: number, latest: ReadonlyMap<string, number>): Row {
  const base = { type: step.type, time: new Date(step.at).toISOString(), event };
  switch (step.type) {
    case "event": {
      const text = step.echo ? `${step.change} (echo of a write)` : step.change;
      return { ...base, subject: shown(objectId(step.ref)), text, marks: [] };
    }
    case "warning":
      return { ...base, subject: "", text: shown(step.message), marks: [] };
    case "unsettled": {
      const subject = shown(keyText(step.function, step.key));
      return { ...base, subject, text: shown(step.reason), marks: ["never settles"] };
    }
    case "run":
      return {
        ...base,
        subject: shown(keyText(step.function, step.key)),
        text: shown(step.why),
        // Such as "ConfigMap shop/a changed".
        cause: latest.get(step.why.split(" ", 2).join(" ")),
        marks: marksOf(step),
        after: { outcome: step.outcome, sections: sectionsOf(step) },
      };
  }
}

function marksOf({ outcome, diverges }: RunStep): Mark[] {
  const marks: Mark[] = outcome === "failed" || outcome === "terminal" ? ["failed"] : [];
  return diverges ? [...marks, "diverges"] : marks;
}

function sectionsOf(run: RunStep): Section[] {
  const { why, outcome, error, diverges, effects = [] } = run;
  const againAfterMs = timerOf(run);
  const again = againAfterMs === undefined ? "" : `; again in ${span(againAfterMs)}`;
  const ending = [`${outcome}${again}`, ...(error === undefined ? [] : [error])];
  if (run.matches) ending.push("It matches the recorded run.");
  const logs = run.logs.map(
    ({ level, message, fields }) => `${level}: ${message}${fields ? ` ${safeJson(fields)}` : ""}`,
  );
  const unlessEmpty = (heading: string, lines: string[]): Section[] =>
    lines.length > 0 ? [{ heading, lines }] : [];
  const sections: Section[] = [
    { heading: "Cause", lines: [why] },
    { heading: "Outcome", lines: ending, isProblem: error !== undefined },
    ...(diverges
      ? [
          { heading: "Diverges: in the cluster", lines: diverges.recorded, isProblem: true },
          { heading: "Diverges: in this replay", lines: diverges.replayed, isProblem: true },
        ]
      : []),
    ...unlessEmpty(
      "Effects",
      effects.map(({ name }) => name),
    ),
    ...unlessEmpty("Failed in the cluster", run.recorded?.failures ?? []),
    ...run.writes.map(writeSection),
    ...unlessEmpty("Logs", logs),
  ];
  return sections.map((one) => ({ ...one, heading: shown(one.heading), lines: one.lines.map(shown) }));
}

function writeSection({ verb, ref, intent, before, after }: Write): Section {
  if (verb === "event" && isRecord(intent)) {
    const heading = `Event ${String(intent.type)} ${String(intent.reason)}`;
    return { heading, lines: [String(intent.message)] };
  }
  const heading = `${verb} ${objectId(ref)}`;
  const lines = after ? fieldChanges(content(before), content(after)).flatMap(changeLines) : [];
  if (!before && after) return { heading: `${heading} (created)`, lines };
  if (before && !after) return { heading: `${heading} (gone)`, lines };
  return { heading: lines.length === 0 ? `${heading} (no change)` : heading, lines };
}
