// Finds who has undone the key's write to an object. `sluice explain --history` names a fight from that.
import { managersOf } from "../api/managed-fields.js";
import { type KubeObject, objectId, type ObjectRef } from "../api/objects.js";
import { contains, fingerprints } from "../protocol/fingerprint.js";
import { entryFor } from "../protocol/memo.js";
import { keyManagerOf } from "../protocol/marks.js";
import { differences, namesOf, rootField } from "./field-sets.js";
import type { Session } from "./session.js";

/** Call it before `wanted` is written over `found`. It costs a read, but only if someone else has changed the object. */
export async function noteReverts(
  { fn, env, memo, ref: primary }: Session,
  ref: ObjectRef,
  found: KubeObject | undefined,
  { status, ...wanted }: Record<string, unknown>,
): Promise<void> {
  const before = memo && entryFor(memo, ref);
  if (!env.onRevert || !before?.written) return;
  if (!found) return env.onRevert({ object: objectId(ref), field: "" });
  if (fingerprints(found).shape === before.shape || contains(found, wanted)) return;
  // The cache has no managers. If this read fails, the write will say why.
  const live = managersOf(found) ? found : await env.api.get(ref, env.signal).catch(() => undefined);
  const managers = live && managersOf(live);
  if (!managers) return;
  const own = [fn.name, keyManagerOf(fn.name, primary)];
  for (const field of differences(rootField(live, managers), wanted)) {
    const holders = field.holders.map(({ manager }) => manager.manager);
    // A value that the function holds has only been spelt differently by the API server. One that is gone has no holder.
    if (holders.some((name) => own.includes(name)) || field.wanted === null) continue;
    if (holders.length === 0 && (field.value !== undefined || isEmpty(field.wanted))) continue;
    env.onRevert({ object: objectId(ref), field: namesOf(field).join("."), manager: holders[0] });
  }
}

/** The API server does not store such a value in most fields of its own kinds. */
function isEmpty(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}
