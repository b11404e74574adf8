// `sluice explain --history`: a key's recent runs, from their records, and the fights that show in them.
import { objectId, type ObjectRef } from "../api/objects.js";
import type { Bus } from "../ports/bus.js";
import type { Outcome } from "../protocol/memo.js";
import { type Revert, RunRecord } from "../protocol/run-record.js";
import { subjects } from "../protocol/subjects.js";
import { parseAs } from "../util/json.js";
import { isoTime } from "./time.js";

const RUNS_SHOWN = 20;
const FIGHTS_SHOWN = 10;
/** Fewer reverts are an edit by hand that was undone. */
const FIGHT_FROM = 3;
const DEADLINE_MS = 20_000;

export interface PastRun {
  /** When it began, by NATS's clock. */
  at: string;
  why: string;
  durationMs: number;
  revision: string;
  /** Some of the objects that it changed. */
  written: string[];
  outcome: Outcome | "paused";
  error?: string | undefined;
  traceId?: string | undefined;
}

/** A field that someone has changed back `times` times, from `from` to `to`. */
export type Fight = Revert & { times: number; from: string; to: string };

export interface KeyHistory {
  /** False if the account keeps no history. */
  kept: boolean;
  /** How many runs are on record. `runs` has the latest, oldest first. */
  total: number;
  runs: PastRun[];
  fights: Fight[];
  /** Whether those runs have read or written beyond the key's own namespace. */
  leavesNamespace: boolean;
}

export async function readHistory(bus: Bus, fn: string, primary: ObjectRef): Promise<KeyHistory> {
  const kept = (await bus.streamNames()).includes("HISTORY");
  const history: KeyHistory = { kept, total: 0, runs: [], fights: [], leavesNamespace: false };
  if (!kept) return history;
  const fights = new Map<string, Fight>();
  const filter = subjects.runs(fn, primary, primary.namespace);
  for await (const batch of bus.scan("HISTORY", filter, { signal: AbortSignal.timeout(DEADLINE_MS) })) {
    for (const { text, time } of batch) {
      const record = text.includes(JSON.stringify(primary.name)) ? parseAs(RunRecord, text) : undefined;
      if (record?.key.name !== primary.name) continue;
      const run = pastRun(record, time, primary);
      history.total++;
      history.runs = [...history.runs.slice(1 - RUNS_SHOWN), run];
      history.leavesNamespace ||= Object.keys(record.versions).some((id) => isElsewhere(id, primary));
      // Several items of one list have the same field name.
      for (const [id, revert] of new Map(record.reverts?.map((one) => [JSON.stringify(one), one]))) {
        const { times = 0, from = run.at } = fights.get(id) ?? {};
        fights.set(id, { ...revert, times: times + 1, from, to: run.at });
      }
    }
  }
  const lasting = [...fights.values()].filter(({ times }) => times >= FIGHT_FROM);
  return { ...history, fights: lasting.sort((a, b) => b.times - a.times).slice(0, FIGHTS_SHOWN) };
}

function pastRun(record: RunRecord, storedAt: number, primary: ObjectRef): PastRun {
  const { why, durationMs, revision, versions, outcome, paused, error, traceId } = record;
  // The record of an older worker knows only the kinds that the function declares.
  const written = record.written ?? Object.keys(versions).filter((id) => versions[id]!.wrote);
  return {
    at: isoTime(storedAt - durationMs),
    why,
    durationMs,
    revision,
    written: written.toSorted((a, b) => Number(a === objectId(primary)) - Number(b === objectId(primary))),
    outcome: paused ? "paused" : outcome,
    error,
    traceId,
  };
}

/** `id` is from `objectId`. */
function isElsewhere(id: string, { namespace }: ObjectRef): boolean {
  return id.includes("/") && !id.includes(` ${namespace}/`);
}
