// The two ways to hold keys during an incident: an annotation on one primary, and a record for a function.
import { z } from "zod";
import type { KubeObject } from "../api/objects.js";
import { parseAs } from "../util/json.js";
import { ANNOTATION_PREFIX } from "./marks.js";

export const PAUSED = `${ANNOTATION_PREFIX}paused`;

/** Whoever writes "True" or "yes" in a hurry means it too, so only a plain no lets the primary run. */
export function hasPauseAnnotation({ metadata }: KubeObject): boolean {
  return !/^(false|no|off|0|)$/i.test(metadata.annotations?.[PAUSED]?.trim() ?? "");
}

export const MAX_PAUSES = 1000;

const Pause = z.object({
  /** "*" for the whole function. */
  namespace: z.string().max(63),
  by: z.string(),
  /** By NATS's clock. */
  at: z.number(),
});
export type Pause = z.infer<typeof Pause>;

/** One for each function, whatever its scopes. It stays after a resume, which the workers have yet to catch up with. */
const PauseRecord = z.object({
  v: z.literal(1),
  /** New at each change. */
  id: z.string(),
  pauses: z.array(Pause).max(MAX_PAUSES),
  /** The latest resume, with the id of the one before it. */
  resume: z.object({ id: z.string(), after: z.string().optional(), namespace: z.string() }).optional(),
});
export type PauseRecord = z.infer<typeof PauseRecord>;

/** A record that cannot be read may be a later release's pause, and so holds the whole function. */
export function decodePause(text: string, time: number): PauseRecord {
  const unreadable = { namespace: "*", by: "an unreadable record", at: time };
  return parseAs(PauseRecord, text) ?? { v: 1, id: "", pauses: [unreadable] };
}

/** The pause that holds the keys of `namespace`, if any. */
export function pauseIn(record: PauseRecord | undefined, namespace: string): Pause | undefined {
  return record?.pauses.find((one) => one.namespace === "*" || one.namespace === namespace);
}

export function describePause({ namespace, by }: Pause): string {
  return `${by} paused ${namespace === "*" ? "the function" : `the function in ${namespace}`}`;
}
