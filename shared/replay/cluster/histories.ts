// An object has two histories, the input's and the replay's own. They agree until a function writes something that
// the recorded controller did not, and from then on the input's changes are laid under the replay's.
import { withEncodedData } from "../../adapters/memory/kube/rules.js";
import type { FieldManager } from "../../api/managed-fields.js";
import { isSecret, type KubeObject } from "../../api/objects.js";
import { wireCopy } from "../../util/json.js";
import type { Changed } from "../capture/records.js";
import { type Claim, rebased, reflects, sameContent, withClaimed } from "./rebase.js";
import { hasOnlyPlaceholder, visible, withPlaceholder } from "./secrets.js";

export interface Slot {
  /** What functions read. Undefined if the object does not exist. */
  current?: KubeObject;
  /** The input's newest state. */
  captured?: KubeObject;
  /** The last state of an object that has gone. */
  last?: KubeObject;
  /** Only the metadata is known, and it is no Secret. */
  partial?: boolean;
  /** What each field manager last applied. */
  managers?: Map<string, unknown>;
  /** The `managedFields` that a test gave, until the function has taken the object over. */
  toAdopt?: FieldManager[] | undefined;
  claim?: Claim;
}

/** Whether an event of the input shows the write that led from `before` to `after`. */
export function shows(
  { type, object, partial }: Changed,
  before: KubeObject | undefined,
  after: KubeObject | undefined,
  custom: boolean,
): boolean {
  if (!after || type === "delete") return !after && type === "delete";
  if (object.metadata.uid !== after.metadata.uid) return false;
  if (!partial) return reflects(before, after, object, custom);
  return isSecret(object) && reflects(before && visible(before), visible(after), object, custom);
}

/** Moves the input's history on to `record`, and gives what becomes of `ours`. An `echo` shows the write that made `ours`. */
export function follow(
  slot: Slot,
  ours: KubeObject | undefined,
  record: Changed,
  custom: boolean,
  echo: boolean,
): KubeObject | undefined {
  const base = slot.captured;
  const agreed = slot.current === base;
  const theirs = (slot.captured = withValues(record, base, echo));
  const secret = record.partial && isSecret(theirs);
  slot.partial = record.partial && !secret;

  const { uid, generation, resourceVersion } = theirs.metadata;
  const continues = base?.metadata.uid === uid;
  // The replay has deleted or replaced the object that the input goes on about.
  if (continues && ours?.metadata.uid !== uid) return ours;
  if (!ours || (ours.metadata.uid !== uid && (base || ours.metadata.deletionTimestamp))) {
    slot.managers = slot.claim = undefined;
    return theirs;
  }
  if (agreed && !secret && (echo || !slot.claim)) return theirs;

  let next = rebased(continues ? base : undefined, ours, theirs, custom) as KubeObject;
  if (slot.claim && !echo) next = withClaimed(next, ours, slot.claim);
  // Values that a function has written are all that is known of a Secret, whatever else became of it.
  if (secret && !hasOnlyPlaceholder(ours)) next = { ...next, data: ours.data };
  next = wireCopy(next);
  next.metadata.uid = uid;
  if (sameContent(next, theirs)) return theirs;

  // Other controllers report on the generations that the cluster had.
  if (generation !== base?.metadata.generation) next.metadata.generation = generation;
  const isNews = echo || secret || !sameContent(next, ours);
  if (!isNews && next.metadata.generation === ours.metadata.generation) return ours;
  next.metadata.resourceVersion = isNews ? resourceVersion : ours.metadata.resourceVersion;
  return next;
}

function withValues({ object, partial }: Changed, base: KubeObject | undefined, echo: boolean): KubeObject {
  if (!isSecret(object)) return object;
  if (!partial) return withEncodedData(object);
  // A new version that the metadata does not account for is a change of the values.
  const kept =
    base?.metadata.uid === object.metadata.uid && (echo || !sameContent(visible(base), visible(object)));
  return kept ? { ...object, data: base.data } : withPlaceholder(object);
}
