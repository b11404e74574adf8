// What a replay did, cut down to what a user would notice, and how two such accounts differ.
//
// Left out are logs, times, the order of writes, how many runs it took, and a write that repeats the last one to
// no effect.
import { z } from "zod";
import { objectId } from "../../api/objects.js";
import { Outcome } from "../../protocol/memo.js";
import { isRecord, wireCopy } from "../../util/json.js";
import { plain } from "../../util/terminal.js";
import { changeLines, type FieldChange, fieldChanges } from "./fields.js";
import type { RunStep, Step, Write } from "../steps.js";

/** What one key came to between an event and the next. */
export const Effect = z.strictObject({
  function: z.string(),
  /** "namespace/name", or the name alone at cluster scope. */
  object: z.string(),
  /** 0 is the snapshot. */
  event: z.int().min(0),
  outcome: Outcome,
  error: z.string().optional(),
  requeueAfterMs: z.number().optional(),
  unsettled: z.boolean().optional(),
  /** What was last asked for, by verb and object, such as "apply ConfigMap default/a". */
  writes: z.record(z.string(), z.unknown()),
});
export type Effect = z.infer<typeof Effect>;

export interface Difference extends Pick<Effect, "function" | "object" | "event"> {
  /** A write, or "outcome". */
  what: string;
  /** "added" and "removed" say that only one side has it. */
  how: "added" | "removed" | "changed";
  changes: FieldChange[];
}

const same = (a: unknown, b: unknown): boolean => fieldChanges(a, b).length === 0;

/** Two merge patches as one. */
function merged(first: unknown, second: unknown): unknown {
  if (!isRecord(first) || !isRecord(second)) return second;
  const fields = Object.entries(second).map(([name, value]) => [name, merged(first[name], value)] as const);
  return { ...first, ...Object.fromEntries(fields) };
}

/** A JSON patch is a list of operations, which add up. */
function combined(first: unknown, second: unknown): unknown {
  if (first === undefined || same(first, second)) return second;
  return isRecord(first) && isRecord(second) ? merged(first, second) : [first, second].flat();
}

/** Without what names the object, guards against a race, or tells the time. */
function essence({ verb, intent = {} }: Write): unknown {
  const copy = wireCopy(intent);
  if (!isRecord(copy)) return copy;
  if (verb === "event") return { type: copy.type, reason: copy.reason, message: copy.message };
  const { kind, metadata, ...rest } = copy;
  const conditions = isRecord(rest.status) && rest.status.conditions;
  for (const condition of Array.isArray(conditions) ? conditions.filter(isRecord) : [])
    delete condition.lastTransitionTime;
  if (verb === "status") delete rest.apiVersion;
  const { name, namespace, uid, resourceVersion, ...others } = isRecord(metadata) ? metadata : {};
  return Object.keys(others).length > 0 ? { metadata: others, ...rest } : rest;
}

function outcomeOf({ outcome, error, requeueAfterMs, unsettled }: Effect): object {
  return { outcome, error, requeueAfterMs, unsettled };
}

interface History {
  effects: Effect[];
  /** The last of each write, whatever the event. */
  asked: Map<string, unknown>;
}

function note({ effects, asked }: History, object: string, run: RunStep): void {
  const writes = (effects.at(-1)?.event === run.event && effects.pop()?.writes) || {};
  for (const write of run.writes) {
    const intent = essence(write);
    const label =
      write.verb === "event"
        ? `event ${(intent as { reason?: string }).reason}`
        : `${write.verb} ${objectId(write.ref)}`;
    if (!same(asked.get(label), intent) || !write.unchanged)
      writes[label] = write.verb === "patch" ? combined(writes[label], intent) : intent;
    asked.set(label, intent);
  }
  const { event, outcome, error } = run;
  // The delay after a failure is Sluice's choice, not the function's.
  const requeueAfterMs = outcome === "failed" ? undefined : run.againAfterMs;
  const effect = { function: run.function, object, event, outcome, error, requeueAfterMs, writes };
  const last = effects.at(-1);
  if (!last || Object.keys(writes).length > 0 || !same(outcomeOf(last), outcomeOf(effect)))
    effects.push(effect);
}

const byText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** By function, then object, then event. */
export async function effectsOf(steps: AsyncIterable<Step> | Iterable<Step>): Promise<Effect[]> {
  const histories = new Map<string, History>();
  for await (const step of steps) {
    if (step.type !== "run" && step.type !== "unsettled") continue;
    const object = `${step.key.namespace && `${step.key.namespace}/`}${step.key.name}`;
    const id = `${step.function} ${object}`;
    const history: History = histories.get(id) ?? { effects: [], asked: new Map() };
    histories.set(id, history);
    const last = history.effects.at(-1);
    if (step.type === "run") note(history, object, step);
    else if (last) last.unsettled = true;
  }
  return [...histories].sort(([a], [b]) => byText(a, b)).flatMap(([, { effects }]) => effects);
}

/** In the order of events, so that the first is the likeliest cause. Empty if the two agree. */
export function compare(before: Effect[], after: Effect[]): Difference[] {
  const idOf = (effect: Effect): string => JSON.stringify([effect.function, effect.object, effect.event]);
  const [was, is] = [before, after].map((effects) => new Map(effects.map((one) => [idOf(one), one])));
  const places = [...new Map([...before, ...after].map((one) => [idOf(one), one]))];
  places.sort(([idA, a], [idB, b]) => a.event - b.event || byText(idA, idB));

  // Where a side has no effect for an event, its key's outcome is still the one before.
  const standing = new Map<string, (object | undefined)[]>();
  return places.flatMap(([id, { function: fn, object, event }]) => {
    const sides = [was?.get(id), is?.get(id)];
    const earlier = standing.get(`${fn} ${object}`);
    const outcomes = sides.map((side, index) => (side ? outcomeOf(side) : earlier?.[index]));
    standing.set(`${fn} ${object}`, outcomes);
    const labels = [...new Set(sides.flatMap((side) => Object.keys(side?.writes ?? {})))].sort();
    const pairs = labels.map((label) => [label, sides.map((side) => side?.writes[label])] as const);
    return [...pairs, ["outcome", outcomes] as const].flatMap(([what, [a, b]]): Difference[] => {
      const how = a === undefined ? "added" : b === undefined ? "removed" : "changed";
      const changes = fieldChanges(a, b);
      return changes.length > 0 ? [{ function: fn, object, event, what, how, changes }] : [];
    });
  });
}

const NOTES = { added: " (new)", removed: " (no longer)", changed: "" };

/** Safe for a terminal. "-" is what only `before` has, and "+" what only `after` has. */
export function differenceLines(differences: Difference[]): string[] {
  let shown = "";
  return differences.flatMap(({ function: fn, object, event, what, how, changes }) => {
    const heading = plain(`${fn} ${object}, after ${event === 0 ? "the snapshot" : `event ${event}`}`);
    const lines = heading === shown ? [] : [heading];
    shown = heading;
    const fields = changes.flatMap(changeLines).map((line) => `    ${line}`);
    return [...lines, plain(`  ${what}${NOTES[how]}`), ...fields];
  });
}
