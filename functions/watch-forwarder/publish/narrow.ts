// What a team is sent of one change, by its filter and by what EVENTS holds of the object. No I/O.
import type { Filter } from "../../../shared/protocol/filters.js";
import type { Change } from "../watch/change.js";

/**
 * What a subject's message says of its object:
 * - "live": this is its newest state;
 * - "deleted": it is gone;
 * - "left": it exists, and no function wants it any more. Like a tombstone, the message goes once all have read it;
 * - "parked": as "left", for a primary. The message stays, since its key has yet to hear of its deletion.
 */
export type State = "live" | "deleted" | "left" | "parked";

export interface Stored {
  state: State;
  content: string;
}

/** Undefined if nothing is to be sent. `isBusy` says that EVENTS may be about to get an earlier change. */
export function narrow(
  change: Change,
  filter: Filter | undefined,
  stored: Stored | undefined,
  isBusy: boolean,
): { change: Change; state: State } | undefined {
  const { body, deleted, via } = change;
  const wanted = filter?.wanted(body.object) ?? "whole";
  const asMetadata = (): Change => ({ ...change, body: body.asMetadata });
  if (!filter || wanted !== "nothing")
    return { change: wanted === "whole" ? change : asMetadata(), state: deleted ? "deleted" : "live" };

  if (isBusy || stored?.state === "live") {
    // Then it is the filter that has changed, and no key has anything to hear.
    const isAsStored =
      via === "list" && [body.content, body.asMetadata.content].includes(stored?.content ?? "");
    if (isAsStored) return { change: asMetadata(), state: "left" };
    // A `map` is promised the whole of the state that it loses.
    const last = filter.wantsBodies ? change : asMetadata();
    return { change: last, state: deleted ? "deleted" : filter.hasPrimaries ? "parked" : "left" };
  }
  if (!stored || stored.state === "deleted") return undefined;
  if (deleted) return { change: asMetadata(), state: "deleted" };
  // While no forwarder watched, another object may have taken the name.
  const mayBeAnother = via === "list" && body.content !== stored.content;
  return mayBeAnother ? { change: asMetadata(), state: stored.state } : undefined;
}
