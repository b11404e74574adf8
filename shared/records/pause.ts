// A function's pause record in CONTROL.
import type { Bus } from "../ports/bus.js";
import { decodePause, type PauseRecord } from "../protocol/pause.js";
import { subjects } from "../protocol/subjects.js";

/** `seq` is 0 if there is no record. */
export async function readPause(bus: Bus, fn: string): Promise<{ seq: number; record?: PauseRecord }> {
  const message = await bus.last("CONTROL", subjects.pause(fn));
  return { seq: message?.seq ?? 0, record: message && decodePause(message.text, message.time) };
}

/** Resolves to false if the record is no longer that of `seq`. */
export async function writePause(bus: Bus, fn: string, record: PauseRecord, seq: number): Promise<boolean> {
  return (await bus.publish(subjects.pause(fn), JSON.stringify(record), { expect: seq })) !== undefined;
}
