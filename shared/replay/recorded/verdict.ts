// Whether a replayed run did what the live run did. Reads and the order of calls are not compared.
import { type Call, hasFreeTarget, isRead } from "../../protocol/run-record.js";
import { MASK } from "../../runtime/mask.js";
import type { Account } from "../../runtime/record/notes.js";
import type { Store } from "../cluster/store.js";

export interface Divergence {
  recorded: string[];
  replayed: string[];
}

/** Whether `text` could be `masked` before its secret values were taken out. */
function couldBe(masked: string, text: string): boolean {
  const [first = "", ...rest] = masked.split(MASK);
  const last = rest.pop();
  if (last === undefined || !text.startsWith(first)) return masked === text;
  let at = first.length;
  for (const part of rest) {
    at = text.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return text.slice(at).endsWith(last);
}

const sameText = (a = "", b = ""): boolean => a === b || couldBe(a, b) || couldBe(b, a);

type Asked = Pick<Call, "verb" | "target" | "hash">;

/** A write without a hash is taken to be the same as any other to its object. */
export function asksTheSame(a: Asked, b: Asked): boolean {
  return (
    a.verb === b.verb &&
    (hasFreeTarget(a) ? sameText(a.target, b.target) : a.target === b.target) &&
    (a.hash === b.hash || a.hash === undefined || b.hash === undefined)
  );
}

export function describeCall({ verb, target, hash, error }: Call): string {
  const content = hash === undefined ? "" : ` (content ${hash.slice(0, 8)})`;
  return `${verb} ${target}${content}${error ? ` failed: ${error.message}` : ""}`;
}

/** Any other delay is Sluice's choice, and not the function's. */
const requeueOf = ({ outcome, againAfterMs }: Account): number | undefined =>
  outcome === "reconciled" || outcome === "finalized" ? againAfterMs : undefined;

function endsTheSame(a: Account, b: Account): boolean {
  return a.outcome === b.outcome && requeueOf(a) === requeueOf(b) && sameText(a.error, b.error);
}

function describeEnding(account: Account): string {
  const [{ outcome, error }, requeue] = [account, requeueOf(account)];
  return `=> ${outcome}${error ? `: ${error}` : ""}${requeue === undefined ? "" : `; again in ${requeue} ms`}`;
}

/** What each side has that the other has not, and how each ended. Undefined if they agree. */
export function divergence(recorded: Account, replayed: Account): Divergence | undefined {
  const extra = replayed.calls.filter((call) => !isRead(call));
  const missing = recorded.calls.filter((call) => {
    if (isRead(call)) return false;
    const index = extra.findIndex(
      (other) =>
        asksTheSame(call, other) && (call.lacks || sameText(call.error?.message, other.error?.message)),
    );
    if (index >= 0) extra.splice(index, 1);
    return index < 0;
  });
  const differs = (missing.length > 0 && !replayed.cut) || (extra.length > 0 && !recorded.cut);
  if (!differs && endsTheSame(recorded, replayed)) return undefined;
  return {
    recorded: [...missing.map(describeCall), describeEnding(recorded)],
    replayed: [...extra.map(describeCall), describeEnding(replayed)],
  };
}

/** The states that the live run saw and the store does not hold, as when quick changes were published as one. */
export function lackingStates({ versions }: Account, store: Store): string[] {
  return Object.entries(versions).flatMap(([id, { saw, wrote }]) =>
    saw === undefined || wrote?.includes(saw) || store.captured(id)?.metadata.resourceVersion === saw
      ? []
      : [`saw ${id} at version ${saw}, which the replay did not have`],
  );
}
