// A replay as people read it. Times are UTC, and nothing depends on the machine.
import { type KubeObject, objectId } from "../../../shared/api/objects.js";
import type { Key } from "../../../shared/protocol/keys.js";
import { timerOf } from "../../../shared/protocol/memo.js";
import { changeLines, fieldChanges } from "../../../shared/replay/compare/fields.js";
import type { EventStep, RunStep, Step, Write } from "../../../shared/replay/steps.js";
import { isRecord } from "../../../shared/util/json.js";
import { counted, plain, safeJson } from "../../../shared/util/terminal.js";
import { span } from "../span.js";

export interface Summary {
  events: number;
  runs: number;
  writes: number;
  /** Runs that threw. */
  failed: number;
  /** Keys that were given up. */
  unsettled: number;
  warnings: number;
  /** Runs that had a record, and those of the recorded revision that did the same, or not. Absent with no record. */
  recorded?: number;
  matched?: number;
  diverged?: number;
}

export function count(summary: Summary, step: Step): void {
  if (step.type === "event") summary.events++;
  else if (step.type === "warning") summary.warnings++;
  else if (step.type === "unsettled") summary.unsettled++;
  else {
    summary.runs++;
    summary.writes += step.writes.length;
    if (step.outcome === "failed" || step.outcome === "terminal") summary.failed++;
    if (!step.recorded) return;
    summary.recorded = (summary.recorded ?? 0) + 1;
    summary.matched = (summary.matched ?? 0) + (step.matches ? 1 : 0);
    summary.diverged = (summary.diverged ?? 0) + (step.diverges ? 1 : 0);
  }
}

const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 };
const SIGNS: Record<string, keyof typeof COLOURS> = { "+": "green", "-": "red", "~": "yellow" };
const MAX_FIELDS = 20;
const MAX_TEXT = 2000;
const MAX_UNSETTLED_NAMED = 5;
const INDENT = " ".repeat(14);

export const keyText = (fn: string, { namespace, name }: Key): string =>
  `${fn} ${namespace && `${namespace}/`}${name}`;

/** Without what the heading says, and what changes with every write. */
export function content(object: KubeObject | undefined): object {
  if (!object) return {};
  const { apiVersion, kind, metadata, ...rest } = object;
  const { name, namespace, uid, resourceVersion, generation, creationTimestamp, ownerReferences, ...own } =
    metadata;
  const owners = ownerReferences?.map((owner) => `${owner.kind}/${owner.name}`);
  const shown = owners ? { ...own, ownerReferences: owners } : own;
  return Object.keys(shown).length > 0 ? { metadata: shown, ...rest } : rest;
}

export class Timeline {
  #day = "";
  #clock = { second: NaN, day: "", time: "" };
  #held: EventStep | undefined;
  readonly #unsettled = new Set<string>();
  /** By key, how its last run since the last event ended. */
  readonly #endings = new Map<string, string>();
  #repeats = { count: 0, at: 0 };

  /** `narrowed` leaves out the events that led to no run. */
  constructor(private readonly options: { colour: boolean; narrowed: boolean }) {}

  lines(step: Step): string[] {
    if (step.type === "event" && !this.options.narrowed) this.#endings.clear();
    if (step.type === "run" && this.#isRepeat(step)) {
      this.#repeats = { count: this.#repeats.count + 1, at: step.at };
      return [];
    }
    if (step.type === "event" && this.options.narrowed) {
      this.#held = step;
      return [];
    }
    return [...this.#folded(), ...this.#step(step)];
  }

  #isRepeat(run: RunStep): boolean {
    const [key, ending] = [keyText(run.function, run.key), `${run.outcome} ${run.error}`];
    const same = this.#endings.get(key) === ending;
    if (run.outcome === "gone") this.#endings.delete(key);
    else this.#endings.set(key, ending);
    return same && !run.diverges && run.why === "timer" && run.writes.length + run.logs.length === 0;
  }

  #folded(): string[] {
    const { count, at } = this.#repeats;
    if (count === 0) return [];
    this.#repeats.count = 0;
    return this.#stamped(
      at,
      "dim",
      `by now, ${counted(count, "more timer run")} with no write and the same outcome`,
    );
  }

  #step(step: Step): string[] {
    switch (step.type) {
      case "event":
        return this.#event(step);
      case "run": {
        const cause =
          this.#held && step.why.startsWith(objectId(this.#held.ref)) ? this.#event(this.#held) : [];
        this.#held = undefined;
        return [...cause, ...this.#run(step)];
      }
      case "unsettled": {
        const key = plain(keyText(step.function, step.key));
        if (this.#unsettled.size < MAX_UNSETTLED_NAMED) this.#unsettled.add(key);
        return this.#stamped(step.at, "red", `NEVER SETTLES ${key}: ${step.reason}`);
      }
      case "warning":
        return this.#stamped(step.at, "yellow", `warning: ${step.message}`);
    }
  }

  closing(summary: Summary): string[] {
    const {
      events,
      runs,
      writes,
      failed,
      unsettled,
      warnings,
      recorded = 0,
      matched = 0,
      diverged = 0,
    } = summary;
    const parts = [counted(events, "event"), counted(runs, "run"), counted(writes, "write")];
    if (failed > 0) parts.push(counted(failed, "failed run"));
    if (warnings > 0) parts.push(counted(warnings, "warning"));
    const lines = [...this.#folded(), "", `${parts.join(", ")}.`];
    const compared = matched + diverged;
    if (compared > 0)
      lines.push(
        this.#paint(
          diverged > 0 ? "red" : undefined,
          `${matched} of ${counted(compared, "recorded run")} matched.`,
        ),
      );
    if (recorded > compared)
      lines.push(`Not compared: ${counted(recorded - compared, "recorded run")} of another revision.`);
    const more =
      this.#unsettled.size === MAX_UNSETTLED_NAMED && unsettled > MAX_UNSETTLED_NAMED ? ", ..." : "";
    if (unsettled > 0)
      lines.push(this.#paint("red", `Never settled: ${[...this.#unsettled].join(", ")}${more}`));
    return lines;
  }

  #paint(colour: keyof typeof COLOURS | undefined, text: string): string {
    return this.options.colour && colour ? `\u001b[${COLOURS[colour]}m${text}\u001b[0m` : text;
  }

  #stamped(at: number, colour: keyof typeof COLOURS | undefined, text: string): string[] {
    const second = Math.floor(at / 1000);
    if (second !== this.#clock.second) {
      const iso = new Date(at).toISOString();
      this.#clock = { second, day: iso.slice(0, -14), time: iso.slice(-13, -4) };
    }
    const { day } = this.#clock;
    const time = this.#clock.time + String(Math.floor(at - second * 1000)).padStart(3, "0");
    const line = `${this.#paint("dim", time)}  ${this.#paint(colour, plain(text, MAX_TEXT))}`;
    if (day === this.#day) return [line];
    this.#day = day;
    return [this.#paint("dim", `${day} (UTC)`), line];
  }

  #event({ at, number, change, ref, echo }: EventStep): string[] {
    const text = `event ${number}: ${objectId(ref)} ${change}`;
    return echo ? this.#stamped(at, "dim", `${text} (echo of a write)`) : this.#stamped(at, "bold", text);
  }

  #run(run: RunStep): string[] {
    const { outcome, error } = run;
    const againAfterMs = timerOf(run);
    const logs = run.logs.map(({ level, message, fields = {} }) => {
      const rest = Object.keys(fields).length > 0 ? ` ${safeJson(fields)}` : "";
      return this.#paint("dim", plain(`log ${level}: ${message}${rest}`, MAX_TEXT));
    });
    const failures = run.recorded?.failures ?? [];
    const effects = (run.effects ?? [])
      .map(({ name }) => `effect ${name}`)
      .filter((line) => !failures.some((failure) => failure.startsWith(`${line} failed: `)))
      .map((line) => plain(line));
    const again = againAfterMs === undefined ? "" : `; again in ${span(againAfterMs)}`;
    const end = `=> ${outcome}${error === undefined ? "" : `: ${plain(error, MAX_TEXT)}`}${again}`;
    const body = [
      ...run.writes.flatMap((write) => this.#write(write)),
      ...effects,
      ...failures.map((line) => this.#paint("yellow", plain(line, MAX_TEXT))),
      ...logs,
      this.#paint(error === undefined ? undefined : "red", end),
      ...this.#divergence(run),
    ];
    return [
      ...this.#stamped(run.at, undefined, `run ${keyText(run.function, run.key)} (${run.why})`),
      ...body.map((line) => `${INDENT}  ${line}`),
    ];
  }

  #divergence({ diverges }: RunStep): string[] {
    if (!diverges) return [];
    const side = (name: "recorded" | "replayed"): string[] =>
      diverges[name].map((line) => `  ${name}: ${plain(line, MAX_TEXT)}`);
    return [this.#paint("red", "DIVERGES from the recorded run"), ...side("recorded"), ...side("replayed")];
  }

  #write({ verb, ref, intent, before, after }: Write): string[] {
    if (verb === "event" && isRecord(intent))
      return [
        plain(`Event ${String(intent.type)} ${String(intent.reason)}: ${String(intent.message)}`, MAX_TEXT),
      ];
    const fields = after ? fieldChanges(content(before), content(after)).flatMap(changeLines) : [];
    const note =
      !before && after
        ? " (created)"
        : before && !after
          ? " (gone)"
          : fields.length === 0
            ? " (no change)"
            : "";
    const shown = fields.slice(0, MAX_FIELDS).map((line) => `  ${this.#paint(SIGNS[line.charAt(0)], line)}`);
    if (fields.length > MAX_FIELDS) shown.push(`  and ${fields.length - MAX_FIELDS} more; see --json`);
    return [plain(`${verb} ${objectId(ref)}${note}`), ...shown];
  }
}
